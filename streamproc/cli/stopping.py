"""Turns Ctrl-C and SIGTERM into the end of the input, so that what was read is committed."""

import signal
from collections.abc import Iterator
from types import FrameType
from typing import Self, TypeVar

T = TypeVar("T")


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
