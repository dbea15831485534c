"""Runs the Java regexes that events hold, within a time limit."""

import math
import re
import time

import regex

_MAX_SECONDS = 0.5
_MAX_UNROLLED_LENGTH = 1_000_000
_QUOTED = re.compile(r"\\Q(.*?)(?:\\E|\Z)|\\.", re.DOTALL)
_COUNT = re.compile(r"\{(\d+)")
_GROUP_COUNT = re.compile(r"[)}](?:\{(\d+)|\+)")


class Unusable(Exception):
    """The regex does not compile, or took too long."""


class Budget:
    """The processor time that several matches share."""

    def __init__(self) -> None:
        self._end = time.thread_time() + _MAX_SECONDS

    def left(self) -> float:
        if (seconds := self._end - time.thread_time()) <= 0:
            raise Unusable
        return seconds


class JavaRegex:
    def __init__(self, source: str) -> None:
        self.source = source
        text = _QUOTED.sub(lambda m: m[0] if m[1] is None else regex.escape(m[1]), source)
        try:
            if _unrolled_length(text) > _MAX_UNROLLED_LENGTH:
                raise Unusable
            self._exact = regex.compile(text, regex.V1, cache_pattern=False)
            self._any_case = regex.compile(text, regex.V1 | regex.I, cache_pattern=False)
        except Exception as error:  # Odd flags and deep nesting raise more than regex.error.
            raise Unusable from error

    def matches(
        self, text: str, budget: Budget, *, any_case: bool = False, partial: bool = False
    ) -> bool:
        """Whether it matches the whole text or, with `partial`, some text that starts so."""
        pattern = self._any_case if any_case else self._exact
        try:
            return bool(pattern.fullmatch(text, partial=partial, timeout=budget.left()))
        except (TimeoutError, MemoryError) as error:
            raise Unusable from error


def _unrolled_length(text: str) -> int:
    """An upper bound. Compiling writes counted repeats out, and has no timeout."""
    nested = math.prod(max(int(count or 2), 1) for count in _GROUP_COUNT.findall(text))
    return len(text) * nested * max([1, *map(int, _COUNT.findall(text))])
