"""Ranges of input that an operator has ruled out, such as an hour of bad lineage."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec import Struct

from streamproc.model.messages import Admitted, JobsMessage, Replaced, Skipped
from streamproc.model.records import NO_LINEAGE, BadRecord, Incoming
from streamproc.stages.contract import Output
from streamproc.stages.ingest.envelope import Envelope
from streamproc.stages.ingest.outcomes import PROCESSED_OUTCOME, Outcome, Reason
from streamproc.state.tables import State, Table

SKIPPED = "skipped by an operator"
_SKIPPED_OUTCOME = Outcome(NO_LINEAGE, Reason(SKIPPED))


class Skip(Struct, frozen=True, order=True, array_like=True):
    """The offsets from `start` up to but not including `stop`, in the lane's partition."""

    topic: str
    start: int
    stop: int

    def covers(self, record: Incoming) -> bool:
        return self.topic == record.topic and self.start <= record.offset < self.stop


SKIPS = Table("skip", list[Skip], large=True, on_rebuild="keep")


def stored_skips(state: State) -> list[Skip]:
    return state[SKIPS].get(b"") or []


def add_skip(state: State, skip: Skip) -> None:
    state[SKIPS].put(b"", sorted({*stored_skips(state), skip}))


class SkippingEnvelope:
    """Wraps an envelope, so that skipped records give no reports, forwards or dead letters.

    The envelope must still read them. They raise watermarks, so that their replays are dropped
    too, and they may be control messages or chunks that later records need. Only the outcome shows
    which kind a record was, so the output of one that was processed is taken back afterwards.
    Its reports go on as `Skipped`, so that a rebuild does not take them for lost.
    """

    def __init__(
        self,
        envelope: Envelope,
        skips: Sequence[Skip],
        output: Output[JobsMessage],
        *,
        forwards: bool,
    ) -> None:
        self._envelope = envelope
        self._skips = skips
        self._forwards = forwards
        self._output = output

    def take(self, record: Incoming) -> Outcome:
        if not any(skip.covers(record) for skip in self._skips):
            return self._envelope.take(record)
        output = self._output
        messages_before = len(output.messages)
        forwarded_before = len(output.forwarded)
        with suppress(BadRecord):
            outcome = self._envelope.take(record)
            # An event with no lineage of its own may still fail or complete its run.
            added = output.messages[messages_before:]
            tells_of_run = not self._forwards and any(isinstance(m, Admitted) for m in added)
            if outcome is not PROCESSED_OUTCOME and not tells_of_run:
                return outcome
        # A forwarding source's only messages are its own edges, which are no record's lineage.
        if not self._forwards:
            output.messages[messages_before:] = [
                Skipped(message.claimant, message)
                for message in output.messages[messages_before:]
                if isinstance(message, Admitted | Replaced)
            ]
        del output.forwarded[forwarded_before:]
        output.notes[SKIPPED] += 1
        return _SKIPPED_OUTCOME

    def finish(self) -> bool:
        return self._envelope.finish()
