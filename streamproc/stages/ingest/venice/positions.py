"""Finding the position that a Venice record had in its store's real-time (RT) topic."""

from collections.abc import Callable

from streamproc.envelopes import headers as sp
from streamproc.envelopes.headers import HeaderMap, Position, Upstream
from streamproc.envelopes.venice.messages import Footer
from streamproc.envelopes.venice.metadata import ReplicationMetadata
from streamproc.envelopes.venice.partitioner import default_partition
from streamproc.envelopes.venice.topics import VeniceTopic
from streamproc.stages.ingest.venice.store_info import Partitioning

MAX_CLUSTERS = 256  # a longer vector is garbage, and each entry would cost a watermark


def upstream_partition(
    headers: HeaderMap,
    key: bytes,
    partitioning: Partitioning | None,
    topic: VeniceTopic | None,
    own_partition: int,
) -> int | None:
    """Find a record's RT partition from its header, its key or its topic. None if unknown."""
    if sp.is_stated(headers, sp.PARTITION):
        return sp.read_number(headers, sp.PARTITION)
    if partitioning and partitioning.by_default_partitioner:
        return default_partition(key, partitioning.count)
    return own_partition if topic and topic.partitioned_like_its_store else None


def positions_of(
    partition: int,
    headers: HeaderMap,
    footer: Footer | None,
    read_vector: Callable[[], ReplicationMetadata | None],
) -> list[Position]:
    """Read the RT offsets from the headers, or else the leader footer, or else the vector.

    The first two give one position. A checkpoint vector gives one for each region that wrote the
    key, and is decoded only if it is needed.
    """
    if sp.is_stated(headers, sp.OFFSET):
        return [sp.position_in(headers, sp.read_upstream(headers, partition))]
    if footer:
        upstream = Upstream("", str(footer.cluster), "0", partition)
        return [Position(upstream, footer.offset, 0, footer.time_ms)]
    metadata = read_vector()
    if not metadata or len(metadata.vector) > MAX_CLUSTERS:
        return []
    entries = list(enumerate(metadata.vector))
    # Zero fills the entries of regions that never wrote the key. It is an offset only as the last
    # entry of a vector that has no other.
    written = [(cluster, offset) for cluster, offset in entries if offset > 0]
    if not written and entries and metadata.vector[-1] == 0:
        written = entries[-1:]
    time_ms = metadata.time_ms if metadata.time_ms > 0 else None
    return [
        Position(Upstream("", str(cluster), "0", partition), offset, 0, time_ms)
        for cluster, offset in written
    ]
