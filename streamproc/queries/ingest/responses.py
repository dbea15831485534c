"""The JSON shapes that several answers about ingest share."""

from collections.abc import Mapping

from msgspec import Struct

from streamproc.envelopes.headers import Upstream
from streamproc.model.records import OUTCOMES


class UpstreamJson(Struct):
    """The upstream partition whose offsets a watermark counts."""

    topic: str
    cluster: str
    epoch: str
    partition: int

    @staticmethod
    def of(upstream: Upstream) -> "UpstreamJson":
        return UpstreamJson(upstream.topic, upstream.cluster, upstream.epoch, upstream.partition)


def with_every_outcome(counts: Mapping[str, int]) -> dict[str, int]:
    """The counts in the fixed order of outcomes, with a zero for each that is missing."""
    return {outcome: counts.get(outcome, 0) for outcome in OUTCOMES}
