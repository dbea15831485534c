"""The first bytes of a Venice message."""

from streamproc.model.records import Incoming

MAGIC = 23
_KEY_BYTES = (b"\x00", b"\x02", b"\x04", b"\x08")  # data, control, update, internal


def looks_like_venice(record: Incoming) -> bool:
    """Guess whether a record is Venice's, for a topic that no Venice source reads."""
    return (record.key or b"")[:1] in _KEY_BYTES and (record.value or b"")[:1] == bytes([MAGIC])
