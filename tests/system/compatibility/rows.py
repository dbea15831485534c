"""Whether today's types read stored rows, and lose nothing of them."""

from msgspec import msgpack

from streamproc.operations.tables import declared_tables
from streamproc.state.offsets import POSITION_KEY, stored_position
from streamproc.state.rocks import Database
from streamproc.state.tables import State, declared_name

# Without these a set proves too little. A table that is renamed needs a migration.
NEEDED = {
    *("edge", "removed", "change", "reading", "partition-write", "symlink", "sink", "sink-sent"),
    *("run", "facts", "slot", "claim", "watermark", "unfinished", "chunk", "part", "outcome-log"),
    *("venice-version", "venice-key", "venice-dictionary"),
}


def read_every_row(folder):
    """Gives the names of the tables that have rows."""
    tables, found = declared_tables(), set()
    with Database(folder, read_only=True) as database:
        for lane in database.lane_names():
            store = database.lane(lane)
            assert bool(stored_position(store)) == bool(store.get(POSITION_KEY))
            for key, stored in store.scan(b"\1", b"\xff"):
                name, _, row = key.partition(b"\0")
                found.add(name := name.decode())
                if name == "part":  # read with the row that it is a part of
                    continue
                declared = [t for t in tables if t.name == declared_name(name)]
                assert declared, f"{lane} has rows of {name}, which no table reads"
                for table in declared:
                    if stored[:1] == b"\xc1":
                        assert State(store)[table].get(row) is not None
                    else:
                        again = msgpack.decode(msgpack.encode(table.decode(stored)))
                        assert extends(again, msgpack.decode(stored)), (lane, key)
    return found


def extends(new, old):
    """Equal, but for fields that were added since. A stored struct is an array."""
    if isinstance(old, dict) and isinstance(new, dict):
        return all(key in new and extends(new[key], value) for key, value in old.items())
    if isinstance(old, list) and isinstance(new, list):
        return len(new) >= len(old) and all(map(extends, new, old))
    return new == old
