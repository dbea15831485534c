"""Feeds a seeded stream to a lane, which requires the same result of both paths."""

from streamproc.stages.ingest.restarts import Restart, add_restart
from streamproc.stages.ingest.stage import IngestStage
from streamproc.stages.ingest.venice.signals import Signal
from streamproc.stages.ingest.watermarks import (
    WATERMARKS,
    forget_watermark,
    restart_watermark,
    set_watermark,
)
from tests.support.driver import HOUR_MS, NOW_MS, Lane


def run_both_paths(stream):
    config, rng, now_ms = stream.config, stream.rng, NOW_MS
    lane = Lane(IngestStage(config, config.sources[0]))
    for given in stream.inputs():
        now_ms += rng.choice([0, 0, 0, 0, 0, 13]) * HOUR_MS
        state = lane.state
        if isinstance(given, Signal):
            lane.stage.signal(given, state, now_ms)
        elif stream.is_odd():
            add_restart(state, Restart(given[0].topic, rng.choice(given).offset, None))
        elif stream.is_odd():
            _make_watermarks_of_format_2(state)
        elif stream.is_odd():
            _reset_watermarks(state, rng)
        lane.store.commit(state.changes())
        if not isinstance(given, Signal):
            lane.process(given, now_ms)


def _reset_watermarks(state, rng):
    for _, each in list(state[WATERMARKS].scan()):
        match rng.randrange(3):
            case 0:
                forget_watermark(state, each.upstream)
            case 1:
                restart_watermark(state, each, each.set_by)
            case 2:
                set_watermark(state, each.upstream, max(each.high[0] - 20, 0), each.set_by)


def _make_watermarks_of_format_2(state):
    rows = state[WATERMARKS]
    for key, each in list(rows.scan()):
        fields = [getattr(each, name) for name in each.__struct_fields__]
        rows.put(key, type(each)(*fields[: each.__struct_fields__.index("first")]))
