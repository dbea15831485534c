"""The progress bar of a long run."""

import logging
import sys
import time
from typing import TYPE_CHECKING, Self

import click

from streamproc.cli.output.text import counted

if TYPE_CHECKING:
    from rich.progress import Progress

_SHOW_AFTER_SECONDS = 0.5
_REDRAW_SECONDS = 0.5


class ProgressBar:
    """Shows on stderr how much of the input has been read, and prints warnings without garbling.

    It is drawn only on a terminal, for input of a known size, and after half a second. So a short
    run never imports rich.
    """

    def __init__(self, total_bytes: int | None) -> None:
        self._total_bytes = total_bytes
        self._show_at = time.monotonic() + _SHOW_AFTER_SECONDS
        self.is_wanted = bool(total_bytes) and sys.stderr.isatty()
        self._bytes_read = self._records = 0
        self._drawn_at = 0.0
        self._bar: Progress | None = None

    def advance(self, byte_count: int) -> None:
        self._bytes_read += byte_count

    def advance_and_draw(self, byte_count: int) -> None:
        """For input that takes so long to parse that the bar would stand still between batches."""
        self.advance(byte_count)
        if time.monotonic() >= self._drawn_at + _REDRAW_SECONDS:
            self.draw(self._records)

    def draw(self, records: int) -> None:
        self._records, self._drawn_at = records, time.monotonic()
        if not self.is_wanted or self._drawn_at < self._show_at:
            return
        if self._bar is None:
            self._bar = self._make_bar()
        bar = self._bar
        bar.update(
            bar.task_ids[0], completed=self._bytes_read, description=counted(records, "record")
        )
        bar.start()
        bar.refresh()

    def erase(self) -> None:
        """Call this before anything else is written to the terminal."""
        if self._bar and self._bar.live.is_started:
            self._bar.stop()

    def say(self, line: str) -> None:
        """Print a line on stderr. The next `draw` puts the bar below it."""
        self.erase()
        click.echo(line, err=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.erase()

    def _make_bar(self) -> "Progress":
        from rich.console import Console
        from rich.progress import Progress

        bar = Progress(
            console=Console(stderr=True), transient=True, auto_refresh=False, redirect_stdout=False
        )
        bar.add_task("", total=self._total_bytes)
        return bar


class LogLines:
    """Replaces the progress bar in a server: it draws nothing, and logs each warning."""

    def draw(self, records: int) -> None:
        pass

    def erase(self) -> None:
        pass

    def say(self, line: str) -> None:
        logging.getLogger(__name__).warning("%s", click.unstyle(line))
