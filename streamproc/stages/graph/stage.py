"""The graph stage: resolve names, merge claims into edges, and emit only what changed."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import groupby
from typing import Any

from streamproc.config.settings import Config
from streamproc.model.dataset_facts import Described
from streamproc.model.datasets import Dataset
from streamproc.model.edges import EdgeChange
from streamproc.model.messages import (
    Barrier,
    Claimed,
    GraphMessage,
    Linked,
    Observed,
    Retired,
    Scrubbed,
    Sighted,
    Touched,
    UsedAgain,
    Withdrawn,
)
from streamproc.naming.joins import Servers, find_joins
from streamproc.stages import scrub
from streamproc.stages.contract import Output
from streamproc.stages.graph import history, rebuild, reresolve
from streamproc.stages.graph.alert_tables import note_changed_schemas
from streamproc.stages.graph.binding import Binder, is_binding
from streamproc.stages.graph.claim_index import ClaimIndex
from streamproc.stages.graph.claim_reader import ClaimReader
from streamproc.stages.graph.corrections import Corrections
from streamproc.stages.graph.dataset_facts import FactHandler, handler_types
from streamproc.stages.graph.edges import EdgeWriter
from streamproc.stages.graph.input_uses import UsesHandler
from streamproc.stages.graph.observed_span import add_observed
from streamproc.stages.graph.raw_names import RawNames
from streamproc.stages.graph.resolver import Resolver, add_symlink
from streamproc.stages.graph.scrub import SCRUBBED_TABLES, GraphScrub, publishable
from streamproc.stages.graph.servers import note_servers
from streamproc.stages.graph.shares import Share, is_crowded
from streamproc.stages.graph.sighted_names import SightedNames
from streamproc.stages.graph.sightings import SightingWriter
from streamproc.stages.graph.sink_tables import mark_details
from streamproc.stages.graph.size import continue_count
from streamproc.stages.remembered_settings import RememberedSettings
from streamproc.state.keys import dataset_key
from streamproc.state.tables import State
from streamproc.state.timers import TimerQueue

# What one batch does at most, so that a commit stays small. The rest waits in the queues below.
MOVES_PER_BATCH = 2_000
BINDINGS_PER_BATCH = 500
WORK_PER_BATCH = 100_000  # in column links
_WORK_PER_TARGET = 10
_WORK_PER_EDGE = 10  # for each input that is read, and each edge that changes
_SHARES_AT_ONCE = 200
_DELETES_PER_BATCH = 1_000
_ENDED_SLOTS_PER_BATCH = 100

_MOVED_PATHS = TimerQueue("moved-path", tuple[Dataset, bytes], on_rebuild="clear")
"""By path: one with a new symlink, and the row from which its claims are still to be moved."""

_DIRTY = TimerQueue("dirty", Dataset, on_rebuild="clear")
"""By target: one whose claims have changed since its edges were computed."""

_DIRTY_SHARES = TimerQueue("dirty-share", tuple[Dataset, bytes], on_rebuild="clear")
"""By target and claimant: the same for one claimant on a crowded target."""

_Dirty = tuple[Dataset, set[bytes]]
"""A target, and the claimants whose claims on it have changed."""

_ANY_TIME = 2**62


class GraphStage:
    """Keeps the graph in step with the claims that the jobs lanes send, and emits edge changes.

    Edges are never patched by a message. A message marks its target dirty, and the edges into that
    target are then computed afresh from all its claims, or for a crowded target from the changed
    shares. So the order of messages from different jobs lanes cannot change the result.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        self._limits = config.limits
        self._corrections = Corrections(config.naming)
        self._with_joins = self._corrections
        self._joins_from: tuple[Servers, str] | None = None
        self._settings = RememberedSettings(config)
        self._alerts_on_schemas = bool(config.alerts.rules_for("column_removed"))

    def process(
        self, batch: Sequence[GraphMessage], state: State, now_ms: int
    ) -> Output[EdgeChange]:
        output: Output[EdgeChange] = Output()
        progress = scrub.progress_of(state, SCRUBBED_TABLES, has_input=bool(batch))
        is_old = progress.is_old
        servers = note_servers(state, batch, upgrading=progress == scrub.Progress(is_old=True))
        corrections = self._corrections_for(state, servers, now_ms)
        resolver = Resolver(state, corrections)
        claims = ClaimIndex(state, resolver, now_ms)
        names = RawNames(state, resolver, now_ms)
        sightings = SightingWriter(state, claims, self._config, now_ms)
        facts = [handler(state, names, self._limits, now_ms) for handler in handler_types()]

        # 1. Notice whether the naming rules differ from those that the state was resolved with.
        if reresolve.adopt(state, corrections):
            output.alarms.append("The [naming] rules have changed. Every claim is resolved again.")

        # 2. Store each message, in order. No edge changes yet.
        handlers: dict[type, Callable[[Any], None]] = {
            Claimed: claims.claim,
            Touched: claims.touch,
            Sighted: sightings.add,
            Withdrawn: claims.withdraw,
            Retired: claims.retire,
            Linked: partial(_add_symlink, state, claims, names, sightings.names),
            Observed: partial(add_observed, state, self._limits, now_ms),
            UsedAgain: next(each.add_reruns for each in facts if isinstance(each, UsesHandler)),
            Scrubbed: lambda _: scrub.start_pass(state),
            Barrier: partial(rebuild.count_barrier, state),
            **{handler.fact_type: handler.store for handler in facts},
        }
        for message in batch:
            handlers[type(message)](message)
        sightings.note_settings(has_input=bool(batch))
        sightings.flush()
        old_rows = None
        if scrub.is_scrubbing(state):
            old_rows = GraphScrub(state, resolver, names, lambda fact: handlers[type(fact)](fact))
            old_rows.move_symlinks()

        # 3. Move the claims that new rules or symlinks give other nodes. The rules go first,
        # because they rewrite the index by which a symlink finds its claims. Then bind SQL.
        rebuilding = rebuild.is_rebuilding(state)
        reresolve.continue_pass(
            state, claims, names, sightings, MOVES_PER_BATCH, rebuilding=rebuilding
        )
        if not reresolve.is_re_resolving(state):
            _move_claims(state, claims)
        if self._alerts_on_schemas:
            described = {resolver.node(m.dataset) for m in batch if isinstance(m, Described)}
            note_changed_schemas(state, names.changed | described, now_ms)
        Binder(state, claims).bind(names.changed, BINDINGS_PER_BATCH + len(batch))

        # 4. Compute the edges of dirty targets. This waits while claims are still moving, or an
        # edge would change twice, and during a rebuild, or it would go and then come back.
        moving = reresolve.is_re_resolving(state) or _MOVED_PATHS.is_due(state, _ANY_TIME)
        paused = moving or rebuilding
        dirty = deque(claims.dirty.items())
        if not paused:
            output.messages = _update_edges(state, dirty, claims, now_ms)
        for target, claimants in dirty:
            # With one fixed time, a target is queued only once however long the pause lasts.
            _queue(state, 0 if paused else now_ms, target, claimants)
        edges_left = is_binding(state) or (not rebuilding and _has_dirty(state))

        # In state of format 1 or 2, no name that has credentials is published or kept.
        if is_old or old_rows:
            output.messages = publishable(output.messages)
        if old_rows and not (paused or edges_left):
            old_rows.continue_pass()
            output.erased = old_rows.erased
        scrubbing = not rebuilding and scrub.is_scrubbing(state)

        # 5. Delete what has outlived its retention. The limit on facts grows with the batch, so
        # that deleting keeps up with any load.
        history_left = history.trim(state, now_ms - self._limits.history.ms, _DELETES_PER_BATCH)
        history_left |= sightings.expire(_ENDED_SLOTS_PER_BATCH + len(batch))
        facts_left = self._expire_facts(names, facts, _DELETES_PER_BATCH + len(batch))

        mark_details(state, names.changed | names.described)
        counting = continue_count(state)
        output.more = scrubbing or moving or edges_left or history_left or facts_left or counting
        return output

    def _corrections_for(self, state: State, servers: Servers, now_ms: int) -> Corrections:
        """The naming rules, with what the unnamed servers join after this batch."""
        configured = self._settings.apply(state, now_ms).hive.namespace
        known = (servers, configured)
        if known != self._joins_from:
            joins = find_joins(*known, self._corrections.aliased_namespace)
            self._with_joins, self._joins_from = Corrections(self._corrections.rules, joins), known
        return self._with_joins

    def _expire_facts(self, names: RawNames, facts: list[FactHandler[Any]], limit: int) -> bool:
        """True if more may be due."""
        # Names go last, since a fact that turns out to be younger keeps its name for longer.
        if any(handler.expire(limit) for handler in facts):
            return True
        forgotten, more = names.forget(self._limits, limit)
        for handler in facts:
            for name_key in forgotten:
                handler.forget(name_key)
        return more


def has_work_left(state: State) -> bool:
    """Whether some claims have still to reach their edges."""
    return _MOVED_PATHS.is_due(state, _ANY_TIME) or is_binding(state) or _has_dirty(state)


def _has_dirty(state: State) -> bool:
    return _DIRTY.is_due(state, _ANY_TIME) or _DIRTY_SHARES.is_due(state, _ANY_TIME)


def _queue(state: State, time_ms: int, target: Dataset, claimants: set[bytes]) -> None:
    key = dataset_key(target)
    if is_crowded(state, target):
        for claimant in claimants:
            _DIRTY_SHARES.add(state, time_ms, key + claimant, (target, claimant))
    else:
        _DIRTY.add(state, time_ms, key, target)


def _take_queued(state: State) -> list[_Dirty]:
    """The next of what earlier batches left."""
    taken: dict[Dataset, set[bytes]] = defaultdict(set)
    for target in _DIRTY.take(state, _ANY_TIME, 1):
        taken[target] = set()
    for target, claimant in _DIRTY_SHARES.take(state, _ANY_TIME, _SHARES_AT_ONCE):
        taken[target].add(claimant)
    return list(taken.items())


def _add_symlink(
    state: State, claims: ClaimIndex, names: RawNames, sighted: SightedNames, message: Linked
) -> None:
    for path in add_symlink(state, claims.resolver, message.symlink):
        # A claim that a pass has yet to index again will be resolved with the symlink.
        if claims.names_path(path):
            _MOVED_PATHS.add(state, 0, dataset_key(path), (path, b""))
        names.resolve_again_at(path)
        sighted.resolve_again_at(path)


def _move_claims(state: State, claims: ClaimIndex) -> None:
    """Resolve again the claims that name a path with a new symlink, as many as fit in a batch."""
    budget = MOVES_PER_BATCH
    while budget > 0:
        taken = _MOVED_PATHS.take(state, _ANY_TIME, 1)
        if not taken:
            break
        path, start = taken[0]
        moved, next_start = claims.resolve_again_at(path, start, budget)
        budget -= max(moved, 1)
        if next_start is not None:
            _MOVED_PATHS.add(state, 0, dataset_key(path), (path, next_start))


def _update_edges(
    state: State, dirty: deque[_Dirty], claims: ClaimReader, now_ms: int
) -> list[EdgeChange]:
    """Compute the edges of as many targets as fit in a batch. The rest stay in `dirty`.

    Targets that earlier batches left come first, so that none waits for ever.
    """
    writer = EdgeWriter(state, now_ms)
    changes: list[EdgeChange] = []
    work = 0
    taken = None
    while work < WORK_PER_BATCH:
        if taken != []:  # nothing is queued meanwhile
            taken = _take_queued(state)
        if not taken and not dirty:
            break
        for target, claimants in taken or [dirty.popleft()]:
            if is_crowded(state, target):
                shares = shares_in(claims, target, claimants)
                shares |= {each: [] for each in claimants - shares.keys()}
                changed = writer.update(target, shares)
            else:
                shares = shares_in(claims, target)
                changed = writer.replace(target, shares)
            inputs = [each for share in shares.values() for _, each in share]
            work += _WORK_PER_TARGET + _WORK_PER_EDGE * (len(shares) + len(inputs) + len(changed))
            work += sum(len(each.links) for each in inputs)
            changes += changed
    return changes


def shares_in(
    claims: ClaimReader, target: Dataset, claimants: Iterable[bytes] = (b"",)
) -> dict[bytes, Share]:
    """The shares that these claimants have in a target. By default, those of all."""
    inputs: dict[bytes, Share] = defaultdict(list)
    for claimant in claimants:
        for indexed, claim in claims.live(target, claimant):
            inputs[indexed.claimant] += [(claim.job, each) for each in claims.inputs(claim)]
    return {
        claimant: [each for each, _ in groupby(sorted(own))]
        for claimant, own in inputs.items()
        if own
    }
