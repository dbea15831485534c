"""Evidence from lineage events: a run that wrote the partition has completed."""

from bisect import bisect_left

from msgspec import Struct, field

from streamproc.config.settings import Config
from streamproc.goals.definitions import Goal
from streamproc.goals.evidence.clearings import ClearingIndex, describe_clearing
from streamproc.goals.evidence.state_reader import EvidenceError, StateReader
from streamproc.goals.partitions import GoalNode, GoalPartitions
from streamproc.goals.periods import FAR_FUTURE, HOUR, TimeWindow
from streamproc.goals.readiness import Observation
from streamproc.model.partitions import DYNAMIC, NOMINAL, PartitionValues, canonical, window_text
from streamproc.model.times import format_time
from streamproc.queries.graph.base import GraphQuery
from streamproc.queries.graph.lookup import NotFound, find_node
from streamproc.queries.graph.view import GraphView, KnownView
from streamproc.stages.graph.claim_reader import ClaimReader
from streamproc.stages.graph.partition_clearings import ClearingRun, clearings_of
from streamproc.stages.graph.partition_writes import WriteTimes, partition_keys_of, writes_between

_LAST_TEXT = chr(0x10FFFF)

_Write = tuple[tuple[str, ...], WriteTimes]
"""The values of a partition's keys, and when it was written."""

_ScheduledWrite = tuple[int, int, WriteTimes]
"""The start and end of a run's schedule window, and when that run wrote."""


class CompletedWrites(Struct):
    """What is known of the writes to one dataset, and of the runs that cancel writes."""

    not_found: NotFound | None = None
    partitions: list[_Write] = field(default_factory=list)
    """The writes of the requested partitions."""
    scheduled: list[_Write] = field(default_factory=list)
    """Writes that name no partition, by the start and end of their schedule window."""
    dynamic: list[tuple[PartitionValues, int]] = field(default_factory=list)
    """Writes that do not say all of their partitions: the values that they give, and when."""
    latest: WriteTimes | None = None
    """The latest write of any kind."""
    partitioned_by: list[str] = field(default_factory=list)
    """Each set of partition keys that it has been written by, such as "dt,hour"."""
    clearings: list[tuple[PartitionValues, ClearingRun]] = field(default_factory=list)


class CompletedWritesQuery(GraphQuery[CompletedWrites], frozen=True):
    """The completed writes of some partitions of a dataset."""

    follows_scope = False

    view_type = KnownView

    dataset: str
    namespace: str | None
    keys: list[str]
    partitions: frozenset[tuple[str, ...]]
    """Each has one value for each of `keys`."""
    scheduled_between: tuple[str, str] | None

    def read(self, graph: GraphView, config: Config) -> CompletedWrites:
        found = find_node(graph, self.dataset, self.namespace, by_suffix=False)
        if isinstance(found, NotFound):
            return CompletedWrites(not_found=found)
        state = graph.state()
        dataset = found.dataset
        all_key_sets = set(partition_keys_of(state, dataset))
        key_sets = {keys for keys in all_key_sets if NOMINAL not in keys}
        dynamic_key_sets = {keys for keys in key_sets if DYNAMIC in keys}
        writes = CompletedWrites(
            partitioned_by=sorted(key_sets - dynamic_key_sets),
            clearings=list(clearings_of(state, dataset)),
        )
        for keys in (each.split(",") for each in dynamic_key_sets):
            writes.dynamic += (
                (tuple(zip(keys, values, strict=True)), times.ended_us)
                for values, times in writes_between(state, dataset, keys, ("",), (_LAST_TEXT,))
            )
        unnamed = []
        for claim in ClaimReader(state).writes_and_drops(dataset):
            run_info = claim.run_info
            if run_info.ongoing:
                continue
            time_us = run_info.time_us or claim.first_seen_ms * 1000
            times = WriteTimes(time_us, run_info.started_us or time_us)
            if claim.dropped:  # state of the first two formats has drops only as claims
                drop = ClearingRun(*times, "removal")
                writes.clearings += [(canonical(p), drop) for p in run_info.partitions or [()]]
            else:
                writes.latest = max(times, writes.latest or times)
                if not (run_info.partitions or claim.is_note or run_info.time_us is None):
                    unnamed.append(time_us)
        # It has partitions, so those writes went into some, unless their schedule says which.
        if unnamed and writes.partitioned_by and key_sets == all_key_sets:
            writes.dynamic.append(((), max(unnamed)))
        if self.keys and self.partitions:
            low, high = min(self.partitions), max(self.partitions)
            writes.partitions = [
                (values, times)
                for values, times in writes_between(state, dataset, self.keys, low, high)
                if values in self.partitions
            ]
        if self.scheduled_between:
            start, end = self.scheduled_between
            rows = writes_between(state, dataset, [NOMINAL, f"{NOMINAL}-end"], (start,), (end,))
            writes.scheduled = list(rows)
        return writes


class WriteEvidence:
    """`{ written = true }`: a completed run wrote the partition, or ran for its time window."""

    def __init__(self, state: StateReader) -> None:
        self._state = state

    async def observe(self, partitions: GoalPartitions, nodes: list[GoalNode]) -> list[Observation]:
        exact = [_partition_of(partitions, node) for node in nodes]
        # A job that knows only the wall clock writes both of a repeated hour into one partition.
        by_wall_clock = [
            _partition_of(partitions, partitions.without_utc_offset(node))
            if _has_utc_offset(partition)
            else partition
            for node, partition in zip(nodes, exact, strict=True)
        ]
        keys = [key for key, _ in by_wall_clock[0]]
        writes = await self._fetch(partitions, nodes, keys, [*exact, *by_wall_clock])
        index = _WriteIndex(partitions.goal, keys, writes)
        missing = Observation(_describe_missing(partitions.goal, keys, writes))
        observed = (each or missing for each in map(index.observe, nodes, exact, by_wall_clock))
        return list(map(index.with_dynamic_writes, observed, by_wall_clock))

    async def _fetch(
        self,
        partitions: GoalPartitions,
        nodes: list[GoalNode],
        keys: list[str],
        wanted: list[PartitionValues],
    ) -> CompletedWrites:
        goal = partitions.goal
        windows = [node.window for node in nodes if node.window]
        scheduled_between = None
        if windows and not partitions.choices:  # a schedule window says nothing of a region, say
            scheduled_between = (window_text(min(windows).start), window_text(max(windows).end))
        query = CompletedWritesQuery(
            goal.dataset or "",
            goal.namespace,
            keys,
            frozenset(map(_without_keys, wanted)),
            scheduled_between,
        )
        writes = await self._state.ask_graph(query)
        if writes.not_found and writes.not_found.kind == "ambiguous":
            raise EvidenceError(
                f"{goal.name}: {writes.not_found.message}; give the goal a namespace"
            )
        return writes


class _WriteIndex:
    """Finds the latest write that counts for a witness."""

    def __init__(self, goal: Goal, keys: list[str], writes: CompletedWrites) -> None:
        self._dataset = goal.dataset or ""
        self._clearings = ClearingIndex(keys, writes.clearings)
        self._latest = writes.latest
        self._dynamic = {
            tuple(pair for pair in given if pair[0] in keys): time_us
            for given, time_us in sorted(writes.dynamic, key=lambda write: write[1])
        }
        self._dynamic_keys = {frozenset(key for key, _ in given) for given in self._dynamic}
        # Sorted by time, so that the latest write of a partition is the one that stays.
        self._by_partition = dict(sorted(writes.partitions, key=lambda write: write[1]))
        self._scheduled: list[_ScheduledWrite] = sorted(
            (int(start), int(end or FAR_FUTURE), time) for (start, end), time in writes.scheduled
        )

    def observe(
        self, node: GoalNode, exact: PartitionValues, by_wall_clock: PartitionValues
    ) -> Observation | None:
        """None if it has never been written."""
        found: list[tuple[WriteTimes, PartitionValues, TimeWindow | None]] = []
        if own := (self._by_partition.get(_without_keys(exact)) if exact else self._latest):
            found.append((own, exact, None))
        if window := node.window:
            found += ((times, by_wall_clock, window) for times in self._scheduled_for(window))
            # A partition that two equal hours share must have been written after both.
            shared = self._by_partition.get(_without_keys(by_wall_clock))
            if shared and shared.ended_us >= window.end * 1_000_000:
                found.append((shared, by_wall_clock, None))
        if not found:
            return None
        times, partition, scheduled_for = max(found, key=lambda write: write[0])
        if clearings := self._clearings.after(times.ended_us, partition, scheduled_for):
            return Observation(
                describe_clearing(self._dataset, max(clearings)),
                times.ended_us,
                started_us=min(times),
                cleared_us=min(each.started_us for each in clearings),
            )
        return Observation(None, times.ended_us, started_us=min(times))

    def with_dynamic_writes(self, observed: Observation, partition: PartitionValues) -> Observation:
        """Add the latest write that may have been of this partition, if none since surely was."""
        given = (tuple(p for p in partition if p[0] in keys) for keys in self._dynamic_keys)
        time_us = max((self._dynamic.get(each, 0) for each in given), default=0)
        if time_us <= (observed.written_us or 0):
            return observed
        missing = observed.missing and (
            f"{observed.missing}; it is unknown which partitions the write at "
            f"{format_time(time_us // 1000)} filled, so use a path as evidence"
        )
        return observed._replace(missing=missing, maybe_written_us=time_us)

    def _scheduled_for(self, window: TimeWindow) -> list[WriteTimes]:
        """A run counts for the window in which its schedule window begins, if that is as long."""
        length = window.end - window.start
        # On the day that clocks go back, a schedule window of 24 hours is still the whole day.
        shortest = length - HOUR if length > 2 * HOUR else length
        first = bisect_left(self._scheduled, (window.start,))
        last = bisect_left(self._scheduled, (window.end,))
        return [time for start, end, time in self._scheduled[first:last] if end - start >= shortest]


def _describe_missing(goal: Goal, keys: list[str], writes: CompletedWrites) -> str:
    """What to say of a witness with no write, with the likely mistake if there is one."""
    if writes.not_found:
        return f"no run has named the dataset {goal.dataset}"
    missing = f"no completed write of {goal.dataset}"
    wanted = ",".join(keys)
    if keys and writes.partitioned_by and wanted not in writes.partitioned_by:
        actual = " or ".join(writes.partitioned_by)
        return f"{missing}, which is written by {actual} and not by {wanted}"
    if keys and writes.latest and not (writes.partitioned_by or writes.scheduled):
        return f"{missing} that names its partition"
    return missing


def _partition_of(partitions: GoalPartitions, node: GoalNode) -> PartitionValues:
    """The dataset's own partition keys and values for a witness."""
    templates = partitions.goal.partition
    if not templates:
        return canonical(node.witness)
    return canonical((key, partitions.fill(text, node)) for key, text in templates.items())


def _without_keys(partition: PartitionValues) -> tuple[str, ...]:
    return tuple(value for _, value in partition)


def _has_utc_offset(partition: PartitionValues) -> bool:
    return any(value[-5:-4] in ("+", "-") for _, value in partition)
