"""What a command sets up in its own process: the log, and the handling of stop signals."""

import json
import logging
import signal
from collections.abc import Iterator
from datetime import UTC, datetime
from types import FrameType
from typing import Self, TypeVar

from streamproc.cli.output.text import printable
from streamproc.config.settings import Config

T = TypeVar("T")


class _TextFormatter(logging.Formatter):
    """Formats a log record as one line, with its control characters escaped.

    Messages quote names from events, which must not forge a line or control a terminal.
    """

    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))


class _JsonFormatter(logging.Formatter):
    """Formats a log record as one JSON object."""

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
    """Log to stderr in the configured format. Libraries log only warnings, whatever the level."""
    handler = logging.StreamHandler()
    text = _TextFormatter("%(asctime)s %(levelname)s %(message)s")
    handler.setFormatter(_JsonFormatter() if config.web.log_format == "json" else text)
    logging.captureWarnings(True)
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("streamproc").setLevel(level)


class StopSignals:
    """Lets SIGINT or SIGTERM end a blocking run's input, so that what was read is committed.

    A second signal stops at once. The batch in progress is then not committed.
    """

    def __init__(self) -> None:
        self.signal: int | None = None
        """The last one that was received."""
        self._reading = False

    def __enter__(self) -> Self:
        self._previous_handlers = {
            number: signal.signal(number, self._on_signal)
            for number in (signal.SIGINT, signal.SIGTERM)
        }
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous_handlers.items():
            signal.signal(number, handler)

    def until_stopped(self, items: Iterator[T]) -> Iterator[T]:
        """Pass items on until they end or a signal comes."""
        while True:
            try:
                # Set before the check, so that no signal can come unnoticed between the two.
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
        is_second = self.signal is not None
        self.signal = number
        if is_second or self._reading:  # a read may block for ever, so it must be interrupted
            raise KeyboardInterrupt
