"""Content digests, which let a rerun be recognised without comparing its lineage."""

from hashlib import blake2b

from msgspec import msgpack

_encode = msgpack.Encoder().encode


def digest_of(value: object) -> bytes:
    """Sixteen bytes of hash over the value as MessagePack. Digests are stored: never change it."""
    return blake2b(_encode(value), digest_size=16).digest()
