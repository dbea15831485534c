"""The kernel and the Python path give the same outputs, dead letters and state, batch by batch."""

import pytest

from streamproc.config.settings import Config, Source
from streamproc.envelopes.headers import Position, Upstream, position_headers
from streamproc.model.records import Record
from streamproc.stages.ingest import kernel_reading, kernel_watermarks
from streamproc.stages.ingest.chunks import unfinished
from streamproc.stages.ingest.restarts import Restart, add_restart
from streamproc.stages.ingest.stage import IngestStage
from tests.native.differential import run_both_paths
from tests.native.streams import PlainStream, VeniceStream
from tests.support.both_paths import TAKEN, as_fetched
from tests.support.driver import Lane
from tests.support.view_log import ViewLog

STREAMS = pytest.mark.parametrize("stream", [PlainStream, VeniceStream])


@STREAMS
@pytest.mark.parametrize("first_seed", range(0, 120, 30))
def test_they_agree_on_seeded_topics(stream, first_seed):
    TAKEN.clear()
    for seed in range(first_seed, first_seed + 30):
        print("seed", seed)
        run_both_paths(stream(seed))
    assert TAKEN["forwarded"] > TAKEN["given"] / 10, "the kernel was hardly used"


@STREAMS
def test_the_comparison_catches_a_kernel_that_forgets_a_change(stream, monkeypatch):
    monkeypatch.setattr(kernel_watermarks, "checksum_of", lambda *_: 0)
    with pytest.raises(AssertionError, match="the kernel"):
        for seed in range(10):
            run_both_paths(stream(seed))


@pytest.mark.parametrize("envelope", ["plain", "venice"])
def test_ordinary_records_and_chunks_and_replays_do_not_reach_the_python_path(
    envelope, monkeypatch
):
    log = ViewLog(envelope)
    lane = Lane(IngestStage(log.config, log.config.sources[0]))
    log.write(range(5))
    lane.process(log.take_unread())
    log.write([5, 6, 7, 6, 7, 7])
    log.write([8, 9], chunked=True)
    log.write([10, 3, 11])
    left = []
    monkeypatch.setattr(kernel_reading.KernelReading, "_log", lambda _, at, __: left.append(at))
    output = lane.stage.process(as_fetched(log.take_unread()), lane.state, 0)
    assert [each.value for each in output.all_forwarded()] == [
        b'"old %d"' % n for n in range(5, 12)
    ]
    assert left == ([0] if envelope == "venice" else [])  # the first record opens the topic


def test_they_agree_on_values_that_need_cutting_again():
    source = Source(topic="view", payload="records", records_topic="out")
    messages = [(b"small", ()), (b"x" * 850_000, ()), (b"small", ())]
    chunk = [("sp-chunk-id", b"c"), ("sp-chunk-count", b"2")]
    messages += [(b"y" * 600_000, [*chunk, ("sp-chunk-index", b"%d" % n)]) for n in range(2)]
    records = [
        Record("view", 0, at, 1, b"k", value, [*headers, *position])
        for at, (value, headers) in enumerate([(b"", ()), (b"", ()), *messages])
        for position in [
            [("sp-upstream-partition", b"0"), ("sp-upstream-offset", b"%d" % min(at, 5))]
        ]
    ]
    output = Lane(IngestStage(Config(sources=(source,)), source)).process(records)
    assert [len(each.value) for each in output.forwarded] == [0, 0, 5, 850_000, 5, 1_200_000]


@pytest.mark.parametrize(("waiting_id", "waiting_index"), [(b"a", 0), (b"a", 1), (b"b", 0)])
def test_they_agree_on_a_chunk_that_has_outlived_its_watermark(waiting_id, waiting_index):
    def at(offset):
        return position_headers(Position(Upstream("", "0", "0", 0), offset))

    def chunk(name, index):
        numbers = [("sp-chunk-index", b"%d" % index), ("sp-chunk-count", b"2")]
        return [*at(4), ("sp-chunk-id", name), *numbers]

    before = [*map(at, range(4)), chunk(waiting_id, waiting_index)]
    after = [*map(at, range(4)), chunk(b"a", 0), chunk(b"a", 1), at(5)]
    records = [Record("view", 0, n, 1, b"k", b"v", each) for n, each in enumerate(before + after)]
    source = Source(topic="view", payload="records", records_topic="out")
    lane = Lane(IngestStage(Config(sources=(source,)), source))
    lane.process(records[: len(before)])
    state = lane.state
    add_restart(state, Restart("view", len(before), None))
    lane.store.commit(state.changes())

    output = lane.process(records[len(before) :])
    assert [each.value for each in output.forwarded] == [b"v"] * 4 + [b"vv", b"v"]
    assert not list(unfinished(lane.state))
