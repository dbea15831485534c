"""The graph stage: join names, unite claims into edges, and emit only what changed."""

from collections import deque
from collections.abc import Sequence

from streamproc.config.settings import Config
from streamproc.model.datasets import Dataset
from streamproc.model.edges import EdgeChange
from streamproc.model.messages import (
    Barrier,
    Claimed,
    ColumnsSeen,
    GraphMessage,
    Linked,
    Read,
    Touched,
    Withdrawn,
    Wrote,
)
from streamproc.stages.contract import Output
from streamproc.stages.graph import history, rebuild, reresolve
from streamproc.stages.graph.claim_index import ClaimIndex
from streamproc.stages.graph.corrections import Corrections
from streamproc.stages.graph.edges import EdgeWriter
from streamproc.stages.graph.observed_span import widen_observed_span
from streamproc.stages.graph.partition_writes import forget_writes, note_write
from streamproc.stages.graph.resolver import Resolver
from streamproc.stages.graph.usage import Usage
from streamproc.state.keys import dataset_key
from streamproc.state.tables import State
from streamproc.state.timers import TimerQueue

# What one batch does at most, so that a commit stays small. The rest waits in the agendas.
MOVES_PER_BATCH = 2_000
WORK_PER_BATCH = 100_000  # in links
_TARGET_WORK = 10
_FEED_WORK = 10
_TRIMMED_PER_BATCH = 1_000

_MOVED_PATHS = TimerQueue(
    "moved-path", tuple[Dataset, bytes], on_rebuild="clear"
)  # with the user to go on from
_DIRTY = TimerQueue("dirty", Dataset, on_rebuild="clear")
_ANY_TIME = 2**62


class GraphStage:
    def __init__(self, config: Config) -> None:
        self._history_ms = config.limits.history.ms
        self._limits = config.limits
        self._writes_ms = config.limits.writes.ms
        self._corrections = Corrections(config.naming)

    def process(
        self, batch: Sequence[GraphMessage], state: State, now_ms: int
    ) -> Output[EdgeChange]:
        output: Output[EdgeChange] = Output()
        if reresolve.adopt(state, self._corrections.rules):
            output.alarms.append("The [naming] rules have changed. Every claim is resolved again.")
        resolver = Resolver(state, self._corrections)
        placement = ClaimIndex(state, resolver, now_ms)
        usage = Usage(state, resolver, now_ms)
        widen_observed_span(state, batch, now_ms)
        for message in batch:
            match message:
                case Touched():
                    placement.touch(message)
                case Claimed():
                    placement.claim(message)
                case Read():
                    usage.read(message)
                case Wrote():
                    note_write(state, usage, message, now_ms, self._writes_ms)
                case ColumnsSeen():
                    usage.name(message)
                case Withdrawn():
                    placement.withdraw(message)
                case Barrier():
                    rebuild.count_barrier(state, message)
                case Linked(symlink) if path := resolver.learn(symlink):
                    _MOVED_PATHS.add(state, 0, dataset_key(path), (path, b""))
                    usage.move(path)

        reresolve.re_resolve(state, resolver, placement, MOVES_PER_BATCH)
        if not reresolve.is_re_resolving(state):
            _move_claims(state, placement)
        dirty = deque(placement.dirty)
        # While claims are still moving, a target's edges would change twice.
        moving = reresolve.is_re_resolving(state) or _MOVED_PATHS.is_due(state, _ANY_TIME)
        held = rebuild.is_held(state)
        if not (moving or held):
            output.messages = _drain(state, dirty, placement, now_ms)
        for target in dirty:
            _DIRTY.add(state, 0 if moving or held else now_ms, dataset_key(target), target)

        output.more = (
            history.trim(state, now_ms - self._history_ms, _TRIMMED_PER_BATCH)
            | forget_writes(state, now_ms - self._writes_ms, _TRIMMED_PER_BATCH + len(batch))
            | usage.forget(self._limits, _TRIMMED_PER_BATCH + len(batch))
            or moving
            or (not held and _DIRTY.is_due(state, _ANY_TIME))
        )
        return output


def has_work_left(state: State) -> bool:
    """Whether some claims have still to reach their edges."""
    return _MOVED_PATHS.is_due(state, _ANY_TIME) or _DIRTY.is_due(state, _ANY_TIME)


def _move_claims(state: State, placement: ClaimIndex) -> None:
    budget = MOVES_PER_BATCH
    while budget > 0 and (taken := _MOVED_PATHS.take(state, _ANY_TIME, 1)):
        path, start = taken[0]
        moved, resume = placement.resolve_again_at(path, start, budget)
        budget -= max(moved, 1)
        if resume is not None:
            _MOVED_PATHS.add(state, 0, dataset_key(path), (path, resume))


def _drain(
    state: State, dirty: deque[Dataset], placement: ClaimIndex, now_ms: int
) -> list[EdgeChange]:
    """Rebuild targets, those left by earlier batches first. The rest stay in `dirty`."""
    writer = EdgeWriter(state, now_ms)
    changes: list[EdgeChange] = []
    work = 0
    while work < WORK_PER_BATCH:
        if left_over := _DIRTY.take(state, _ANY_TIME, 1):
            target = left_over[0]
        elif dirty:
            target = dirty.popleft()
        else:
            break
        said = [
            (claim.job, feed)
            for claim in placement.live_claims(target)
            for feed in placement.inputs(claim)
        ]
        changed = writer.replace(target, said)
        work += _TARGET_WORK + _FEED_WORK * len(changed)
        work += sum(_FEED_WORK + len(feed.links) for _, feed in said)
        changes += changed
    return changes
