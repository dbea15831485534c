"""The claims on one node at a past time, by running the stages' own code on its sightings."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice, takewhile

from cachetools import LRUCache
from msgspec.structs import replace

from streamproc.model.datasets import Dataset
from streamproc.model.messages import Claimed
from streamproc.model.sightings import Sighting
from streamproc.stages.graph.binding import Binder
from streamproc.stages.graph.claim_index import ClaimIndex
from streamproc.stages.graph.raw_names import KNOWN
from streamproc.stages.graph.resolver import RESOLVER_TABLES, Resolver, stored_corrections
from streamproc.stages.graph.retirements import add_retirement, last_retirement
from streamproc.stages.graph.schemas import SCHEMA_TABLES, schema_row_until
from streamproc.stages.graph.sighted_names import slots_naming
from streamproc.stages.graph.sightings import (
    SIGHTED_SLOTS,
    Past,
    SightedSlot,
    first_replacement,
    sighted_claim,
    sightings_until,
)
from streamproc.stages.jobs.expiry import Expiry
from streamproc.stages.jobs.markers import MARKERS
from streamproc.stages.jobs.parent_runs import CandidateClaim, recent_writes
from streamproc.stages.jobs.sightings import is_job
from streamproc.stages.jobs.slots import Slots, replaces_whole
from streamproc.state.keys import number_key, slot_key
from streamproc.state.memory import memory_state
from streamproc.state.store import KeyValueStore
from streamproc.state.tables import State, table_of

_SHARED = {table.name for table in (*RESOLVER_TABLES, *SCHEMA_TABLES, KNOWN)}
_JOBS_CACHED = 16


class _NamesAndSchemas:
    """The graph lane with no claims: only today's names, and the schemas up to a time."""

    def __init__(self, store: KeyValueStore, until_us: int) -> None:
        self._store = store
        self._until_us = until_us

    def get(self, key: bytes) -> bytes | None:
        value = self._store.get(key) if table_of(key) in _SHARED else None
        return value and schema_row_until(key, value, self._until_us)

    def scan(
        self, start: bytes, stop: bytes, reverse: bool = False
    ) -> Iterator[tuple[bytes, bytes]]:
        return self._store.scan(start, stop, reverse) if table_of(start) in _SHARED else iter(())


class Replay:
    """Replays slots up to one time. Its cost for a node depends only on that node's writers."""

    def __init__(self, store: KeyValueStore, past: Past, until_us: int) -> None:
        self._store = store
        self._past = past
        self._until_us = until_us
        self._now_ms = until_us // 1000
        self._corrections = stored_corrections(State(store))
        self._whole_jobs: LRUCache[bytes, dict[bytes, Claimed]] = LRUCache(_JOBS_CACHED)

    def state_of(self, node: Dataset) -> State:
        """The graph lane's claim tables as they would be, with only the claims on this node."""
        state = State(_NamesAndSchemas(self._store, self._until_us))
        claims = ClaimIndex(state, Resolver(state, self._corrections), self._now_ms)
        for key in set(slots_naming(State(self._store), node, "t")):
            message = self.claimed(key)
            if message and claims.resolver.node(message.claim.target) == node:
                claims.claim(message)
                if retired := last_retirement(State(self._store), message.claimant, self._until_us):
                    add_retirement(state, retired)
        Binder(state, claims).bind(set(), budget=0)
        return state

    def claimed(self, key: bytes) -> Claimed | None:
        """What the jobs stage would last have sent for a slot."""
        rows = State(self._store)[SIGHTED_SLOTS]
        slot = rows.get(key)
        assert slot is not None, "a slot's names are deleted with it"
        claimant = slot.claimant
        if replaces_whole(self._past.jobs, claimant):
            if claimant not in self._whole_jobs:
                own = (row for row in rows.scan(claimant) if row[1].claimant == claimant)
                self._whole_jobs[claimant] = self._replayed(own)
            return self._whole_jobs[claimant].get(key)
        keys = (slot_key(claimant, target) for target in MARKERS.values())
        markers = ((each, row) for each in keys if (row := rows.get(each)))
        return self._replayed(chain([(key, slot)], markers)).get(key)

    def _replayed(self, sighted: Iterable[tuple[bytes, SightedSlot]]) -> dict[bytes, Claimed]:
        state, memory = State(self._store), memory_state()
        slots = Slots(memory, Expiry(self._past.expiry_ms, memory, self._now_ms), self._now_ms)
        for key, slot in sighted:
            for each in self._candidates(state, key):
                if claim := sighted_claim(state, key, each.digest):
                    slots.add_final(slot.claimant, slot.target, [each.run_info], claim)
        messages = slots.flush(self._past.jobs)
        return {slot_key(m.claimant, m.target): m for m in messages if isinstance(m, Claimed)}

    def _candidates(self, state: State, key: bytes) -> list[CandidateClaim]:
        """The few of a slot's runs that decide its claim."""
        sightings = sightings_until(state, key, self._until_us)
        if not is_job(key):  # an upsert's rank has nothing to do with its time
            ranked = sorted(sightings, key=lambda s: (s.run_info.rank, s.digest), reverse=True)
            sightings = takewhile(lambda each: each.digest, islice(ranked, 1))
        candidates = recent_writes(map(self._candidate, sightings))
        replaces = any(each.run_info.mode == "replaces" for each in candidates)
        if replaces and (first := first_replacement(state, key, self._until_us)):
            candidates.append(self._candidate(first))
        elif replaces:  # it has not yet left the `IndexedClaim`
            gathered = map(self._candidate, sightings_until(state, key, self._until_us))
            candidates += [each for each in gathered if each.run_info.mode == "replaces"][-1:]
        return candidates

    def _candidate(self, sighting: Sighting) -> CandidateClaim:
        run = sighting.run_info
        if (run.time_us or 0) > self._until_us:  # a streaming run, which was then at work
            since = number_key(sighting.at_us)
            rank = since + run.rank[len(since) :]
            run = replace(run, rank=rank, time_us=self._until_us, ongoing=True)
        return CandidateClaim(run, sighting.digest)
