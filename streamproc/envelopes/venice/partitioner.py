"""Which partition Venice gives a key, unless its store names a partitioner of its own."""

from hashlib import md5

DEFAULT_PARTITIONER = "com.linkedin.venice.partitioner.DefaultVenicePartitioner"


def default_partition(user_key: bytes, count: int) -> int:
    """Find a key's partition. The key is Avro-encoded, with no header byte or chunk suffix."""
    return int.from_bytes(key_hash(user_key)) % count


def key_hash(user_key: bytes) -> bytes:
    """The number whose remainder is the key's partition."""
    return md5(user_key, usedforsecurity=False).digest()
