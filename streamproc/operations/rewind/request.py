"""What an operator asks of a rewind."""

import re
from datetime import UTC, datetime
from typing import Literal

from msgspec import Struct

from streamproc.envelopes.headers import Upstream
from streamproc.model.times import Duration

_NUMBER = "[0-9]{1,18}"


class RewindRefused(Exception):
    """Nothing was changed. The message says why, and what to do."""


class Point(Struct, frozen=True):
    """A place in a partition."""

    kind: Literal["earliest", "offset", "time"]
    number: int = 0
    """The offset, or the time in epoch milliseconds."""

    @classmethod
    def parse(cls, text: str, now_ms: int, *, in_the_past: bool = False) -> "Point":
        """Read `earliest`, an offset, a duration ago or a time. Raises ValueError.

        A time in the future is taken as now, or is refused if `in_the_past`.
        """
        if text == "earliest":
            return cls("earliest")
        if re.fullmatch(_NUMBER, text):
            return cls("offset", int(text))
        try:
            return cls("time", max(now_ms - Duration(text).ms, 0))
        except ValueError:
            pass
        try:
            time = datetime.fromisoformat(text)
        except ValueError:
            raise ValueError(
                "expected earliest, an offset, a time such as 2026-03-01T14:00Z or a duration "
                f'such as 2h, got "{text}"'
            ) from None
        if time.tzinfo is None:
            raise ValueError(f'"{text}" needs a time zone, as in 2026-03-01T14:00Z or +01:00')
        if in_the_past and time.timestamp() * 1000 > now_ms:
            raise ValueError(f'"{text}" is in the future')
        return cls("time", min(max(round(time.timestamp() * 1000), 0), now_ms))

    def __str__(self) -> str:
        if self.kind == "time":
            time = datetime.fromtimestamp(self.number / 1000, UTC)
            return time.isoformat(timespec="milliseconds").replace("+00:00", "Z")
        return "earliest" if self.kind == "earliest" else f"offset {self.number}"


class WatermarkChange(Struct, frozen=True):
    """A request to set or reset the watermarks of one upstream partition."""

    partition: int
    offset: int | None
    """None resets the watermark."""
    topic: str | None = None
    """This and the next two match any when they are None."""
    cluster: str | None = None
    epoch: str | None = None

    @classmethod
    def parse(
        cls, text: str, topic: str | None, cluster: str | None, epoch: str | None
    ) -> "WatermarkChange":
        match = re.fullmatch(f"({_NUMBER})=(?:reset|({_NUMBER}))", text)
        if not match:
            raise ValueError(f'expected PARTITION=reset or PARTITION=OFFSET, got "{text}"')
        return cls(int(match[1]), int(match[2]) if match[2] else None, topic, cluster, epoch)

    def matches(self, upstream: Upstream) -> bool:
        return (
            self.partition == upstream.partition
            and self.topic in (None, upstream.topic)
            and self.cluster in (None, upstream.cluster)
            and self.epoch in (None, upstream.epoch)
        )


class RewindRequest(Struct, frozen=True, kw_only=True):
    """The options of `streamproc rewind`. Empty `sources` or `partitions` mean all."""

    to: Point | None = None
    resets: frozenset[str] = frozenset()
    watermark: WatermarkChange | None = None
    recover: bool = False
    rebuild: bool = False
    skips: tuple[tuple[Point, Point], ...] = ()
    force: bool = False
    sources: tuple[str, ...] = ()
    partitions: tuple[int, ...] = ()
