"""Cuts a stream of records into batches of a bounded size."""

from collections.abc import Iterable, Iterator, Sequence

from streamproc.config.settings import MIB
from streamproc.files.items import Idle
from streamproc.model.messages import Admitted, JobsMessage
from streamproc.model.records import FILE_PARTITION, DeadLetter, Record
from streamproc.stages.contract import BatchTooLarge

BATCH_RECORDS = 2_000
BATCH_BYTES = 8 * MIB
"""While it is processed, new lineage takes about twelve times its size in memory."""

Item = Record | DeadLetter
"""A dead letter here is input that the file reader has already rejected."""

_RECORDS_FACTOR = 6
_BYTES_FACTOR = 4
_RERUN_SHARE = 0.8
_MAX_SEEN = 100_000


class Reruns:
    """Tells whether a stream of files repeats itself, so that its batches can be larger.

    Reruns of one job share most of their work within a batch, and take little memory. This goes by
    the input alone, and not by the state: after a crash, the same batches must deliver the same
    results again.
    """

    def __init__(self) -> None:
        self.are_most = False
        """Of the last batch."""
        self._seen: set[int] = set()

    def count(self, records: int, messages: Sequence[JobsMessage]) -> None:
        """Note a batch. Raises `BatchTooLarge` if it is an enlarged one, and much of it is new."""
        events = [
            hash((each.claimant, each.report.facts.digest))
            for each in messages
            if isinstance(each, Admitted) and each.origin.partition == FILE_PARTITION
        ]
        new = set(events) - self._seen
        if min(len(new), records) > BATCH_RECORDS:
            raise BatchTooLarge(records / BATCH_RECORDS)
        self.are_most = len(events) - len(new) > records * _RERUN_SHARE
        if len(self._seen) > _MAX_SEEN:
            self._seen.clear()
        self._seen |= new


def batches(
    items: Iterable[Item | Idle],
    max_records: int = BATCH_RECORDS,
    max_bytes: int = BATCH_BYTES,
    reruns: Reruns | None = None,
) -> Iterator[list[Item]]:
    """Group items into batches. One ends when it reaches a bound, and when the input pauses.

    A batch may be empty, which lets the runtime do what is due while no input comes.
    """
    batch: list[Item] = []
    most, room = max_records, max_bytes
    for item in items:
        if not isinstance(item, Idle):
            batch.append(item)
            room -= _size(item.record if isinstance(item, DeadLetter) else item)
            if len(batch) < most and room > 0:
                continue
        yield batch
        batch = []
        most, room = max_records, max_bytes
        if reruns and reruns.are_most:
            most, room = most * _RECORDS_FACTOR, room * _BYTES_FACTOR
    yield batch


def _size(record: Record) -> int:
    size = len(record.key or b"") + len(record.value or b"")
    for name, value in record.headers:
        size += len(name) + len(value or b"")
    return size
