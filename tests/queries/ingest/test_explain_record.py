"""What `explain` says of a record, from the log that the ingest stage keeps."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamproc.config.settings import Config, Limits, Source
from streamproc.model.dumps import dump_record
from streamproc.model.records import Record
from streamproc.queries.base import Answers
from streamproc.queries.ingest.explain_record import RecordExplanation, RecordQuery
from streamproc.stages.ingest.stage import IngestStage
from tests.support.commands import streamproc, write_lines
from tests.support.driver import DAY_MS, NOW_MS, Lane
from tests.support.events import run_event
from tests.support.venice.sources import Topic, source

EVENT = json.dumps(run_event(["db.a"], ["db.b"])).encode()


def record(offset, value=EVENT, *, rt=None, piece=None):
    headers = {}
    if rt:
        headers |= {"sp-upstream-partition": rt[0], "sp-upstream-offset": rt[1]}
    if piece:
        headers |= dict(
            zip(("sp-chunk-id", "sp-chunk-index", "sp-chunk-count"), piece, strict=True)
        )
    return Record(
        "t", 0, offset, 1, b"k", value, [(k, str(v).encode()) for k, v in headers.items()]
    )


class Logged:
    def __init__(self, source=None, **limits):
        self.source = source or Source(topic="t")
        self.config = Config(sources=(self.source,), limits=Limits(**limits))
        self.lane = Lane(IngestStage(self.config, self.source))

    def explain(self, offset, topic="t"):
        query, name = RecordQuery(topic, 0, offset), f"ingest/{self.source.id}/0"
        answer = query.answer(name, self.lane.store, self.config)
        return RecordExplanation.of(query, Answers({name: answer}))


@pytest.fixture(scope="module")
def state(tmp_path_factory):
    folder = tmp_path_factory.mktemp("explained")
    records = [
        record(5, rt=(3, 41)),
        record(6, rt=(3, 40)),
        record(7, b"{"),
        record(8, None),
        record(10, EVENT[:9], piece=("a", 0, 2)),
        record(11, EVENT[:9], piece=("b", 0, 2)),
        record(12, EVENT[9:], piece=("a", 1, 2)),
        record(13, EVENT[:9], rt=(3, 42), piece=("c", 0, 2)),
        record(14, rt=(3, 42)),
    ]
    dump = write_lines(str(folder / "dump.jsonl"), *map(dump_record, records))
    streamproc("run", dump, "--state", str(folder / "state"))
    return str(folder / "state")


@pytest.mark.parametrize(
    ("offset", "code", "words"),
    [
        (4, 3, "older than the log"),
        (5, 0, "t:0:5: processed"),
        (6, 0, "partition 3 (cluster 0, epoch 0) was at offset 41, set by t:0:5"),
        (7, 0, "invalid JSON"),
        (8, 0, "tombstone"),
        (9, 0, "t:0:9: no record"),
        (10, 0, "assembled into t:0:12 (processed)"),
        (11, 0, "waits for the rest"),
        (13, 0, "discarded, since its record came whole at t:0:14"),
        (15, 0, "not read yet"),
    ],
)
def test_each_outcome_is_explained(state, offset, code, words):
    done = streamproc("explain", f"t:0:{offset}", "--state", state)
    assert (done.exit_code, words in done.stdout) == (code, True), done.output


@pytest.mark.parametrize("offset", [5, 9, 10, 15])
def test_what_was_not_dropped_is_not_sent_again(state, offset):
    done = streamproc("explain", f"t:0:{offset}", "--state", state, "--process")
    assert (done.exit_code, "nothing was sent" in done.stderr) == (1, True)


@given(st.lists(st.lists(st.tuples(st.integers(0, 20), st.integers(0, 1), st.integers(0, 9)))))
def test_every_reading_has_an_entry_with_the_watermark_at_that_time(batches):
    logged, watermarks, expected = Logged(), {}, {offset: [] for offset in range(21)}
    for batch in batches:
        logged.lane.process([record(offset, rt=rt) for offset, *rt in batch])
        for offset, partition, at in batch:
            watermark = watermarks.get(partition, (-1, None))
            expected[offset].append([watermark] if at <= watermark[0] else [])
            watermarks[partition] = (at, offset) if at > watermark[0] else watermark
    for offset, dropped_by in expected.items():
        readings = logged.explain(offset).readings
        assert [r.outcome for r in readings] == ["replay" if m else "processed" for m in dropped_by]
        told = [[(m.high[0], m.set_by.offset) for m in r.reason.watermarks] for r in readings]
        assert told == dropped_by


def test_the_log_is_bounded_and_does_not_guess_at_what_it_forgot():
    logged, sizes = Logged(outcome_log=10), []
    for offset in range(0, 200, 2):
        logged.lane.process([record(offset)])
        sizes.append(len(list(logged.lane.store.scan(b"", b"\xff"))))
    assert sizes[-1] == sizes[20]
    statuses = [logged.explain(offset).status for offset in (178, 180, 181)]
    assert statuses == ["older than the log", "read", "no record"]


def test_a_chunk_that_expired_is_distinguished_from_its_successor():
    logged = Logged()
    logged.lane.process([record(0, b"x", piece=("a", 0, 2))])
    logged.lane.process([], NOW_MS + DAY_MS)
    logged.lane.process([record(1, b"x", piece=("a", 0, 2))], NOW_MS + DAY_MS)
    assert [logged.explain(n).readings[0].chunk_end for n in (0, 1)] == ["given up", None]


def test_venice_control_chunks_replays_and_a_skipped_batch():
    logged = Logged(source(store="orders", on_swap="continue"))
    old = Topic("orders_v1", chunked=True)
    first = len(old.records)
    old.put("a", "0123456789", chunk_bytes=4, footer=(0, 7))
    manifest = len(old.records) - 1
    old.put("a", "earlier", footer=(0, 6))
    new = Topic("orders_v2", pushed=False)
    new.start_of_push()
    new.put("a", "pushed")
    logged.lane.process([*old.records, *new.records])

    def told(offset, topic="orders_v1"):
        (reading,) = logged.explain(offset, topic).readings
        return reading

    assert (told(first - 1).outcome, told(first - 1).reason.reason) == ("control", "EndOfPush")
    assert (told(manifest - 1).ended_by, told(manifest - 1).ended_as) == (manifest, "processed")
    (watermark,) = told(manifest + 1).reason.watermarks
    assert (watermark.high[0], watermark.set_by.offset) == (7, manifest)
    assert told(new.records[-1].offset, "orders_v2").reason.reason == "skipped batch"


def test_a_lane_that_cannot_be_asked_is_not_taken_for_one_that_has_not_read():
    answers = Answers({}, {"ingest/t/0": "it is being restored"})
    assert RecordExplanation.of(RecordQuery("t", 0, 1), answers).status == "unavailable"
