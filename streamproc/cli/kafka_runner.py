"""Runs a command's coroutine against Kafka, and turns Kafka's failures into command errors.

The Kafka client is imported inside the functions, so that commands which do not use it start fast.
"""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import TYPE_CHECKING, Any, TypeVar

import click

from streamproc.aio import until_signal
from streamproc.cli.options import config_path
from streamproc.cli.output.exits import WRONG_USAGE, CommandError
from streamproc.cli.output.remedies import rewind_advice
from streamproc.config.settings import Config

if TYPE_CHECKING:
    from streamproc.kafka.admin import Admin

T = TypeVar("T")


def require_routers(config: Config) -> None:
    """Refuse a Venice store with no router, without which its current topic cannot be found."""
    for index, source in enumerate(config.sources):
        if source.store and not source.router_url:
            raise CommandError(
                f"{config_path()}: sources[{index}]: reading Kafka needs a router_url to follow "
                f'the store "{source.store}"; give one, or the topic of one version',
                WRONG_USAGE,
            )


def run_on_kafka(config: Config, work: Callable[[], Awaitable[T]], *, verb: str) -> T:
    """Run the work on a new event loop. A failure is reported as "cannot VERB Kafka at ..."."""
    from streamproc.kafka.clients import silence_aiokafka
    from streamproc.kafka.errors import KafkaFailure, TopicError
    from streamproc.kafka.resume import SourceLost

    async def main() -> T:
        silence_aiokafka()
        return await work()

    try:
        return asyncio.run(main())
    except SourceLost as lost:
        state = click.get_current_context().params.get("state")
        raise CommandError(rewind_advice(lost, lost.lane, state)) from None
    except TopicError as error:
        raise CommandError(str(error)) from None
    except KafkaFailure as failure:
        raise CommandError(f"cannot {verb} Kafka at {config.kafka.brokers}: {failure}") from None


def on_kafka(config: Config, work: Callable[["Admin"], Awaitable[T]]) -> T:
    """Run the work with an admin client, and return its result."""
    from streamproc.kafka.admin import open_admin

    async def with_admin() -> T:
        async with open_admin(config.kafka) as admin:
            return await work(admin)

    return run_on_kafka(config, with_admin, verb="use")


def run_until_signal(config: Config, work: Coroutine[Any, Any, None]) -> int | None:
    """Run work that reads Kafka, until it ends or SIGINT or SIGTERM comes. Return any signal."""
    return run_on_kafka(config, lambda: until_signal(work), verb="read from")
