"""State that starts empty and is never committed."""

from collections.abc import Iterator

from streamproc.state.tables import State


class _Empty:
    def get(self, key: bytes) -> None:
        return None

    def scan(
        self, start: bytes, stop: bytes, reverse: bool = False
    ) -> Iterator[tuple[bytes, bytes]]:
        return iter(())


def scratch_state() -> State:
    return State(_Empty())
