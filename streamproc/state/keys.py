"""Keys that sort like the tuples that they are made of, so that a prefix is a range."""

from functools import lru_cache

from streamproc.model.claims import Target
from streamproc.model.datasets import Dataset

_END = "\0"
# A name may contain any character, so the terminator and the escape itself are escaped.
_ESCAPE = "\1"
_ESCAPED_END = "\1\1"
_ESCAPED_ESCAPE = "\1\2"


def text_key(*parts: str) -> bytes:
    """Each part is terminated, so the key of some parts is a prefix of the key of more."""
    joined = _END.join(parts)
    if _ESCAPE in joined or joined.count(_END) >= len(parts):  # rare, so the usual case is one join
        joined = _END.join(
            part.replace(_ESCAPE, _ESCAPED_ESCAPE).replace(_END, _ESCAPED_END) for part in parts
        )
    return (joined + _END).encode()


def text_parts(key: bytes) -> list[str]:
    """The inverse of `text_key`."""
    return [
        _END.join(text.replace(_ESCAPED_ESCAPE, _ESCAPE) for text in part.split(_ESCAPED_END))
        for part in key.decode().split(_END)[:-1]
    ]


@lru_cache(maxsize=16_384)
def dataset_key(dataset: Dataset) -> bytes:
    return text_key(dataset.namespace, dataset.name)


def slot_key(claimant: bytes, target: Target) -> bytes:
    """The key of a slot in both stages. The byte after the dataset tells its kind."""
    key = claimant + dataset_key(target.dataset)
    if target.part:
        return key + b"p" + text_key(target.part)
    return key + (b"n" if target.is_note else b"l")


def target_in(slot: bytes, claimant: bytes) -> Target:
    """The target that `slot_key` was given."""
    rest = slot.removeprefix(claimant)
    if rest.endswith((b"n", b"l")):
        return Target(Dataset(*text_parts(rest[:-1])), is_note=rest.endswith(b"n"))
    namespace, name, part = text_parts(rest)
    return Target(Dataset(namespace, name), part=part.removeprefix("p"))


def number_key(number: int) -> bytes:
    """Eight bytes that sort like the signed 64-bit number."""
    return (number + 2**63).to_bytes(8)


def key_number(key: bytes) -> int:
    """The number whose `number_key` a key begins with."""
    return int.from_bytes(key[:8]) - 2**63


def after_prefix(prefix: bytes) -> bytes:
    """The least key that sorts after every key with this prefix."""
    stem = prefix.rstrip(b"\xff")
    return stem[:-1] + bytes([stem[-1] + 1])
