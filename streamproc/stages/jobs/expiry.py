"""Which slots have not been claimed again within their source's `expire_after`."""

from functools import lru_cache

from streamproc.config.settings import Config
from streamproc.state.keys import text_key
from streamproc.state.tables import State, Table
from streamproc.state.timers import TimerQueue

Place = tuple[str, int]
"""Where a slot waits to be looked at: its source, and a time that is no later than its own."""

_SOURCES = Table("expiring-source", str, on_rebuild="clear", partition_by="copy")
_SLOTS_BY_TIME = TimerQueue("slot-by-time", bytes, on_rebuild="clear", partition_by="claimant")


@lru_cache(maxsize=1024)
def _timers_of(source: str) -> TimerQueue[bytes]:
    return _SLOTS_BY_TIME.scoped(source)


class Expiry:
    """Slots wait even while expiry is off, so that turning it on reaches the old ones."""

    def __init__(self, config: Config, state: State, now_ms: int) -> None:
        self._state = state
        self._now_ms = now_ms
        self._default = config.expire_after
        # A records source claims only its own route, and does so once.
        self._windows = {
            source.id: None if source.records_topic else source.expire_after or self._default
            for source in config.sources
        }

    def has_expired(self, source: str, time_ms: int) -> bool:
        window = self._windows.get(source, self._default)
        return window is not None and time_ms <= self._now_ms - window.ms

    def move(self, slot_key: bytes, old: Place | None, new: Place | None) -> Place | None:
        """Gives the slot's place. It keeps an earlier one, so that a rerun costs nothing here."""
        if old and new and old[0] == new[0] and old[1] <= new[1]:
            return old
        if old:
            _timers_of(old[0]).remove(self._state, old[1], slot_key)
        if new:
            _timers_of(new[0]).add(self._state, new[1], slot_key, slot_key)
            if not self._state[_SOURCES].get(text_key(new[0])):
                self._state[_SOURCES].put(text_key(new[0]), new[0])
        return new

    def take_due(self, limit: int) -> list[bytes]:
        """The keys of slots that may have expired. They no longer have a place."""
        due: list[bytes] = []
        for _, source in self._state[_SOURCES].scan():
            if window := self._windows.get(source, self._default):
                until = self._now_ms - window.ms
                due += _timers_of(source).take(self._state, until, limit - len(due))
        return due
