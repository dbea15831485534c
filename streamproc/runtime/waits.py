"""Reports what a process is waiting for, in its log and its status, without filling the log."""

import logging
from time import monotonic
from weakref import WeakKeyDictionary

from streamproc.runtime.lane_status import LaneStatus

log = logging.getLogger(__name__)

_REMIND_SECONDS = 60

_active_waits: WeakKeyDictionary["Wait", str] = WeakKeyDictionary()


def process_waits() -> list[str]:
    """What this process waits for now. A lane's waits are in its status."""
    return sorted(set(_active_waits.values()))


class Wait:
    """Reports that a lane or another part of the process is waiting for something.

    Call `report` as often as you like, and `end` when the wait is over. A wait is logged when it
    begins, at `level`, and then once a minute at INFO. It also shows in the lane's `status` or,
    without one, among the waits of the process.
    """

    def __init__(
        self, who: str, level: int = logging.INFO, status: LaneStatus | None = None
    ) -> None:
        self._status = status
        self._who = who
        self._level = level
        self._what: str | None = None
        self._logged_at = 0.0

    def report(self, what: str, detail: str = "") -> None:
        """Say "WHO waits for WHAT" and the detail. Only a change of `what` makes a new wait."""
        if self._status:
            self._status.enter("waiting", what + detail)
        else:
            _active_waits[self] = f"{self._who} waits for {what}{detail}"
        if what != self._what:
            log.log(self._level, "%s waits for %s%s.", self._who, what, detail)
        elif monotonic() - self._logged_at >= _REMIND_SECONDS:
            log.info("%s still waits for %s%s.", self._who, what, detail)
        else:
            return
        self._what = what
        self._logged_at = monotonic()

    def end(self) -> None:
        """Say that the wait is over. If none was reported, this does nothing."""
        if self._what:
            log.info("%s no longer waits for %s.", self._who, self._what)
            if self._status:
                self._status.enter("running")
        self._what = None
        _active_waits.pop(self, None)
