"""What the Python peers do with one record, on whatever state they have."""

from collections.abc import Mapping
from typing import Any, Protocol


class State(Protocol):
    def get(self, key: str) -> Any: ...
    def set(self, key: str, value: Any) -> None: ...
    def delete(self, key: str) -> None: ...


def admitted(state: State, value: bytes, headers: Mapping[str, bytes]) -> bytes | None:
    """The value to forward, if any. The state is that of one RT partition in one view partition."""
    offset = int(headers["sp-upstream-offset"])
    if offset <= (state.get("mark") or 0):
        return None
    if "sp-chunk-id" in headers:
        so_far = (state.get("slices") or "") + value.decode()
        if int(headers["sp-chunk-index"]) + 1 < int(headers["sp-chunk-count"]):
            state.set("slices", so_far)
            return None
        state.delete("slices")
        value = so_far.encode()
    state.set("mark", offset)
    return value
