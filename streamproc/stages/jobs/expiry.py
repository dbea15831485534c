"""Which slots have not been claimed again within their source's `expire_after`."""

from functools import lru_cache

from streamproc.state.keys import text_key
from streamproc.state.tables import State, Table
from streamproc.state.timers import TimerQueue

ExpiryTimer = tuple[str, int]
"""The id of a slot's source, and the time in milliseconds from which the slot's age is counted."""

_SOURCES = Table("expiring-source", str, on_rebuild="clear", partition_by="copy")
"""By `text_key(source id)`: each source that has had a timer, so that its queue can be found."""

_SLOTS_BY_TIME = TimerQueue("slot-by-time", bytes, on_rebuild="clear", partition_by="claimant")
"""One queue for each source: the key of each slot, at the time of its timer."""


@lru_cache(maxsize=1024)
def _timers_of(source: str) -> TimerQueue[bytes]:
    return _SLOTS_BY_TIME.scoped(source)


class Expiry:
    """Keeps a timer for each slot, and says which are due.

    Slots have timers even while expiry is off, so that turning it on reaches the old ones.
    """

    def __init__(self, windows_ms: dict[str, int | None], state: State, now_ms: int) -> None:
        """`windows_ms` is `Config.expiry_ms`."""
        self._state = state
        self._now_ms = now_ms
        self._windows_ms = windows_ms
        self._default_ms = windows_ms.get("")
        self.is_on = any(each is not None for each in windows_ms.values())

    def has_expired(self, source: str, time_ms: int) -> bool:
        window_ms = self._windows_ms.get(source, self._default_ms)
        return window_ms is not None and time_ms <= self._now_ms - window_ms

    def set_timer(
        self, slot_key: bytes, old: ExpiryTimer | None, new: ExpiryTimer | None
    ) -> ExpiryTimer | None:
        """Replace a slot's timer, and return the one that it then has.

        An earlier timer of the same source is left as it is, so that a rerun writes nothing here.
        When that fires, the slot turns out to be younger, and gets a new one.
        """
        if old:
            old_source, old_ms = old
            if new and new[0] == old_source and old_ms <= new[1]:
                return old
            _timers_of(old_source).remove(self._state, old_ms, slot_key)
        if new:
            source, time_ms = new
            _timers_of(source).add(self._state, time_ms, slot_key, slot_key)
            if not self._state[_SOURCES].get(text_key(source)):
                self._state[_SOURCES].put(text_key(source), source)
        return new

    def trim_heads(self) -> None:
        for _, source in self._state[_SOURCES].scan():
            _timers_of(source).trim_head(self._state)

    def take_due(self, limit: int) -> list[bytes]:
        """Remove the timers that are due, and return the keys of their slots."""
        due: list[bytes] = []
        for _, source in self._state[_SOURCES].scan():
            if (window_ms := self._windows_ms.get(source, self._default_ms)) is not None:
                until_ms = self._now_ms - window_ms
                due += _timers_of(source).take(self._state, until_ms, limit - len(due))
        return due
