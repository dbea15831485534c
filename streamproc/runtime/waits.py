"""Saying what is waited for, without filling the log."""

import logging
from time import monotonic
from weakref import WeakKeyDictionary

from streamproc.runtime.lane_status import LaneStatus

log = logging.getLogger(__name__)

_REMIND_SECONDS = 60

_going_on: WeakKeyDictionary["Wait", str] = WeakKeyDictionary()


def waits_of_no_lane() -> list[str]:
    """What this process waits for now. A lane's waits are in its status."""
    return sorted(set(_going_on.values()))


class Wait:
    """Logs a wait when it begins, and then now and again. Only the first line can be a warning."""

    def __init__(
        self, who: str, level: int = logging.INFO, status: LaneStatus | None = None
    ) -> None:
        self._status = status
        self._who = who
        self._level = level
        self._what: str | None = None
        self._logged_at = 0.0

    def report(self, what: str, detail: str = "") -> None:
        """A change in the detail does not make it a new wait."""
        if self._status:
            self._status.enter("waiting", what + detail)
        else:
            _going_on[self] = f"{self._who} waits for {what}{detail}"
        if what != self._what:
            log.log(self._level, "%s waits for %s%s.", self._who, what, detail)
        elif monotonic() - self._logged_at >= _REMIND_SECONDS:
            log.info("%s still waits for %s%s.", self._who, what, detail)
        else:
            return
        self._what, self._logged_at = what, monotonic()

    def end(self) -> None:
        if self._what:
            log.info("%s no longer waits for %s.", self._who, self._what)
            if self._status:
                self._status.enter("running")
        self._what = None
        _going_on.pop(self, None)
