"""One round of a sink: plan some targets, note what may be sent, send it, and note how it went.

A crash between the two notes leaves items marked as unsure. They are then written or removed
again, whatever the graph has come to say of them meanwhile.
"""

from collections import Counter
from itertools import islice
from typing import Any

from msgspec import Struct, field, json
from msgspec.structs import replace

from streamproc.model.datasets import Dataset
from streamproc.model.digests import digest_of
from streamproc.model.records import SINK_HEADER, DeadLetter, Record
from streamproc.model.times import wall_clock_ms
from streamproc.sinks.catalog import Catalog
from streamproc.sinks.delivery.plan import Plan, Step, plan_target
from streamproc.sinks.delivery.sender import Sending
from streamproc.sinks.delivery.state import SinkState
from streamproc.sinks.delivery.tables import Refusal, Todo
from streamproc.sinks.delivery.target import LINKS_AT_ONCE, TargetState, target_state_of
from streamproc.sinks.errors import Faulted, Forbidden, Refused, SinkError
from streamproc.state.tables import State
from streamproc.state.writer import LaneWriter

REFUSED_BY_CATALOG = "refused by a catalog"

_TARGETS = 100
_STRIKES = 3
"""Rounds in which a target must fail alone, while the catalog is up, to be a dead letter."""
_FAULT_RETRY_MS = 300_000


class Memory(Struct):
    """What a round leaves to the next. Losing it only costs some tries."""

    after: bytes = b""
    strikes: Counter[Dataset] = field(default_factory=Counter)


class _Case(Struct):
    todo: Todo
    standing: TargetState
    plan: Plan
    held: bool = False
    known_refused: list[bytes] = field(default_factory=list)
    errors: list[tuple[Step | None, SinkError]] = field(default_factory=list)
    done: bool = False


class Round:
    def __init__(
        self, name: str, catalog: Catalog[Any], graph_writer: LaneWriter, memory: Memory
    ) -> None:
        self._name = name
        self._catalog = catalog
        self._ledger = graph_writer
        self._memory = memory
        self._sending = Sending(catalog)
        self._cases: list[_Case] = []
        self._withdrawn = False
        self.letters: list[DeadLetter] = []

    async def run(self, view: State) -> None:
        """Raises if it got nowhere."""
        self._take(SinkState(view, self._name))
        for case in self._cases:
            await self._plan(case)
        steps = [step for case in self._cases for step in case.plan.steps]
        failure: SinkError | None = None
        if steps:
            time_ms = await self._ledger.commit(self._note_intent)
            try:
                writes = [replace(step.write, time_ms=time_ms) for step in steps]
                await self._sending.send(writes, self._suspects())
            except SinkError as error:
                failure = error
        for case in self._cases:
            self._judge(case)
        await self._ledger.commit(self._note_outcome, self.letters)
        if not any(case.done for case in self._cases):
            failure = failure or next(error for case in self._cases for _, error in case.errors)
        if failure:
            raise failure

    def _take(self, book: SinkState) -> None:
        weight = 0
        self._withdrawn = book.progress.withdrawn
        for todo in islice(book.pending(self._memory.after), _TARGETS):
            standing = target_state_of(book, todo.target, self._catalog.wants_columns)
            self._cases.append(_Case(todo, standing, Plan(todo.target)))
            self._memory.after = book.key(todo.target)
            if (weight := weight + standing.weight) > LINKS_AT_ONCE:
                break

    async def _plan(self, case: _Case) -> None:
        todo, refusal = case.todo, case.standing.refusal
        try:
            plan = await plan_target(self._catalog, case.standing)
            if todo.verify and not self._catalog.can_read:
                plan.steps += plan.unchanged
            for step in plan.unchanged if todo.verify and self._catalog.can_read else ():
                drift = await self._catalog.compare(step.write)
                plan.steps += [step] if drift.missing or drift.extra else []
        except (Refused, Faulted) as error:
            await self._catalog.probe()
            case.errors.append((None, error))
            return
        case.plan, case.held = plan, plan.removed_edges > todo.cleared and not self._withdrawn
        skipped = refusal.digests if refusal and not todo.retry else ()
        case.known_refused = [step.digest for step in plan.steps if step.digest in skipped]
        plan.steps = [] if case.held else [s for s in plan.steps if s.digest not in skipped]

    def _suspects(self) -> set[str]:
        return {
            step.write.key
            for case in self._cases
            if case.standing.refusal or self._memory.strikes[case.todo.target]
            for step in case.plan.steps
        }

    def _note_intent(self, state: State) -> int:
        book = SinkState(state, self._name)
        for case in self._cases:
            if steps := case.plan.steps:
                book.note_sent(case.todo.target, {step.write.key: step.during for step in steps})
        book.progress.clock_ms = max(book.progress.clock_ms + 1, wall_clock_ms())
        book.save()
        return book.progress.clock_ms

    def _judge(self, case: _Case) -> None:
        sending, target, strikes = self._sending, case.todo.target, self._memory.strikes
        unsent = [step for step in case.plan.steps if step.write.key not in sending.stored]
        if any(step.write.key not in sending.failed for step in unsent):
            return
        case.errors += [(step, sending.failed[step.write.key]) for step in unsent]
        kinds = set() if case.standing.refusal else {type(error) for _, error in case.errors}
        if Forbidden in kinds and not sending.stored:
            return  # it may be that we have no rights at all
        if Faulted in kinds:
            strikes[target] += 1
            if strikes[target] < _STRIKES:
                return
        del strikes[target]
        case.done = True
        known = case.standing.refusal.digests if case.standing.refusal else ()
        for step, error in case.errors:
            if _digest(step) not in known:
                self.letters.append(self._letter(target, step, error))

    def _note_outcome(self, state: State) -> None:
        book, now_ms = SinkState(state, self._name), wall_clock_ms()
        for case in self._cases:
            stored = [step for step in case.plan.steps if step.write.key in self._sending.stored]
            changes = {step.write.key: step.after for step in stored}
            if changes := dict.fromkeys(case.standing.lost) | changes:
                book.note_sent(case.todo.target, changes)
            if case.done:
                self._close(book, case, now_ms)
        if self._sending.stored:
            book.progress.writes += len(self._sending.stored)
            book.progress.delivered_ms = now_ms
        if self.letters:
            book.progress.error, book.progress.error_ms = self.letters[-1].message, now_ms
        book.save()

    def _close(self, book: SinkState, case: _Case, now_ms: int) -> None:
        todo, recheck_ms = case.todo, self._catalog.settings.recheck.ms
        book.finish(todo)
        book.hold(todo, case.plan.removed_edges if case.held else 0, now_ms)
        if case.errors:
            digests = (*case.known_refused, *(_digest(step) for step, _ in case.errors))
            book.note_refusal(
                todo.target, Refusal(todo.target, str(case.errors[0][1]), now_ms, digests)
            )
        elif not case.known_refused:
            book.note_refusal(todo.target, None)
        if any(not isinstance(error, Refused) for _, error in case.errors):
            book.revisit(todo.target, now_ms + min(recheck_ms, _FAULT_RETRY_MS))
        elif not case.known_refused:
            book.revisit(todo.target, now_ms + recheck_ms if case.plan.provisional else None)

    def _letter(self, target: Dataset, step: Step | None, error: SinkError) -> DeadLetter:
        key, body = (step.write.key, step.write.body) if step else (str(target), None)
        headers = ((SINK_HEADER, self._name.encode()),)
        record = Record(f"sink.{self._name}", 0, 0, None, key.encode(), json.encode(body), headers)
        return DeadLetter(record, REFUSED_BY_CATALOG, f"the lineage of {target}: {error}")


def _digest(step: Step | None) -> bytes:
    """With no step, it was a look-up that failed."""
    return step.digest if step else digest_of(None)
