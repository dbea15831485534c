"""Ranges of input that an operator has ruled out, such as an hour of bad lineage."""

from contextlib import suppress
from typing import Protocol

from msgspec import Struct

from streamproc.model.records import NO_LINEAGE, PROCESSED, BadRecord, Incoming
from streamproc.stages.ingest.outcomes import Reason
from streamproc.stages.ingest.payloads import Payloads
from streamproc.state.tables import State, Table

SKIPPED = "skipped by an operator"


class Take(Protocol):
    def __call__(self, record: Incoming) -> str: ...


class Skip(Struct, frozen=True, order=True, array_like=True):
    topic: str
    start: int
    stop: int


SKIPS = Table("skip", list[Skip], large=True, on_rebuild="keep")


def stored_skips(state: State) -> list[Skip]:
    return state[SKIPS].get(b"") or []


def add_skip(state: State, skip: Skip) -> None:
    state[SKIPS].put(b"", sorted({*stored_skips(state), skip}))


def skipping(take: Take, state: State, payloads: Payloads) -> Take:
    """A skipped record says nothing. It still raises its watermark, so its replays are dropped."""
    if not (skips := stored_skips(state)):
        return take
    output = payloads.output

    def take_unless_skipped(record: Incoming) -> str:
        if not any(s.topic == record.topic and s.start <= record.offset < s.stop for s in skips):
            return take(record)
        messages, forwarded, outcome = len(output.messages), len(output.forwarded), PROCESSED
        with suppress(BadRecord):
            outcome = take(record)
        if outcome != PROCESSED:
            return outcome
        del output.messages[messages:], output.forwarded[forwarded:]
        output.notes[SKIPPED] += 1
        payloads.why = Reason(SKIPPED)
        return NO_LINEAGE

    return take_unless_skipped
