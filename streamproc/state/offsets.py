"""Where a lane is in its Kafka topic. It is a row of the lane's state, in both runtimes."""

from msgspec import Struct, msgpack

from streamproc.state.store import Store

POSITION_KEY = b"\0position"  # no table's rows begin with a zero byte


class Landmark(Struct, frozen=True, array_like=True):
    """A record that was read. In a recreated topic, another stands at its offset."""

    offset: int
    digest: bytes


class Position(Struct, frozen=True):
    """The next record that a lane will read."""

    topic: str
    offset: int | None
    """None while the lane has not opened the topic."""
    landmark: Landmark | None = None


def stored_position(store: Store) -> Position | None:
    stored = store.get(POSITION_KEY)
    return msgpack.decode(stored, type=Position) if stored else None


def position_row(position: Position) -> dict[bytes, bytes]:
    return {POSITION_KEY: msgpack.encode(position)}
