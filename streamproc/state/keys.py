"""Keys that sort like the tuples that they are made of, so that a prefix is a range."""

from streamproc.model.claims import Target
from streamproc.model.datasets import Dataset

_END = "\0"
# A name may hold any character, so the terminator and the escape itself are escaped.
_ESCAPE, _ESCAPED_END, _ESCAPED_ESCAPE = "\1", "\1\1", "\1\2"


def text_key(*parts: str) -> bytes:
    joined = _END.join(parts)
    if _ESCAPE in joined or joined.count(_END) >= len(parts):
        joined = _END.join(
            part.replace(_ESCAPE, _ESCAPED_ESCAPE).replace(_END, _ESCAPED_END) for part in parts
        )
    return (joined + _END).encode()


def text_parts(key: bytes) -> list[str]:
    return [
        _END.join(piece.replace(_ESCAPED_ESCAPE, _ESCAPE) for piece in part.split(_ESCAPED_END))
        for part in key.decode().split(_END)[:-1]
    ]


def dataset_key(dataset: Dataset) -> bytes:
    return text_key(dataset.namespace, dataset.name)


def slot_key(owner: bytes, target: Target) -> bytes:
    return owner + dataset_key(target.dataset) + (b"n" if target.is_note else b"l")


def number_key(number: int) -> bytes:
    """Eight bytes that sort like the signed 64-bit number."""
    return (number + 2**63).to_bytes(8)


def key_number(key: bytes) -> int:
    return int.from_bytes(key[:8]) - 2**63


def after_prefix(prefix: bytes) -> bytes:
    """The least key that sorts after every key with this prefix."""
    stem = prefix.rstrip(b"\xff")
    return stem[:-1] + bytes([stem[-1] + 1])
