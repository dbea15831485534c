import json

import pytest

from streamproc.config.settings import Config, Source
from streamproc.embedded import Runtime, open_database
from streamproc.embedded.batches import batches
from streamproc.files.items import Idle
from streamproc.model.lanes import DEAD_LETTER_LANE
from streamproc.model.records import DeadLetter
from streamproc.runtime.dead_letters import DEAD_LETTERS
from streamproc.stages.ingest import stage
from streamproc.state.store import StateError
from streamproc.state.tables import State
from tests.support.runtime_events import event, from_file, from_topic
from tests.support.venice.sources import Topic, source

NOW_MS = 1_750_000_000_000
DAY_MS = 86_400_000


@pytest.fixture
def database():
    with open_database() as database:
        yield database


def start(database, config=None, now_ms=NOW_MS):
    results = []
    return Runtime(database, config or Config(), results.append, lambda: now_ms), results


def changes(results):
    return [(c.op, c.edge.target.name, c.edge.version) for r in results for c in r.changes]


def stored_dead_letters(database):
    return [letter for _, letter in State(database.lane(DEAD_LETTER_LANE))[DEAD_LETTERS].scan()]


def test_a_rerun_after_a_restart_changes_nothing(tmp_path):
    for expected in ([("add", "b", 1)], []):
        with open_database(tmp_path) as database:
            runtime, results = start(database)
            runtime.run(from_file(event("a", "b")))
        assert changes(results) == expected


def test_a_batch_whose_delivery_fails_leaves_no_trace_and_can_be_given_again(database):
    results = []

    def deliver(result):
        results.append(result)
        if len(results) == 1:
            raise BrokenPipeError

    runtime = Runtime(database, Config(), deliver)
    batch = [from_topic(event("a", "b"), 1), from_topic(b"{", 2)]
    with pytest.raises(BrokenPipeError):
        runtime.process(batch)
    assert database.lane_names() == []
    assert runtime.totals.outcomes == {}

    runtime.process(batch)
    assert changes(results[1:]) == [("add", "b", 1)]
    assert runtime.totals.outcomes == {"processed": 1, "dead letter": 1}


def test_a_failed_commit_repeats_its_changes(database, monkeypatch):
    def disk_full(*_, **__):
        raise StateError("disk full")

    runtime, results = start(database)
    with monkeypatch.context() as patch, pytest.raises(StateError):
        patch.setattr(database, "write", disk_full)
        runtime.process([from_topic(event("a", "b"), 1)])
    runtime.process([from_topic(event("a", "b"), 1)])
    assert changes(results) == [("add", "b", 1)] * 2


def test_dead_letters_are_stored_once_each(database):
    runtime, _ = start(database)
    first, second = from_file(b"{", b"cut short")
    for _ in range(2):
        runtime.process([first, DeadLetter(second, "invalid JSON", "it ends early")])
    runtime.process(from_file(b"{another on line 1"))
    values = sorted(letter.record.value for letter in stored_dead_letters(database))
    assert values == [b"cut short", b"{", b"{another on line 1"]
    assert runtime.totals.outcomes == {"dead letter": 5}


def test_each_topic_and_partition_has_its_own_watermarks(database):
    config = Config(sources=(Source(topic="rows", payload="records", records_topic="out"),))
    runtime, results = start(database, config)
    value = event("a", "b")
    records = [
        from_topic(value, 5),
        from_topic(value, 5, partition=1),
        from_topic(b"row", 5, topic="rows"),
    ]
    runtime.run(records * 2)
    assert runtime.totals.outcomes == {"processed": 3, "replay": 3}
    assert [(r.topic, r.value) for r in results[0].forwarded] == [("out", b"row")]


def test_chunks_are_joined_across_a_restart(database):
    value = event("a", "b")
    runtime, _ = start(database)
    runtime.process([from_topic(value[:20], 1, part=(0, 2))])

    runtime, results = start(database)
    assert [(waiting.have, waiting.count) for waiting in runtime.unfinished()] == [(1, 2)]
    runtime.process([from_topic(value[20:], 1, part=(1, 2))])
    assert changes(results) == [("add", "b", 1)]
    assert list(runtime.unfinished()) == []


def test_chunks_expire_in_a_lane_that_gets_no_more_input(database):
    runtime, _ = start(database)
    runtime.process([from_topic(b"half", 1, part=(0, 2))])

    runtime, _ = start(database, now_ms=NOW_MS + 2 * DAY_MS)
    runtime.process()
    assert [letter.source for letter in stored_dead_letters(database)] == ["view"]
    assert list(runtime.unfinished()) == []


def test_work_left_over_is_finished_before_process_returns(database):
    runtime, results = start(database)
    runtime.process(from_file(*(event("a", f"t{n}") for n in range(5_000))))
    assert len(results) > 1, "the graph stage no longer leaves work over at this size"
    assert runtime.totals.changes == {"add": 5_000}


def test_batches_grow_among_reruns_and_shrink_for_new_lineage_whatever_the_state(database):
    events = [*[event("a", "b")] * 14_000, *(event("a", f"t{n}") for n in range(2_100))]
    for new_edges in (2_101, 0):
        runtime, results = start(database)
        runtime.run(from_file(*events))
        sizes = [size for result in results if (size := result.outcomes.total())]
        assert sizes == [2_000, 12_000, 1_050, 1_050]
        assert runtime.totals.changes["add"] == new_edges


def test_a_batch_ends_at_either_bound_and_when_the_input_pauses():
    small, large = from_file(b"x", b"x" * 100)
    items = [small, small, small, small, large, small, Idle(), small]
    assert [len(b) for b in batches(items, max_records=3, max_bytes=100)] == [3, 2, 1, 1]


def test_a_temporary_state_is_removed():
    with open_database() as database:
        assert database.folder.is_dir()
    assert not database.folder.exists()


def test_values_that_expand_greatly_are_committed_in_parts(database, monkeypatch):
    monkeypatch.setattr(stage, "_MAX_DECODED_BYTES", 200_000)
    topic, values = Topic("orders_v1", compression=3), [f"{n:010}" * 2000 for n in range(60)]
    for key, value in enumerate(values):
        topic.put(str(key), value)
    runtime, results = start(database, Config(sources=(source("orders_v1"),)))
    runtime.process(topic.records)
    assert [json.loads(r.value) for each in results for r in each.forwarded] == values
    assert max(len(each.forwarded) for each in results) <= 6
