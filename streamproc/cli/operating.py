"""What the operator's short commands share: one call to Kafka, and JSON on stdout."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar

import click

from streamproc.cli.exits import Failure
from streamproc.config.settings import Config

if TYPE_CHECKING:
    from streamproc.kafka.admin import Admin

T = TypeVar("T")

MAY_OVERWRITE = "may be forwarded after a later value of its key"


def on_kafka(config: Config, work: Callable[["Admin"], Awaitable[T]]) -> T:
    from streamproc.kafka.admin import open_admin
    from streamproc.kafka.clients import silence_aiokafka
    from streamproc.kafka.errors import KafkaFailure, TopicError

    async def main() -> T:
        silence_aiokafka()
        async with open_admin(config.kafka) as admin:
            return await work(admin)

    try:
        return asyncio.run(main())
    except TopicError as error:
        raise Failure(str(error)) from None
    except KafkaFailure as failure:
        raise Failure(f"cannot use Kafka at {config.kafka.brokers}: {failure}") from None


def print_json(document: object) -> None:
    click.echo(json.dumps(document))  # in ASCII, so that no control character gets through
