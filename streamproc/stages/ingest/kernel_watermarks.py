"""Copies watermarks to the kernel, and its changes back."""

from msgspec import Struct

from streamproc.envelopes.headers import Upstream
from streamproc.model.records import Origin
from streamproc.native import kernel
from streamproc.stages.ingest.drop_runs import MIN_SUSPECT_RUN, DropRun, checksum_of
from streamproc.stages.ingest.stored_watermark import LAST_INDEX, StoredWatermark

_ABSENT = -1
_MAX_OFFSET = 2**62


class WatermarkCopy(Struct):
    """A stored watermark, and the copy that stands for it while the kernel runs."""

    stored: StoredWatermark
    copy: kernel.Watermark

    @classmethod
    def of(cls, stored: StoredWatermark, at: Origin, floor: int = 0) -> "WatermarkCopy | None":
        """Copy it for the records from `at` on, or return None if it is in an unusual state."""
        high, index = stored.high
        set_by, drops, run = stored.set_by, stored.drops, stored.drops.ongoing
        if not 0 <= index < LAST_INDEX or not 0 <= high < _MAX_OFFSET or drops.chunks_summed:
            return None
        if (set_by.topic, set_by.partition) != (at.topic, at.partition):
            return None
        if run and (run.unseen or run.topic != at.topic or run.last >= at.offset or not run.count):
            return None
        if run and run.last_upstream_offset < run.first_upstream_offset:
            return None

        copy = kernel.Watermark()
        # Formats 1 and 2 have no first offset. Far below theirs, a record may show it to be wrong.
        copy.floor = max(floor, stored.first if stored.first >= 0 else high // 2)
        above = [span.first for span in stored.other_spans if span.first >= stored.first]
        copy.ceiling = min(stored.ceiling, _MAX_OFFSET, *above)
        copy.high, copy.index, copy.set_by = high, index, set_by.offset
        copy.previous, copy.usual_step = stored.previous, stored.usual_step
        copy.latest_time = _ABSENT if stored.latest_time_ms is None else stored.latest_time_ms
        copy.checksum = _ABSENT if stored.checksum is None else stored.checksum
        copy.last_suspect = max((each.watermark for each in drops.suspect), default=_ABSENT)
        copy.harmless_drops = MIN_SUSPECT_RUN
        if run:
            copy.run_count, copy.run_read_from = run.count, run.read_from
            copy.run_last, copy.run_last_upstream = run.last, run.last_upstream_offset
        return cls(stored, copy)

    def store(self) -> None:
        stored, copy = self.stored, self.copy
        topic = stored.set_by.topic
        stored.replays += len(copy.replays)
        if copy.is_raised:
            stored.high, stored.previous = (copy.high, copy.index), copy.previous
            stored.set_by = Origin(topic, stored.set_by.partition, copy.set_by)
            stored.latest_time_ms = None if copy.latest_time == _ABSENT else copy.latest_time
            stored.checksum = checksum_of(copy.key, copy.value())
        if not copy.run_count:
            stored.drops.ongoing = None
            return
        if copy.run_is_new:
            begun = stored.drops.ongoing = DropRun(topic, copy.run_first, 0, 0, 0, copy.high)
            begun.first_upstream_offset = copy.run_first_upstream
            begun.first_checksum = checksum_of(copy.run_key, copy.run_value)
        if run := stored.drops.ongoing:
            run.count, run.read_from = copy.run_count, copy.run_read_from
            run.last, run.last_upstream_offset = copy.run_last, copy.run_last_upstream


Copies = dict[Upstream, WatermarkCopy]
