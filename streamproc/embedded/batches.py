"""Cuts a stream of records into batches of a bounded size."""

from collections.abc import Iterable, Iterator

from streamproc.config.settings import MIB
from streamproc.files.items import Idle
from streamproc.model.records import DeadLetter, Record

BATCH_RECORDS = 2_000
BATCH_BYTES = 16 * MIB

Item = Record | DeadLetter
"""A dead letter here is input that the file reader has already rejected."""


def batches(
    items: Iterable[Item | Idle], max_records: int = BATCH_RECORDS, max_bytes: int = BATCH_BYTES
) -> Iterator[list[Item]]:
    """Group items into batches. One ends when it reaches a bound, and when the input pauses.

    A batch may be empty, which lets the runtime do what is due while no input comes.
    """
    batch: list[Item] = []
    size = 0
    for item in items:
        if not isinstance(item, Idle):
            batch.append(item)
            size += _size(item.record if isinstance(item, DeadLetter) else item)
            if len(batch) < max_records and size < max_bytes:
                continue
        yield batch
        batch = []
        size = 0
    yield batch


def _size(record: Record) -> int:
    size = len(record.key or b"") + len(record.value or b"")
    for name, value in record.headers:
        size += len(name) + len(value or b"")
    return size
