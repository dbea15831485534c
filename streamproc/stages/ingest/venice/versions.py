"""A lane's way through the versions of a Venice store.

Each version's topic starts with a batch push, and goes on with writes from the real-time (RT)
topic, of which the first repeat what the last version had. At a swap, a lane does one of two
things:

- It continues: it keeps its watermarks, which drop the repeated writes, and skips the push.
- It resyncs: it clears its watermarks, and reads everything.

It must never keep the watermarks and also read the push. The push's old values would pass, and the
repeated writes that correct them would be dropped. So by default it continues until the push shows
a record, and resyncs there.

A view that Flink writes has no EndOfPush. All of it lies "in the batch", and only a stated position
tells a write from a record of the push.
"""

from msgspec import Struct

from streamproc.config.settings import Source
from streamproc.envelopes.venice.messages import StartOfPush
from streamproc.envelopes.venice.topics import VeniceTopic
from streamproc.stages.ingest.venice.watermarks import VeniceWatermarks
from streamproc.state.keys import number_key, text_key
from streamproc.state.tables import State, Table

Generation = tuple[int, int]
"""Orders the topics that a lane has read: the highest version so far, and the rollbacks since.

It rises with every swap, so the writes of a version that is rolled back to outrank all before.
"""


class Version(Struct, array_like=True):
    """What a lane knows of one version's topic, as far as it has read it."""

    topic: str
    generation: Generation
    skips_batch: bool = False
    """Its batch push is not processed, because the lane came here by a swap without a resync."""
    chunked: bool | None = None
    """This and the compression are None unless StartOfPush was seen."""
    compression: int | None = None
    start_of_push: int | None = None
    end_of_push: int | None = None
    """The offsets of those two control messages, between which lies the batch push."""
    last_offset: int = -1
    high_offset: int = -1
    high_time_ms: int = 0
    """The latest message time so far. Ranks use it, so that they never fall along the log."""
    has_data: bool = False
    resyncs_at_push: bool = False
    """The lane has kept its watermarks, and resyncs if the push turns out to have a record."""
    follows_ended_push: bool = False
    """The topic before had an EndOfPush, so this one is likely to get one."""
    last_stated: int = -1
    """The offset of the last record that stated a position before any EndOfPush."""
    trusted_footers: bool = False
    """Footers were taken for RT offsets before any EndOfPush, which would prove that wrong."""
    awaits_switch: bool = False
    """Footers hold RT offsets only after `topic_switch`. See `is_copied`."""
    topic_switch: int | None = None
    """The offset of the first TopicSwitch after EndOfPush."""

    def in_batch(self, offset: int) -> bool:
        """Say whether an offset is known to be part of the batch push."""
        after_start = self.start_of_push is None or offset > self.start_of_push
        if self.end_of_push is None:
            return after_start and self.start_of_push is not None
        return after_start and offset < self.end_of_push

    def skips(self, offset: int) -> bool:
        """Say whether an offset is in a push that is not to be processed.

        That includes a push or a copy that was read before: it must not overwrite the writes that
        followed it.
        """
        if not self.in_batch(offset):
            return self.topic_switch is not None and self.is_copied(offset)
        ended = self.start_of_push is not None and self.end_of_push is not None
        return self.skips_batch or ended or offset < self.last_stated

    def is_copied(self, offset: int) -> bool:
        """Say whether a data recovery copied this offset's write from another region's topic.

        Such writes lie between EndOfPush and TopicSwitch, and have that topic's offsets.
        """
        return self.awaits_switch and (self.topic_switch is None or offset < self.topic_switch)

    def rank(self, time_ms: int, offset: int) -> bytes:
        """Order a key's writes: by generation, then by time, then by offset.

        Time comes before the offset because a key can move between partitions.
        """
        return b"".join(map(number_key, (*self.generation, time_ms, offset)))


class LaneProgress(Struct, array_like=True):
    """The topic that a lane is on, and the RT topic that its watermarks refer to."""

    topic: str
    generation: Generation
    upstream_partitions: int | None = None
    rt_topic: str | None = None
    stale_before: Generation | None = None
    """After a resync: keys that no later generation has put are gone from the store."""
    overdue: Generation | None = None
    """The `stale_before` of an earlier view, whose push never showed its end."""


_PROGRESS = Table("venice-progress", LaneProgress, on_rebuild="clear")
_VERSIONS = Table("venice-version", Version, on_rebuild="clear")
_DICTIONARIES = Table("venice-dictionary", bytes, large=True, on_rebuild="clear")


def version_number(topic: str) -> int:
    named = VeniceTopic.parse(topic)
    return named.version if named else 0


def is_version_topic(topic: str) -> bool:
    named = VeniceTopic.parse(topic)
    return named is not None and named.partitioned_like_its_store and not named.change_capture


def reopen_push(state: State, topic: str, offset: int) -> Version | None:
    """Let a rewind to `offset` read the push again. Returns the version, if there is push left."""
    version = state[_VERSIONS].get(text_key(topic))
    if version is None or version.start_of_push is None:
        return None
    if version.topic_switch is not None and offset <= version.topic_switch:
        version.topic_switch = None
        state[_VERSIONS].put(text_key(topic), version)
    if version.end_of_push is not None and offset > version.end_of_push:
        return None
    version.end_of_push = None
    version.last_stated = min(version.last_stated, offset - 1)
    state[_VERSIONS].put(text_key(topic), version)
    return version


class VersionTracker:
    """Keeps a lane's versions up to date during one batch, and decides when it resyncs."""

    def __init__(
        self, source: Source, state: State, watermarks: VeniceWatermarks, alarms: list[str]
    ) -> None:
        self._source = source
        self._watermarks = watermarks
        self._alarms = alarms
        self._progress = state[_PROGRESS]
        self._versions = state[_VERSIONS]
        self._dictionaries = state[_DICTIONARIES]

    @property
    def progress(self) -> LaneProgress | None:
        return self._progress.get(b"")

    def is_current(self, version: Version) -> bool:
        progress = self.progress
        return progress is not None and progress.topic == version.topic

    def enter(self, topic: str) -> Version:
        """Return the version of a record's topic, to be changed in place.

        A dump has no signals, so a topic that was not seen before is a swap, unless it is an
        earlier version of the store.
        """
        version = self._versions.get(text_key(topic))
        progress = self.progress
        if version is None:
            number = version_number(topic)
            if progress and self._source.store and number < version_number(progress.topic):
                version = Version(topic, (number, 0), skips_batch=True)
                self._alarms.append(
                    f'"{topic}" comes after "{progress.topic}", so its batch is skipped and its '
                    "writes may be out of order. Give a store's dumps in the order of its versions."
                )
            else:
                version = self.swap(topic, resync_because=None)
        self._versions.put(text_key(topic), version)
        return version

    def swap(self, topic: str, resync_because: str | None) -> Version:
        """Move the lane to another topic.

        It resyncs if given a reason, if the last push was not read to its end, or if the source's
        `on_swap` says so. By default a rollback resyncs too, since it undoes a push. A lane's first
        topic is simply read in full.
        """
        number = version_number(topic)
        progress = self.progress
        version = Version(topic, (number, 0))
        if progress is None:
            progress = LaneProgress(topic, version.generation)
        else:
            highest, rollbacks = progress.generation
            if number <= highest:
                version.generation = (highest, rollbacks + 1)
            on_swap = self._source.on_swap
            old = self._versions.get(text_key(progress.topic))
            old = old or Version(progress.topic, progress.generation, skips_batch=True)
            resync_because = resync_because or _unfinished_push(old)
            had_no_end = old.start_of_push is not None and old.end_of_push is None
            if had_no_end and not resync_because:
                progress.overdue = progress.stale_before
            undoes_push = on_swap == "auto" and number < highest and old.start_of_push is not None
            self._forget_all_but(progress.topic)
            progress.topic = topic
            progress.generation = version.generation
            version.follows_ended_push = old.end_of_push is not None
            # To skip a push that never ends would be to skip the writes after it.
            version.resyncs_at_push = on_swap == "auto" or had_no_end
            version.skips_batch = not version.resyncs_at_push
            self._watermarks.begin_version()
            if resync_because or undoes_push or on_swap == "resync":
                self._resync(progress, version, resync_because)
        self._progress.put(b"", progress)
        self._versions.put(text_key(topic), version)
        return version

    def read_push(self, version: Version) -> None:
        """Resync, if the lane has not yet, before a record of the push is processed."""
        if version.resyncs_at_push and (progress := self.progress) and self.is_current(version):
            stale_before = progress.stale_before
            skips = self._source.on_swap == "continue"
            self._resync(progress, version, "the last push had no EndOfPush" if skips else None)
            if version.last_stated >= 0:  # live keys may have been dropped as replays by now
                progress.stale_before = stale_before
            self._progress.put(b"", progress)

    def set_partition_count(self, version: Version, count: int) -> None:
        """Record the store's partition count, and clear the watermarks if it has changed.

        They are kept by RT partition, so under another count they mean nothing. Right after a swap,
        this is a full resync.
        """
        progress = self.progress
        if progress and self.is_current(version) and progress.upstream_partitions != count:
            continues = version.skips_batch or version.resyncs_at_push
            if progress.upstream_partitions and continues and not version.has_data:
                self._resync(progress, version, "the store's partition count changed")
            elif progress.upstream_partitions:
                self._watermarks.clear()
            progress.upstream_partitions = count
            self._progress.put(b"", progress)

    def switch_topic(self, version: Version, topic: str, offset: int) -> None:
        """Record the RT topic, and clear the watermarks if they have another one's offsets."""
        progress = self.progress
        if version.topic_switch is None and version.end_of_push is not None:
            version.topic_switch = offset
        if progress and self.is_current(version) and progress.rt_topic != topic:
            if progress.rt_topic:
                self._watermarks.clear()
            elif version.topic_switch == offset and self._watermarks.has_met_version():
                # The lane's first TopicSwitch shows that the writes before it were copied.
                version.awaits_switch = True
                self._watermarks.clear()
            progress.rt_topic = topic
            self._progress.put(b"", progress)

    def start_push(self, version: Version, start: StartOfPush, offset: int) -> None:
        version.chunked = start.chunked
        version.compression = start.compression
        if start.dictionary:
            self._dictionaries.put(text_key(version.topic), start.dictionary)
        if version.start_of_push is None and version.end_of_push is None:
            version.start_of_push = offset

    def end_push(self, version: Version, offset: int) -> None:
        if version.end_of_push is None:
            if version.trusted_footers or (version.start_of_push is None and version.has_data):
                self._watermarks.clear()  # the push's offsets were taken for the RT's
            elif self._source.payload == "lineage" and version.start_of_push is not None:
                self.read_push(version)  # an empty push, too, removes the keys that it lacks
            version.end_of_push = offset
            if (progress := self.progress) and progress.rt_topic:
                version.awaits_switch = is_version_topic(version.topic)

    def dictionary(self, version: Version) -> bytes | None:
        """Return the zstd dictionary that the version's StartOfPush brought, if any."""
        return self._dictionaries.get(text_key(version.topic))

    def take_stale_generation(self, has_partition: bool) -> Generation | None:
        """Return, once, the generation that every live key has after a resync.

        None until the whole push has been read, since a key that has not come yet may still come.
        Without an EndOfPush, a stated position shows that, or else the next swap.
        """
        progress = self.progress
        if progress is None or progress.stale_before is None:
            return None
        version = self._versions.get(text_key(progress.topic))
        generation, progress.overdue = progress.overdue, None
        if not has_partition or (version and _push_is_over(version, progress.stale_before)):
            generation, progress.stale_before = progress.stale_before, None
        if generation:
            self._progress.put(b"", progress)
        return generation

    def _resync(self, progress: LaneProgress, version: Version, because: str | None) -> None:
        self._watermarks.clear()
        version.skips_batch = version.resyncs_at_push = False
        progress.stale_before = version.generation
        if because and self._source.on_swap != "resync":
            self._alarms.append(f'"{version.topic}" is read in full, because {because}.')

    def _forget_all_but(self, topic: str) -> None:
        for key in [key for key, version in self._versions.scan() if version.topic != topic]:
            self._versions.delete(key)
            self._dictionaries.delete(key)


def _push_is_over(version: Version, stale_before: Generation) -> bool:
    if version.end_of_push is not None:
        return True
    expects_end = version.trusted_footers and version.follows_ended_push
    return version.last_stated >= 0 and not expects_end and version.generation == stale_before


def _unfinished_push(version: Version) -> str | None:
    """Give the reason for a resync, if a lane leaves this version before its push has ended."""
    if version.skips_batch or version.end_of_push is not None:
        return None
    if version.high_offset < 0:
        if version.resyncs_at_push:
            return None
    elif version.start_of_push is None or not is_version_topic(version.topic):
        return None  # a change-capture topic has no push, and a view's may have no end
    return f'the push of "{version.topic}" was not read to its end'
