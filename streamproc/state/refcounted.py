"""Values that many rows refer to, stored once."""

from typing import Generic

from streamproc.state.tables import OnRebuild, PartitionBy, State, Table, V


class RefCounted(Generic[V]):
    """A value stays while something holds it. Equal keys must mean equal values."""

    def __init__(
        self, name: str, value_type: type[V], *, on_rebuild: OnRebuild, partition_by: PartitionBy
    ) -> None:
        self._values = Table(
            name, value_type, large=True, on_rebuild=on_rebuild, partition_by=partition_by
        )
        self._holders = Table(
            f"{name}-holders", int, on_rebuild=on_rebuild, partition_by=partition_by
        )

    def hold(self, state: State, key: bytes, value: V) -> None:
        holders = state[self._holders].get(key) or 0
        if not holders:
            state[self._values].put(key, value)
        state[self._holders].put(key, holders + 1)

    def release(self, state: State, key: bytes) -> None:
        holders = state[self._holders].get(key)
        assert holders, "released more often than held"
        if holders > 1:
            state[self._holders].put(key, holders - 1)
        else:
            state[self._holders].delete(key)
            state[self._values].delete(key)

    def get(self, state: State, key: bytes) -> V:
        value = state[self._values].get(key)
        assert value is not None, "read after its last release"
        return value
