"""What the commands that talk to Kafka for a long time share: logs, signals and failures."""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable, Coroutine
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, TypeVar

import click

from streamproc.aio import until_signal
from streamproc.cli.options import config_path
from streamproc.cli.output.exits import WRONG_USAGE, CommandError
from streamproc.cli.output.text import printable
from streamproc.config.settings import Config

if TYPE_CHECKING:
    from streamproc.kafka.admin import Admin

import signal
from collections.abc import Iterator
from types import FrameType
from typing import Self


class _OneLine(logging.Formatter):
    """Messages quote names from events, which must not forge a line or steer a terminal."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))


class _JsonLine(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line)  # in ASCII, so that no character of a name breaks the line


def start_logging(config: Config, level: int = logging.INFO) -> None:
    handler = logging.StreamHandler()
    text = _OneLine("%(asctime)s %(levelname)s %(message)s")
    handler.setFormatter(_JsonLine() if config.web.log_format == "json" else text)
    logging.captureWarnings(True)
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("streamproc").setLevel(level)


def require_routers(config: Config) -> None:
    for index, source in enumerate(config.sources):
        if source.store and not source.router_url:
            raise CommandError(
                f"{config_path()}: sources[{index}]: reading Kafka needs a router_url to follow "
                f'the store "{source.store}"; give one, or the topic of one version',
                WRONG_USAGE,
            )


def run_until_signal(work: Coroutine[Any, Any, None], config: Config) -> int | None:
    """Gives the signal that ended it, if one did."""
    from streamproc.kafka.clients import silence_aiokafka
    from streamproc.kafka.errors import KafkaFailure, TopicError

    async def main() -> int | None:
        silence_aiokafka()
        return await until_signal(work)

    try:
        return asyncio.run(main())
    except TopicError as error:
        raise CommandError(str(error)) from None
    except KafkaFailure as failure:
        raise CommandError(f"cannot read from Kafka at {config.kafka.brokers}: {failure}") from None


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
        raise CommandError(str(error)) from None
    except KafkaFailure as failure:
        raise CommandError(f"cannot use Kafka at {config.kafka.brokers}: {failure}") from None


def print_json(document: object) -> None:
    click.echo(json.dumps(document))  # in ASCII, so that no control character gets through


class Stopping:
    """A second signal stops at once. The batch in hand is then not committed."""

    def __init__(self) -> None:
        self.signal: int | None = None
        self._reading = False

    def __enter__(self) -> Self:
        self._handlers_before = {
            number: signal.signal(number, self._on_signal)
            for number in (signal.SIGINT, signal.SIGTERM)
        }
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers_before.items():
            signal.signal(number, handler)

    def until_stopped(self, items: Iterator[T]) -> Iterator[T]:
        while True:
            try:
                self._reading = True
                if self.signal:
                    return
                item = next(items)
            except (StopIteration, KeyboardInterrupt):
                return
            finally:
                self._reading = False
            yield item

    def _on_signal(self, number: int, _: FrameType | None) -> None:
        again, self.signal = self.signal, number
        if again or self._reading:  # a read may block for ever, so it must be broken off
            raise KeyboardInterrupt
