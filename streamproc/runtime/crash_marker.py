"""Telling, after a process has died, which messages a stage was working on."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

from msgspec import DecodeError, Struct, json

from streamproc.model.digests import digest_of
from streamproc.model.records import Incoming
from streamproc.runtime.child_process import dies_in_child
from streamproc.runtime.poison import Crash, Part
from streamproc.state.rocks import DATABASE_FOLDER, Database

Place = tuple[int, int]
"""A record's offset, and the index of a message in it."""


class RecordPlaces(Sequence[Place]):
    """The places of records that are one message each. Only those asked for are decoded."""

    def __init__(self, records: Sequence[Incoming]) -> None:
        self._records = records

    def __len__(self) -> int:
        return len(self._records)

    def __getitem__(self, index: int) -> Place:  # type: ignore[override]  # it is never sliced
        return self._records[index].offset, 0


class InProgress(Struct, frozen=True):
    """The messages that a stage is given. They are counted by place, since a fetch may differ."""

    topic: str
    first: Place
    last: Place
    has_failed: bool = False

    @classmethod
    def of(cls, topic: str, places: Sequence[Place], part: Part) -> "InProgress | None":
        """None if the stage reads no message, so that none can be at fault."""
        if part.start == part.stop or part.error:
            return None
        return cls(topic, places[part.start], places[part.stop - 1], part.has_failed)


class CrashMarker:
    """A file that exists only while a stage works on one lane's messages.

    It is not synced, and any error in keeping it is ignored. To lose it costs another crash, and
    never a record.
    """

    def __init__(self, database: Database, lane: str) -> None:
        self._path = database.folder / DATABASE_FOLDER / f"in-progress-{digest_of(lane).hex()}"
        self.left: InProgress | None = None
        """What a dead process left, until the lane has passed it."""
        self._read()

    @contextmanager
    def marking(self, messages: InProgress | None) -> Iterator[None]:
        """Wrap the running of stages. Await nothing inside, or another lane's crash would count."""
        if messages is None:
            yield
            return
        with suppress(OSError):
            self._path.write_bytes(json.encode(messages))
        try:
            yield
        finally:
            self._remove()

    def find_crash(
        self, topic: str, places: Sequence[Place], try_parts: Callable[[list[Part]], None]
    ) -> Crash | None:
        """Find where in a batch a process died, if it did, as exactly as child processes can tell.

        `try_parts` processes parts in order, each under `marking`, on one draft of the state.
        """
        crash, tried = self._crash_in(topic, places), set()
        while crash and crash.trials and crash not in tried:
            tried.add(crash)
            if not dies_in_child(partial(try_parts, crash.trials)):
                self._remove()  # a child that was blocked has left one
                break
            self._read()
            crash = self._crash_in(topic, places)
        return crash

    def committed(self, topic: str, next_offset: int) -> None:
        """Forget a crash once the lane is past it, so that a rewind tries the record afresh."""
        if self.left and (self.left.topic != topic or self.left.last[0] < next_offset):
            self.left = None
            self._remove()

    def _crash_in(self, topic: str, places: Sequence[Place]) -> Crash | None:
        left = self.left
        if left is None or left.topic != topic:
            return None
        start, stop = bisect_left(places, left.first), bisect_right(places, left.last)
        part = Part(start, stop, left.has_failed)
        return Crash(part, was_alone=left.first == left.last) if start < stop else None

    def _read(self) -> None:
        with suppress(OSError, DecodeError, UnicodeDecodeError):
            self.left = json.decode(self._path.read_bytes(), type=InProgress)

    def _remove(self) -> None:
        with suppress(OSError):
            self._path.unlink()
