"""Each slot's sightings by event time, from which `queries.graph.as_of` works out a past graph.

Reruns are kept too, because their times decide which schema SQL is bound with, and whose definition
counts. They gather in `IndexedClaim`, which a rerun writes anyway, and move here several at once.
"""

from collections.abc import Callable, Iterable, Iterator
from heapq import merge
from itertools import dropwhile, groupby, islice, takewhile
from operator import attrgetter

from msgspec import Struct, field
from msgspec.structs import replace

from streamproc.config.rules import JobRules
from streamproc.config.settings import Config
from streamproc.model.claims import Claim, Target
from streamproc.model.datasets import Ref
from streamproc.model.messages import Sighted
from streamproc.model.sightings import Sighting, decode_sightings
from streamproc.stages import scrub
from streamproc.stages.graph.claim_index import ClaimIndex
from streamproc.stages.graph.claim_reader import INDEXED_CLAIMS
from streamproc.stages.graph.sighted_names import SightedNames, uses_in
from streamproc.stages.graph.tables import EDGES
from streamproc.state.keys import number_key, slot_key
from streamproc.state.lost_rows import lost_rows
from streamproc.state.tables import State, Table
from streamproc.state.timers import TimerQueue

MAX_SIGHTINGS = 4_000
"""Of one slot. Beyond that its older reruns go, and then its oldest changes."""

_PER_ROW = 64
_SPARE_CLAIMS = 16
_LATEST = 2**62
_INVERTED = bytes(reversed(range(256)))

_order: Callable[[Sighting], tuple[int, bytes]] = attrgetter("at_us", "run_info.rank")
_is_retracted: Callable[[Sighting], bool] = attrgetter("retracted")


class SightedSlot(Struct, array_like=True):
    """What is known of a slot without reading its sightings."""

    claimant: bytes
    target: Target
    target_ref: Ref | None = None
    """The target as all its claims name it. None if they differ."""
    sightings: int = 0
    claims: int = 0
    whole_from_us: int = _LATEST
    """Its oldest sighting, or the time up to which it was last trimmed."""
    newest_us: int = 0
    ended_ms: int | None = None
    """If the slot has no current claim: when it last changed, by the graph lane's clock."""
    uses: list[bytes] = field(default_factory=list)
    """Its rows in `sighted_names`."""


class Past(Struct, frozen=True, array_like=True):
    """How far back sightings are whole, and the settings that a query must apply to them."""

    lost_until_ms: int | None = None
    jobs: JobRules = JobRules()
    expiry_ms: dict[str, int | None] = {}
    """`Config.expiry_ms`."""


SIGHTED_SLOTS = Table("sighted-slot", SightedSlot, large=True, on_rebuild="merge")
"""By `slot_key`."""

_SIGHTINGS = Table("sighting", list[Sighting], large=True, on_rebuild="merge")
"""By slot key and `_row_key` of the last: sightings, the newest first, as the rows are too."""

_CLAIMS = Table("sighted-claim", Claim, large=True, on_rebuild="merge")
"""By slot key and digest."""

_ENDED = TimerQueue("sighted-slot-ended", bytes, on_rebuild="merge")
"""The key of each slot that has no current claim, at its `ended_ms`."""

PAST = Table("past", Past, large=True, on_rebuild="keep")
"""One row. A rebuild keeps it, because it cannot tell whether it has read what was lost."""


def past_of(state: State, now_ms: int) -> Past:
    """For a query. While a repair's loss has not been made good, no time is known to be whole."""
    past = _stored_past(state, now_ms)
    return replace(past, lost_until_ms=now_ms) if lost_rows(state) else past


def _stored_past(state: State, now_ms: int) -> Past:
    """A graph that an earlier release made has no sightings until it is upgraded."""
    past = state[PAST].get(b"")
    if scrub.is_scrubbing(state) or (past is None and any(state.keys(EDGES))):
        return replace(past or Past(), lost_until_ms=now_ms)
    return past or Past()


def sighted_claim(state: State, slot: bytes, digest: bytes) -> Claim | None:
    return state[_CLAIMS].get(slot + digest)


def target_refs(state: State, slot: bytes) -> list[Ref]:
    return [claim.target for _, claim in state[_CLAIMS].scan(slot)]


def sightings_until(state: State, slot: bytes, until_us: int) -> Iterator[Sighting]:
    """A slot's sightings up to and including a time, the newest first."""
    start = slot + number_key(until_us).translate(_INVERTED)
    stored = (each for _, row in state[_SIGHTINGS].scan(slot, start=start) for each in row)
    indexed = state[INDEXED_CLAIMS].get(slot)
    gathered = _decoded(indexed.sightings if indexed else ())
    return dropwhile(lambda each: each.at_us > until_us, _applied(stored, gathered))


def first_replacement(state: State, slot: bytes, until_us: int) -> Sighting | None:
    """The slot's oldest sighting that replaced the target, if that is no later than a time."""
    rows = state[_SIGHTINGS].scan(slot, reverse=True)
    oldest_first = (each for _, row in rows for each in reversed(row))
    early = takewhile(lambda each: each.at_us <= until_us, oldest_first)
    return next((each for each in early if each.run_info.mode == "replaces"), None)


def _row_key(sighting: Sighting) -> bytes:
    return (number_key(sighting.at_us) + sighting.run_info.rank + b"\0").translate(_INVERTED)


def _decoded(encoded: Iterable[bytes]) -> list[Sighting]:
    return [each for part in encoded for each in decode_sightings(part)]


def _applied(stored: Iterable[Sighting], changes: list[Sighting]) -> Iterator[Sighting]:
    """`stored` is newest first, as the result is. `changes` are in their order of arrival."""
    newest_first = sorted(changes, key=_order, reverse=True)
    for _, same_run in groupby(merge(stored, newest_first, key=_order, reverse=True), _order):
        kept = None
        for each in same_run:
            if not each.retracted:
                kept = each
            elif kept and kept.digest == each.digest:
                kept = None
        if kept:
            yield kept


class SightingWriter:
    """Stores one batch's sightings, and deletes those that are past `limits.history`."""

    def __init__(self, state: State, claims: ClaimIndex, config: Config, now_ms: int) -> None:
        self._state = state
        self._claims = claims
        self._config = config
        self._now_ms = now_ms
        self._slots = state[SIGHTED_SLOTS]
        self._rows = state[_SIGHTINGS]
        self.names = SightedNames(state, claims.resolver)

    def note_settings(self, *, has_input: bool) -> None:
        """Call it before the batch makes an edge."""
        stored, config = self._state[PAST].get(b""), self._config
        lost_until_ms = _stored_past(self._state, self._now_ms).lost_until_ms
        past = Past(lost_until_ms, config.jobs, config.expiry_ms)
        if past != stored and (stored or has_input or past.lost_until_ms):
            self._state[PAST].put(b"", past)

    def add(self, message: Sighted) -> None:
        key = slot_key(message.claimant, message.target)
        self._claims.take_sightings(key).append(message.sightings)
        slot = self._slots.get(key)
        for claim in message.claims:
            slot = slot or SightedSlot(message.claimant, message.target, claim.target)
            if self._state[_CLAIMS].get(key + claim.digest) is None:
                self._state[_CLAIMS].put(key + claim.digest, claim)
                slot.claims += 1
                if claim.target != slot.target_ref:
                    slot.target_ref = None
                uses = uses_in(claim)
                for use in uses.keys() - slot.uses:
                    self.names.add(key, use, uses[use])
                slot.uses = sorted({*slot.uses, *uses})
                self._slots.put(key, slot)

    def flush(self) -> None:
        """Store the sightings that the batch brought, or took out of an `IndexedClaim`."""
        history_us = self._config.limits.history.ms * 1000
        for key, encoded in self._claims.sightings.items():
            if (slot := self._slots.get(key)) is None:
                continue
            changes = _decoded(encoded)
            for digest in {each.digest for each in changes}:
                if digest and self._state[_CLAIMS].get(key + digest) is None:
                    changes = [each for each in changes if each.digest != digest]
            if changes:
                self._insert(key, slot, changes)
            horizon_us = slot.newest_us - history_us
            # With some slack, since trimming reads all of the slot's rows.
            if (
                slot.whole_from_us < horizon_us - history_us // 10
                or slot.sightings > MAX_SIGHTINGS
                or slot.claims > slot.sightings + _SPARE_CLAIMS
            ):
                self._trim(key, slot, horizon_us)
            self._store(key, slot)
        self._claims.sightings.clear()

    def drop_unclaimed(self, key: bytes, slot: SightedSlot) -> None:
        """After a rebuild: delete what would be current, but was neither read nor restored."""
        indexed = self._state[INDEXED_CLAIMS].get(key)
        if indexed is None:
            if slot.ended_ms is None:
                self._delete(key, slot)
            return
        newest_first = sightings_until(self._state, key, _LATEST)
        newer = takewhile(lambda each: each.run_info.rank > indexed.run_info.rank, newest_first)
        if stale := [replace(each, retracted=True) for each in newer]:
            self._insert(key, slot, stale)
            self._slots.put(key, slot)

    def expire(self, limit: int) -> bool:
        """Delete the slots that have had no claim for `limits.history`. True if more may be due."""
        due = _ENDED.take(self._state, self._now_ms - self._config.limits.history.ms - 1, limit)
        for key in due:
            slot = self._slots.get(key)
            assert slot is not None and slot.ended_ms is not None, "a timer is removed with its end"
            if slot.target.is_note and self._has_lineage(slot.claimant):
                self._store(key, slot)  # it may be a marker, which withdraws some of that
            else:
                self._lose_until(slot.ended_ms)
                self._delete(key, slot)
        return len(due) == limit

    def _has_lineage(self, claimant: bytes) -> bool:
        return any(not each.target.is_note for _, each in self._slots.scan(claimant))

    def _store(self, key: bytes, slot: SightedSlot) -> None:
        is_claimed = self._state[INDEXED_CLAIMS].get(key) is not None
        if not (is_claimed or slot.sightings):
            self._delete(key, slot)
            return
        if slot.ended_ms is not None:
            _ENDED.remove(self._state, slot.ended_ms, key)
        slot.ended_ms = None if is_claimed else self._now_ms
        if slot.ended_ms is not None:
            _ENDED.add(self._state, slot.ended_ms, key, key)
        self._slots.put(key, slot)

    def _delete(self, key: bytes, slot: SightedSlot) -> None:
        self._keep_only(key, slot, lambda _: [])
        if slot.ended_ms is not None:
            _ENDED.remove(self._state, slot.ended_ms, key)
        self._slots.delete(key)

    def _insert(self, key: bytes, slot: SightedSlot, changes: list[Sighting]) -> None:
        """Rewrite the rows that the changes fall among. In order of time, there are none."""
        in_order = sorted(changes, key=_order)
        oldest, newest = in_order[0], in_order[-1]
        rows = []
        if oldest.at_us <= slot.newest_us and slot.sightings:
            older = self._rows.scan(key, start=key + _row_key(newest))
            rows = list(takewhile(lambda row: _order(row[1][0]) >= _order(oldest), older))
        if rows or any(map(_is_retracted, changes)):
            merged = list(_applied((each for _, row in rows for each in row), changes))
        else:
            merged = [*dict(zip(map(_order, in_order), in_order, strict=True)).values()][::-1]
        self._replace_rows(key, slot, rows, merged)
        slot.whole_from_us = min(slot.whole_from_us, oldest.at_us or _LATEST)
        slot.newest_us = max(slot.newest_us, newest.at_us)

    def _replace_rows(
        self,
        key: bytes,
        slot: SightedSlot,
        rows: list[tuple[bytes, list[Sighting]]],
        sightings: list[Sighting],
    ) -> None:
        for row_key, row in rows:
            self._rows.delete(row_key)
            slot.sightings -= len(row)
        for start in range(0, len(sightings), _PER_ROW):
            row = sightings[start : start + _PER_ROW]
            self._rows.insert(key + _row_key(row[-1]), row)
        slot.sightings += len(sightings)

    def _trim(self, key: bytes, slot: SightedSlot, horizon_us: int) -> None:
        def retained(sightings: list[Sighting]) -> list[Sighting]:
            cut_us = horizon_us
            if len(sightings) > MAX_SIGHTINGS:
                recent = MAX_SIGHTINGS // 2
                sightings = sightings[:recent] + _without_reruns(sightings[recent:])
                if len(sightings) > (most := MAX_SIGHTINGS * 3 // 4):
                    cut_us = max(cut_us, sightings[most].at_us)
            kept = [each for each in sightings if each.at_us > cut_us]
            old = sightings[len(kept) :]
            still_counting = _counting_after(old)
            if len(still_counting) < len(old) and old[0].at_us:
                self._lose_until((old[0].at_us - 1) // 1000)
            return kept + still_counting

        self._keep_only(key, slot, retained)
        slot.whole_from_us = max(slot.whole_from_us, horizon_us)

    def _keep_only(
        self, key: bytes, slot: SightedSlot, choose: Callable[[list[Sighting]], list[Sighting]]
    ) -> None:
        """Keep the chosen sightings, their claims, and the names of those."""
        rows = list(self._rows.scan(key))
        kept = choose([each for _, row in rows for each in row])
        self._replace_rows(key, slot, rows, kept)
        claim_keys = {key + each.digest for each in kept}
        uses: set[bytes] = set()
        for claim_key, claim in list(self._state[_CLAIMS].scan(key)):
            if claim_key in claim_keys:
                uses.update(uses_in(claim))
            else:
                self._state[_CLAIMS].delete(claim_key)
                slot.claims -= 1
        for use in set(slot.uses) - uses:
            self.names.remove(key, use)
        slot.uses = sorted(uses)

    def _lose_until(self, time_ms: int) -> None:
        past = self._state[PAST].get(b"") or Past()
        if time_ms > (past.lost_until_ms or 0):
            self._state[PAST].put(b"", replace(past, lost_until_ms=time_ms))


def _by_parent_run(sightings: list[Sighting]) -> list[list[Sighting]]:
    groups = groupby(sightings, lambda each: each.run_info.parent or each.run_info.rank)
    return [list(group) for _, group in groups]


def _without_reruns(sightings: list[Sighting]) -> list[Sighting]:
    """Of parent runs in a row that make the same claims, keep the first and the last."""
    kept: list[Sighting] = []
    for _, same in groupby(_by_parent_run(sightings), lambda group: set(map(_what, group))):
        last, *earlier = same
        kept += last + (earlier[-1] if earlier else [])
    return kept


def _counting_after(old: list[Sighting]) -> list[Sighting]:
    """Those that later times need: the last two parent runs' claims, and the first replacement."""
    needed: list[Sighting] = []
    for group in _by_parent_run(old)[:2]:
        needed += islice({_what(each): each for each in reversed(group)}.values(), _PER_ROW * 8)
    needed += [each for each in old if each.run_info.mode == "replaces"][-1:]
    return sorted({_order(each): each for each in needed}.values(), key=_order, reverse=True)


def _what(sighting: Sighting) -> tuple[bytes, str]:
    return sighting.digest, sighting.run_info.mode
