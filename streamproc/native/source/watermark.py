"""A copy of one watermark as machine integers, which knows only the ordinary verdicts."""

from typing import Final, final
from zlib import crc32

from mypy_extensions import i64

from .headers import ABSENT

NEW: Final = 0
REPLAY: Final = 1
AT_WATERMARK: Final = 2
"""It is a replay if it is the very record that set the watermark."""
UNUSUAL: Final = 3

_MAX_TIME_MS: Final = 100_000_000_000_000


@final
class Watermark:
    """The Python path fills it in, and takes back what has changed.

    `StoredWatermark` and `DropRun` describe the fields. A number that is unknown is `ABSENT`.
    """

    def __init__(self) -> None:
        self.floor: i64 = 0
        self.ceiling: i64 = 0
        """Only the offsets from `floor` up to this are judged."""
        self.high: i64 = 0
        self.index: i64 = 0
        self.previous: i64 = ABSENT
        self.usual_step: i64 = 0
        self.latest_time: i64 = ABSENT
        self.set_by: i64 = 0
        self.last_suspect: i64 = ABSENT
        """The highest watermark of any suspect run. A replay of that offset may clear the run."""
        self.replays: list[tuple[int, int, int, int, int]] = []
        """A `ReplayRun` for each record that it has dropped."""

        self.is_raised = False
        """If so, `key` and `value()` are of the record at `high`. If not, the next two are."""
        self.checksum: i64 = ABSENT
        self.key_digest = b""
        self.key = b""
        self._value_in = b""
        self._value_at: i64 = 0
        self._value_stop: i64 = 0

        self.harmless_drops: i64 = 0
        """A shorter run is forgotten when a new record ends it."""
        self.run_count: i64 = 0
        self.run_is_new = False
        self.run_first: i64 = 0
        self.run_last: i64 = 0
        self.run_read_from: i64 = 0
        self.run_first_upstream: i64 = 0
        self.run_last_upstream: i64 = 0
        self.run_key = b""
        self.run_value = b""

        self.forwarded_count: i64 = 0
        self.forwarded_before = b""
        self.forwarded_after = b""
        """For Venice: the encoded headers that name the upstream, around that of the offset."""

    def judge(self, offset: i64, index: i64, time: i64) -> i64:
        if offset < self.floor or offset >= self.ceiling:
            return UNUSUAL
        if offset > self.high or (offset == self.high and index > self.index):
            if offset - self.high > self.usual_step or self.run_count >= self.harmless_drops:
                return UNUSUAL
            return NEW
        if self.latest_time != ABSENT and _in_milliseconds(time) > self.latest_time:
            return UNUSUAL
        if offset == self.high:
            return AT_WATERMARK if index == self.index and offset > self.last_suspect else UNUSUAL
        if offset > self.previous or (self.run_count > 0 and offset <= self.run_last_upstream):
            return UNUSUAL
        return REPLAY

    def was_set_by(self, key: bytes, value: bytes) -> bool:
        if self.is_raised:
            return key == self.key and value == self.value()
        return crc32(value, crc32(key)) == self.checksum

    def value(self) -> bytes:
        return self._value_in[self._value_at : self._value_stop]

    def set_record(self, key: bytes, data: bytes, value_at: i64, value_stop: i64) -> None:
        """Say which record has raised it. Its value is copied out of `data` only if needed."""
        self.key, self._value_in = key, data
        self._value_at, self._value_stop = value_at, value_stop

    def raise_to(self, offset: i64, index: i64, time: i64, at: i64) -> None:
        """Take a new record, which is `at` that offset of the lane's own topic."""
        if offset > self.high:
            self.previous = self.high
        self.high, self.index, self.set_by = offset, index, at
        time = _in_milliseconds(time)
        if time > self.latest_time:
            self.latest_time = time
        self.is_raised = True
        self.run_count = 0

    def drop(self, offset: i64, at: i64, read_from: i64, key: bytes, value: bytes) -> None:
        """Count a replay. The one at the watermark ends the run of drops."""
        self.replays.append((at, at, self.high, self.index, self.set_by))
        if offset == self.high:
            self.run_count = 0
            return
        if self.run_count == 0:
            self.run_is_new, self.run_key, self.run_value = True, key, value
            self.run_first, self.run_read_from, self.run_first_upstream = at, read_from, offset
        elif read_from < self.run_read_from:
            self.run_read_from = read_from
        self.run_count += 1
        self.run_last, self.run_last_upstream = at, offset


def _in_milliseconds(time: i64) -> i64:
    while time >= _MAX_TIME_MS:
        time //= 1000
    return time
