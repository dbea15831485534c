"""Where in which RT partition a Venice record came from, as far as it says."""

from collections.abc import Callable

from streamproc.envelopes import headers as sp
from streamproc.envelopes.headers import HeaderMap, Position, Upstream
from streamproc.envelopes.venice.messages import Footer
from streamproc.envelopes.venice.metadata import Metadata
from streamproc.envelopes.venice.partitioner import default_partition
from streamproc.envelopes.venice.topics import VeniceTopic
from streamproc.stages.ingest.venice.store_info import Partitioning

_MAX_CLUSTERS = 256  # a longer vector is garbage, and each slot would cost a watermark


def upstream_partition(
    headers: HeaderMap,
    key: bytes,
    partitioning: Partitioning | None,
    topic: VeniceTopic | None,
    own: int,
) -> int | None:
    if sp.has_any(headers, sp.PARTITION):
        return sp.read_number(headers, sp.PARTITION)
    if partitioning and partitioning.by_default_partitioner:
        return default_partition(key, partitioning.count)
    return own if topic and topic.partitioned_like_its_store else None


def positions_of(
    partition: int,
    headers: HeaderMap,
    footer: Footer | None,
    read_vector: Callable[[], Metadata | None],
) -> list[Position]:
    if sp.has_any(headers, sp.OFFSET):
        return [sp.position_in(headers, sp.read_upstream(headers, partition))]
    if footer:
        upstream = Upstream("", str(footer.cluster), "0", partition)
        return [Position(upstream, footer.offset, 0, footer.time_ms)]
    if not (metadata := read_vector()) or len(metadata.vector) > _MAX_CLUSTERS:
        return []
    slots = list(enumerate(metadata.vector))
    # Zero fills the slots that were never written. Only where all are zero is one an offset.
    written = [slot for slot in slots if slot[1] > 0] or [
        slot for slot in slots[-1:] if not slot[1]
    ]
    time_ms = metadata.time_ms if metadata.time_ms > 0 else None
    return [
        Position(Upstream("", str(cluster), "0", partition), offset, 0, time_ms)
        for cluster, offset in written
    ]
