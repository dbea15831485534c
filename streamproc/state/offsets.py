"""Where a lane is in its Kafka topic. It is a row of the lane's state, in both runtimes."""

from msgspec import Struct, field, msgpack

from streamproc.state.store import KeyValueStore

POSITION_KEY = b"\0position"  # no table's rows begin with a zero byte


class Fingerprint(Struct, frozen=True, array_like=True):
    """Identifies a record that was read. A recreated topic has another record at that offset."""

    offset: int
    digest: bytes


class LanePosition(Struct, frozen=True):
    """The next record that a lane will read."""

    topic: str
    offset: int | None
    """None while the lane has not opened the topic."""
    fingerprint: Fingerprint | None = field(default=None, name="landmark")  # its stored name


def stored_position(store: KeyValueStore) -> LanePosition | None:
    stored = store.get(POSITION_KEY)
    return msgpack.decode(stored, type=LanePosition) if stored else None


def position_row(position: LanePosition) -> dict[bytes, bytes]:
    """The change that stores a position, to commit together with the batch that reached it."""
    return {POSITION_KEY: msgpack.encode(position)}
