"""Values that many rows refer to, stored once."""

from typing import Generic

from streamproc.state.tables import OnRebuild, PartitionBy, State, Table, V


class RefCounted(Generic[V]):
    """Declares a table whose values are kept while something refers to them.

    Equal keys must mean equal values, so a key usually ends in its value's digest. The counts are
    in a second table, `NAME-holders`. See `Table` for the arguments.
    """

    def __init__(
        self, name: str, value_type: type[V], *, on_rebuild: OnRebuild, partition_by: PartitionBy
    ) -> None:
        self._values = Table(
            name, value_type, large=True, on_rebuild=on_rebuild, partition_by=partition_by
        )
        self._counts = Table(
            f"{name}-holders", int, on_rebuild=on_rebuild, partition_by=partition_by
        )

    def retain(self, state: State, key: bytes, value: V) -> None:
        """Add a reference. The first one stores the value."""
        count = state[self._counts].get(key) or 0
        if not count:
            state[self._values].put(key, value)
        state[self._counts].put(key, count + 1)

    def release(self, state: State, key: bytes) -> None:
        """Remove a reference. The last one deletes the value."""
        count = state[self._counts].get(key)
        assert count, "released more often than retained"
        if count > 1:
            state[self._counts].put(key, count - 1)
        else:
            state[self._counts].delete(key)
            state[self._values].delete(key)

    def get(self, state: State, key: bytes) -> V:
        value = state[self._values].get(key)
        assert value is not None, "read after its last release"
        return value
