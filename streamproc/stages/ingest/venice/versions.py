"""A lane's way through a store's versions, and what each version's topic has announced."""

from msgspec import Struct

from streamproc.config.settings import Source
from streamproc.envelopes.venice.messages import StartOfPush
from streamproc.envelopes.venice.topics import VeniceTopic
from streamproc.stages.ingest.venice.watermarks import VeniceWatermarks
from streamproc.state.keys import number_key, text_key
from streamproc.state.tables import State, Table

Generation = tuple[int, int]
"""Orders the topics that a lane has read: the highest version so far, and rollbacks since."""


class Version(Struct, array_like=True):
    """One topic, as far as this lane has read it."""

    topic: str
    generation: Generation
    skips_batch: bool = False
    chunked: bool | None = None
    """This and the compression are None unless StartOfPush was seen."""
    compression: int | None = None
    start_of_push: int | None = None
    end_of_push: int | None = None
    last_offset: int = -1
    high_offset: int = -1
    high_time_ms: int = 0
    has_data: bool = False

    def in_batch(self, offset: int) -> bool:
        after_start = self.start_of_push is None or offset > self.start_of_push
        if self.end_of_push is None:
            return after_start and self.start_of_push is not None
        return after_start and offset < self.end_of_push

    def skips(self, offset: int) -> bool:
        """A batch that was read to its end must not overwrite the writes that followed it."""
        read_before = self.start_of_push is not None and self.end_of_push is not None
        return self.in_batch(offset) and (self.skips_batch or read_before)

    def rank(self, time_ms: int, offset: int) -> bytes:
        """Follows the log within a partition, and time across them, since a key can move."""
        return b"".join(map(number_key, (*self.generation, time_ms, offset)))


class Progress(Struct, array_like=True):
    topic: str
    generation: Generation
    upstream_partitions: int | None = None
    rt_topic: str | None = None
    stale_before: Generation | None = None
    """After a resync: keys that no later generation has put are gone from the store."""


_PROGRESS = Table("venice-progress", Progress, on_rebuild="clear")
_VERSIONS = Table("venice-version", Version, on_rebuild="clear")
_DICTIONARIES = Table("venice-dictionary", bytes, large=True, on_rebuild="clear")


def version_number(topic: str) -> int:
    named = VeniceTopic.parse(topic)
    return named.version if named else 0


def reopen_push(state: State, topic: str, offset: int) -> Version | None:
    """Before reading again from an offset. Gives the version, if that is before its EndOfPush."""
    version = state[_VERSIONS].get(text_key(topic))
    if version is None or version.start_of_push is None:
        return None
    if version.end_of_push is not None and offset > version.end_of_push:
        return None
    version.end_of_push = None
    state[_VERSIONS].put(text_key(topic), version)
    return version


class Versions:
    """A lane's versions during one batch."""

    def __init__(
        self, source: Source, state: State, marks: VeniceWatermarks, alarms: list[str]
    ) -> None:
        self._source = source
        self._marks = marks
        self._alarms = alarms
        self._progress = state[_PROGRESS]
        self._versions = state[_VERSIONS]
        self._dictionaries = state[_DICTIONARIES]

    @property
    def progress(self) -> Progress | None:
        return self._progress.get(b"")

    def is_current(self, version: Version) -> bool:
        return self.progress is not None and self.progress.topic == version.topic

    def enter(self, topic: str) -> Version:
        """The version of a record's topic, to be changed in place. In a dump, a new one swaps."""
        version, progress = self._versions.get(text_key(topic)), self.progress
        if version is None:
            number = version_number(topic)
            if progress and self._source.store and number < version_number(progress.topic):
                version = Version(topic, (number, 0), skips_batch=True)
                self._alarms.append(
                    f'"{topic}" comes after "{progress.topic}", so its batch is skipped and its '
                    "writes may be out of order. Give a store's dumps in the order of its versions."
                )
            else:
                version = self.swap(topic, None)
        self._versions.put(text_key(topic), version)
        return version

    def swap(self, topic: str, resync_because: str | None) -> Version:
        number, progress = version_number(topic), self.progress
        version = Version(topic, (number, 0))
        if progress is None:
            progress = Progress(topic, version.generation)
        else:
            highest, rollbacks = progress.generation
            if number <= highest:
                version.generation = (highest, rollbacks + 1)
            resync_because = resync_because or self._unfinished(progress.topic)
            self._forget_all_but(progress.topic)
            progress.topic, progress.generation = topic, version.generation
            version.skips_batch = True
            self._marks.begin_version()
            if resync_because or self._source.on_swap == "resync":
                self._resync(progress, version, resync_because)
        self._progress.put(b"", progress)
        self._versions.put(text_key(topic), version)
        return version

    def note_partitions(self, version: Version, count: int) -> None:
        """Marks are kept by upstream partition, so under another count they mean nothing."""
        progress = self.progress
        if progress and self.is_current(version) and progress.upstream_partitions != count:
            if progress.upstream_partitions and version.skips_batch and not version.has_data:
                self._resync(progress, version, "the store's partition count changed")
            elif progress.upstream_partitions:
                self._marks.clear()
            progress.upstream_partitions = count
            self._progress.put(b"", progress)

    def note_rt_topic(self, version: Version, topic: str) -> None:
        """Offsets of one RT topic say nothing about another's."""
        progress = self.progress
        if progress and self.is_current(version) and progress.rt_topic != topic:
            if progress.rt_topic:
                self._marks.clear()
            progress.rt_topic = topic
            self._progress.put(b"", progress)

    def start_push(self, version: Version, start: StartOfPush, offset: int) -> None:
        version.chunked, version.compression = start.chunked, start.compression
        if start.dictionary:
            self._dictionaries.put(text_key(version.topic), start.dictionary)
        if version.start_of_push is None and version.end_of_push is None:
            version.start_of_push = offset

    def end_push(self, version: Version, offset: int) -> None:
        if version.end_of_push is None:
            if version.start_of_push is None and version.has_data:
                self._marks.clear()  # reading began inside the batch, whose offsets are not RT's
            version.end_of_push = offset

    def dictionary(self, version: Version) -> bytes | None:
        return self._dictionaries.get(text_key(version.topic))

    def take_stale_generation(self, has_partition: bool) -> Generation | None:
        """Once a resync has read its whole push: the generation that every live key now has."""
        progress = self.progress
        if progress is None or progress.stale_before is None:
            return None
        version = self._versions.get(text_key(progress.topic))
        if has_partition and (version is None or version.end_of_push is None):
            return None
        generation, progress.stale_before = progress.stale_before, None
        self._progress.put(b"", progress)
        return generation

    def _resync(self, progress: Progress, version: Version, because: str | None) -> None:
        self._marks.clear()
        version.skips_batch = False
        progress.stale_before = version.generation
        if because and self._source.on_swap != "resync":
            self._alarms.append(f'"{version.topic}" is read in full, because {because}.')

    def _unfinished(self, topic: str) -> str | None:
        version = self._versions.get(text_key(topic))
        if version is None or version.skips_batch or version.end_of_push is not None:
            return None
        if version.start_of_push is None and version.high_offset >= 0:
            return None  # it has no push, as a change-capture topic has none
        return f'the push of "{topic}" was not read to its end'

    def _forget_all_but(self, topic: str) -> None:
        for key in [key for key, version in self._versions.scan() if version.topic != topic]:
            self._versions.delete(key)
            self._dictionaries.delete(key)
