"""Finding the records that must not be forwarded again, because their key has a newer value."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress

from streamproc.config.settings import MIB, Config
from streamproc.envelopes.headers import Position, read_position
from streamproc.kafka.admin import Admin
from streamproc.kafka.reader import open_reader
from streamproc.model.records import BadRecord, Origin, Record
from streamproc.operations.dead_letters.redrive import records_between
from streamproc.relay import Joiner


async def newer_values(
    config: Config, admin: Admin, records: Iterable[Record], rejected: Collection[Origin] = ()
) -> dict[Origin, Origin]:
    """For each record that has one, a later record of its key and partition.

    Those in `rejected` were not forwarded, and so do not count.
    """
    by_partition: dict[tuple[str, int], list[Record]] = defaultdict(list)
    for record in records:
        if record.key is not None:
            by_partition[record.topic, record.partition].append(record)
    if not by_partition:
        return {}
    counts = await admin.partition_counts(sorted({topic for topic, _ in by_partition}))
    newer: dict[Origin, Origin] = {}
    for (topic, partition), own in by_partition.items():
        if 0 <= partition < counts.get(topic, 0):
            newer |= await _newer_in_partition(config, own, rejected)
    return newer


async def _newer_in_partition(
    config: Config, records: list[Record], rejected: Collection[Origin]
) -> dict[Origin, Origin]:
    by_key: dict[bytes | None, list[Record]] = defaultdict(list)
    for record in records:
        by_key[record.key].append(record)
    newer: dict[Origin, Origin] = {}
    joiner = Joiner(max_bytes=max(256 * MIB, 4 * config.limits.event_bytes))
    async with open_reader(config.kafka, records[0].topic, records[0].partition) as reader:
        span = await reader.span()
        start = max(span.start, min(record.offset for record in records) + 1)
        async for message in records_between(reader, min(start, span.stop), span.stop):
            if message.key not in by_key:
                continue
            for later in joiner.add(message):
                if isinstance(later, Record) and Origin.of(later) not in rejected:
                    for record in by_key[message.key]:
                        if _is_newer(later, record):
                            newer[Origin.of(record)] = Origin.of(later)
            if len(newer) == len(records):
                break
    return newer


def _is_newer(other: Record, record: Record) -> bool:
    """A later record is no newer if it repeats an earlier part of the same upstream."""
    if other.offset <= record.offset:
        return False
    theirs, ours = _position_of(other), _position_of(record)
    if theirs and ours and theirs.upstream == ours.upstream:
        return (theirs.offset, theirs.index) > (ours.offset, ours.index)
    return True


def _position_of(record: Record) -> Position | None:
    with suppress(BadRecord):
        return read_position(dict(record.headers))
    return None
