"""Runs the Java regexes that events contain, within a time limit."""

import math
import re
import time

import regex

_MAX_SECONDS = 0.5
_MAX_UNROLLED_LENGTH = 1_000_000
_QUOTED = re.compile(r"\\Q(.*?)(?:\\E|\Z)|\\.", re.DOTALL)
_COUNT = re.compile(r"\{(\d+)")
_GROUP_COUNT = re.compile(r"[)}](?:\{(\d+)|\+)")


class UnusableRegex(Exception):
    """The regex does not compile, or took too long."""


class TimeBudget:
    """The processor time that several matches share."""

    def __init__(self) -> None:
        self._end = time.thread_time() + _MAX_SECONDS

    def left(self) -> float:
        """The seconds that remain. With none, it raises `UnusableRegex`."""
        seconds = self._end - time.thread_time()
        if seconds <= 0:
            raise UnusableRegex
        return seconds


class JavaRegex:
    """A Java regex from an event, which may be costly to compile or to match."""

    def __init__(self, source: str) -> None:
        self.source = source
        text = _QUOTED.sub(_escape_quoted, source)
        try:
            if _unrolled_length(text) > _MAX_UNROLLED_LENGTH:
                raise UnusableRegex
            self._exact = regex.compile(text, regex.V1, cache_pattern=False)
            self._any_case = regex.compile(text, regex.V1 | regex.I, cache_pattern=False)
        except Exception as error:  # Odd flags and deep nesting raise more than regex.error.
            raise UnusableRegex from error

    def matches(
        self, text: str, budget: TimeBudget, *, any_case: bool = False, partial: bool = False
    ) -> bool:
        """Whether it matches the whole text or, with `partial`, some text that starts so."""
        pattern = self._any_case if any_case else self._exact
        try:
            return bool(pattern.fullmatch(text, partial=partial, timeout=budget.left()))
        except (TimeoutError, MemoryError) as error:
            raise UnusableRegex from error


def _escape_quoted(match: re.Match[str]) -> str:
    """Python has no syntax for a quoted span, so its text is escaped. Other escapes stay."""
    quoted = match[1]
    return match[0] if quoted is None else regex.escape(quoted)


def _unrolled_length(text: str) -> int:
    """A bound on a regex's length once compiling, which has no timeout, writes repeats out."""
    nested = math.prod(max(int(count or 2), 1) for count in _GROUP_COUNT.findall(text))
    largest = max((int(count) for count in _COUNT.findall(text)), default=1)
    return len(text) * nested * max(largest, 1)
