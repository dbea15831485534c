"""The status of each source: its records by outcome, its alarms, and when it was last seen."""

from collections import Counter
from collections.abc import Iterable
from shlex import quote

from msgspec import Struct, field

from streamproc.config.settings import Config
from streamproc.model.lanes import is_ingest, source_id_of
from streamproc.naming.stored_names import shows_credentials
from streamproc.queries.base import Query
from streamproc.queries.status.truncated import Truncated, truncate
from streamproc.stages.ingest.batch_log import NOTE_COUNTS, OUTCOME_COUNTS
from streamproc.stages.ingest.chunks import unfinished
from streamproc.stages.ingest.last_seen import PRODUCERS, SOURCE, LastSeen, across_lanes
from streamproc.stages.ingest.stored_watermark import StoredWatermark
from streamproc.stages.ingest.watermarks import WATERMARKS
from streamproc.state.store import KeyValueStore
from streamproc.state.tables import State


class SourceStatus(Struct):
    """The status of one ingest lane or, after `join_sources`, of a whole source."""

    name: str
    outcomes: dict[str, int] = field(default_factory=dict)
    notes: dict[str, int] = field(default_factory=dict)
    """The counters beside the outcomes, such as that of unfiltered records."""
    unfinished_chunks: int = 0
    """How many records still wait for chunks."""
    alarms: Truncated[StoredWatermark] = field(default_factory=Truncated)
    """The watermarks whose upstream seems to have restarted its offsets."""
    dropped_in_doubt: int = 0
    """How many records those have dropped that may not have been replays."""
    last_seen: LastSeen | None = None
    """When any record of the source was last read."""
    producers: list[LastSeen] = field(default_factory=list)
    """One for each producer and lane, so a producer may occur more than once."""

    def recover_command(self, rewind: str) -> str | None:
        """Complete a rewind so that it brings back the records that were dropped in doubt."""
        command = f"{rewind} --source {quote(self.name)} --recover --yes"
        return command if self.dropped_in_doubt else None


class SourcesQuery(Query[SourceStatus], frozen=True):
    """The status of each ingest lane, for a process's own metrics."""

    local_only = True

    def wants(self, lane: str) -> bool:
        return is_ingest(lane)

    def answer(self, lane: str, store: KeyValueStore, config: Config) -> SourceStatus:
        return ingest_lane_status(lane, store)


def ingest_lane_status(lane: str, store: KeyValueStore) -> SourceStatus:
    state = State(store)
    watermarks = (watermark for _, watermark in state[WATERMARKS].scan())
    alarms = [watermark for watermark in watermarks if watermark.has_alarm]
    return SourceStatus(
        name=source_id_of(lane),
        outcomes={key.decode(): count for key, count in state[OUTCOME_COUNTS].scan()},
        notes={key.decode(): count for key, count in state[NOTE_COUNTS].scan()},
        unfinished_chunks=sum(1 for _ in unfinished(state)),
        alarms=truncate(each.for_queries() for each in alarms),
        dropped_in_doubt=sum(each.dropped_in_doubt for each in alarms),
        last_seen=next((row for _, row in state[SOURCE].scan()), None),
        producers=[row for _, row in state[PRODUCERS].scan() if not shows_credentials(row)],
    )


def join_sources(lanes: Iterable[SourceStatus]) -> list[SourceStatus]:
    """Add up the statuses of ingest lanes into one for each source."""
    sources: dict[str, SourceStatus] = {}
    for lane in lanes:
        source = sources.setdefault(lane.name, SourceStatus(lane.name))
        source.outcomes = dict(Counter(source.outcomes) + Counter(lane.outcomes))
        source.notes = dict(Counter(source.notes) + Counter(lane.notes))
        source.unfinished_chunks += lane.unfinished_chunks
        source.alarms.extend(lane.alarms)
        source.dropped_in_doubt += lane.dropped_in_doubt
        merged = across_lanes(row for row in (source.last_seen, lane.last_seen) if row)
        source.last_seen = merged[0] if merged else None
        source.producers += lane.producers
    return list(sources.values())
