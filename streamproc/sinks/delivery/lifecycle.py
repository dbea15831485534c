"""The states of a sink, and what moves it between them. Nothing here does I/O.

Three things vary independently, and each is stored in the sink's `SinkProgress` row:

- Its `Mode`, which an operator's commands change as `TRANSITIONS` says.
- Its error state, which depends only on how the loop's last step ended: see `error_state_after`.
- Whether its `DeletionLimit` is counting or braked.

`phase_of` combines them with the backlog into the one `SinkPhase` that a user sees.
"""

from enum import Enum, StrEnum
from typing import Literal

from streamproc.sinks.delivery.deletion_limit import DeletionLimit
from streamproc.sinks.delivery.state import SinkState
from streamproc.sinks.delivery.target import is_settled
from streamproc.sinks.errors import Denied, Forbidden, SinkError
from streamproc.stages.graph.sink_tables import ErrorState, SinkProgress

SinkCommand = Literal["confirm", "repair", "withdraw", "resume"]
ModeEvent = Literal["repair", "withdraw", "resume", "orphans searched"]


class Mode(Enum):
    """What a sink is working towards. A value is the stored pair `withdrawn`, `seek_orphans`.

    An orphan is an item that the catalog lists as this deployment's, and that no target has.
    """

    ACTIVE = (False, False)
    """It keeps the catalog equal to the graph."""
    REPAIRING = (False, True)
    """As ACTIVE, and it will search for orphans once its queue is empty."""
    WITHDRAWING = (True, True)
    """It removes its items, and will then search for orphans and retire the catalog."""
    WITHDRAWN = (True, False)
    """It removes what that search found, and sends nothing new."""


TRANSITIONS: dict[ModeEvent, dict[Mode, Mode]] = {
    "repair": {Mode.ACTIVE: Mode.REPAIRING, Mode.WITHDRAWN: Mode.WITHDRAWING},
    "withdraw": dict.fromkeys(Mode, Mode.WITHDRAWING),
    "resume": dict.fromkeys(Mode, Mode.ACTIVE),
    "orphans searched": {Mode.REPAIRING: Mode.ACTIVE, Mode.WITHDRAWING: Mode.WITHDRAWN},
}
"""The next mode, by event and current mode. A mode that is not listed stays as it is."""


class SinkPhase(StrEnum):
    """The state that `status` shows. Where several apply, the first of them is shown."""

    NOT_CONFIGURED = "not configured"
    NOT_STARTED = "not started"
    PAUSED = "paused"
    RETRYING = "retrying"
    WAITING_FOR_GRAPH = "waiting for the graph"
    DELIVERING = "delivering"
    BRAKED = "braked"
    WITHDRAWN = "withdrawn"
    UP_TO_DATE = "up to date"


def mode_of(progress: SinkProgress) -> Mode:
    return Mode((progress.withdrawn, progress.seek_orphans))


def transition(progress: SinkProgress, event: ModeEvent) -> None:
    mode = mode_of(progress)
    progress.withdrawn, progress.seek_orphans = TRANSITIONS[event].get(mode, mode).value


def apply_command(sink: SinkState, command: SinkCommand, now_ms: int) -> None:
    """Store an operator's command. Each starts a sweep, through which the loop carries it out."""
    match command:
        case "confirm":
            DeletionLimit(sink).confirm()
            sink.progress.left_behind.clear()
        case "repair":
            transition(sink.progress, command)
            sink.progress.repaired_ms = now_ms
            sink.start_full_sweep(verify=True)
        case "withdraw" | "resume":
            transition(sink.progress, command)
            DeletionLimit(sink).forget_orphans()
            sink.start_full_sweep()


def error_state_after(error: SinkError | None) -> ErrorState | None:
    """A sink is paused by an error that needs an operator, and retrying after any other."""
    if error is None:
        return None
    return "paused" if isinstance(error, Denied | Forbidden) else "retrying"


def record_step(progress: SinkProgress, error: SinkError | None, now_ms: int) -> None:
    """Store how a step of the loop ended."""
    progress.error_state = error_state_after(error)
    if error is not None:
        progress.error = str(error)
        progress.error_ms = now_ms


def phase_of(sink: SinkState, backlog: int) -> SinkPhase:
    progress = sink.progress
    if progress.cursor is None:
        return SinkPhase.NOT_STARTED
    if progress.error_state:
        return SinkPhase(progress.error_state)
    if backlog or progress.sweep or progress.seek_orphans or DeletionLimit(sink).is_counting:
        return SinkPhase.DELIVERING if is_settled(sink.lane) else SinkPhase.WAITING_FOR_GRAPH
    if progress.braked:
        return SinkPhase.BRAKED
    return SinkPhase.WITHDRAWN if progress.withdrawn else SinkPhase.UP_TO_DATE
