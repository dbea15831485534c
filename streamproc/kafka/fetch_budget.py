"""Shares one process's memory for large fetches among its readers."""

from streamproc.config.settings import KIB, MIB

BUDGET_BYTES = 48 * MIB
"""For the records that all readers of whole batches have in hand, after decompression."""

RECORD_BYTES = 300
"""What each record counts besides its own size, for the objects that the kernel makes of it."""

MAX_SHARE_BYTES = 8 * MIB
"""A commit costs the same for any number of records, but past this size it is a small part."""

_MIN_SHARE_BYTES = 64 * KIB  # a broker sends one record batch whatever its size

_behind: set[object] = set()


def share_of(reader: object) -> int:
    """How many bytes a reader may take at once. Only those that are behind need many."""
    readers = len(_behind) + (reader not in _behind)
    return min(max(BUDGET_BYTES // readers, _MIN_SHARE_BYTES), MAX_SHARE_BYTES)


def set_behind(reader: object, behind: bool) -> None:
    if behind:
        _behind.add(reader)
    else:
        _behind.discard(reader)
