"""Most events are reruns, which need not be parsed again.

A `RerunReader` takes out of an event what changes with each run, looks the rest up by its digest,
and puts the run's own parts into the reports that it finds.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from hashlib import sha256
from typing import Generic, TypeVar

from msgspec import msgpack
from msgspec.structs import replace

from streamproc.model.dataset_facts import Used
from streamproc.model.reports import Parsed, Report
from streamproc.model.times import day_of, is_plausible
from streamproc.naming.credentials import may_have_credentials

Fields = TypeVar("Fields")
Built = TypeVar("Built")

SOME_TIME_S = 1_577_836_800
"""Stands for the time of any run. It is plausible, so that a use has a day."""

_ENTRY_BYTES = 500
_BYTES_PER_ENCODED_BYTE = 4
"""These two estimate the memory that an entry's objects take."""

_encode = msgpack.Encoder().encode


def key_of(repeated: object) -> bytes:
    """Only a digest is kept, since the fields may hold secrets. Raw JSON is taken as it is."""
    return sha256(_encode(repeated)).digest()  # processors do this one in hardware


class BoundedCache(Generic[Built]):
    """Values by digest, within about `max_bytes` of memory.

    When it is full, it drops entries at random. Jobs recur in cycles, so dropping the least recent
    would drop each one just before its next run.
    """

    def __init__(self, max_bytes: int) -> None:
        self._values: dict[bytes, Built] = {}
        self._sizes: list[tuple[bytes, int]] = []
        self._room = max_bytes
        self._largest = max_bytes // 4  # one huge event must not push out all the others
        self.get: Callable[[bytes], Built | None] = self._values.get

    def add(self, key: bytes, value: Built) -> None:
        size = _ENTRY_BYTES + _BYTES_PER_ENCODED_BYTE * len(_encode(value))
        if size > self._largest or key in self._values:
            return
        sizes = self._sizes
        while size > self._room:
            at = int.from_bytes(key) % len(sizes)
            sizes[at], sizes[-1] = sizes[-1], sizes[at]
            dropped, freed = sizes.pop()
            del self._values[dropped]
            self._room += freed
        self._values[key] = value
        sizes.append((key, size))
        self._room -= size


class RerunCache(Generic[Fields, Built]):
    """Remembers what `build` made of equal fields, for events that differ in others."""

    def __init__(self, build: Callable[[Fields], Built], max_bytes: int = 8 * 2**20) -> None:
        self._build = build
        self._known: BoundedCache[Built] = BoundedCache(max_bytes)

    def get(self, fields: Fields) -> Built:
        key = key_of(fields)
        built = self._known.get(key)
        if built is None:
            built = self._build(fields)
            self._known.add(key, built)
        return built


class KnownEvents(BoundedCache[Parsed]):
    """What earlier events gave, by the digest of the part that a rerun repeats."""

    def add(self, key: bytes, value: Parsed) -> None:
        for report in value.reports:
            for partition in report.partitions:  # the parser has not cleaned these yet
                if any(may_have_credentials(text) for _, text in partition.values):
                    return
        super().add(key, value)


class RerunReader(ABC):
    """The reader of a format whose reruns are known by their bytes."""

    @abstractmethod
    def __call__(self, value: bytes) -> Parsed:
        """Read an event in full."""

    @abstractmethod
    def read_rerun(self, value: bytes, known: KnownEvents) -> Parsed | None:
        """Give the same from `known`, adding to it what is new.

        It may be given any JSON, and must accept only what its format claims. In any doubt it
        returns None or raises, and the event is read in full.
        """


def on_day_of(report: Report) -> Report:
    """Move the report's uses to the day of its time."""
    time_ms = (report.time_us or 0) // 1000
    days = (day_of(time_ms),) if is_plausible(time_ms) else ()
    facts = [
        replace(each, days=days) if isinstance(each, Used) and each.days != days else each
        for each in report.dataset_facts
    ]
    return replace(report, dataset_facts=tuple(facts))
