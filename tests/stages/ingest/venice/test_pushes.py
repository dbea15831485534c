"""Where a push ends and the live writes begin, and what a swap does with each by default."""

import pytest

from streamproc.stages.ingest.chunks import unfinished
from streamproc.stages.ingest.venice.signals import CaughtUp, Swap
from tests.support.driver import DAY_MS
from tests.support.events import run_event
from tests.support.venice.sources import Topic, from_rt, pipeline, values

POSITIONS = {
    "header": lambda offset: {"headers": from_rt(0, offset)},
    "footer": lambda offset: {"headers": from_rt(0), "footer": (0, offset)},
}
by_each_position = pytest.mark.parametrize("by", POSITIONS)
by_each_mode = pytest.mark.parametrize("mode", [{}, {"on_swap": "continue"}], ids=str)


def flink_view(number, batch=(), offsets=(), by="header", **options):
    """The controller writes its StartOfPush, and nothing writes an EndOfPush."""
    topic = Topic(f"orders_v{number}_region_mv", pushed=False, **options)
    topic.start_of_push()
    chunks = {"chunk_bytes": 2} if topic.chunked else {}
    for key, value in dict(batch).items():
        topic.put(key, value, **chunks)
    for offset in offsets:
        topic.put(f"k{offset}", f"w{offset}", **chunks, **POSITIONS[by](offset))
    return topic


def version(number, batch=(), offsets=None, copied=()):
    """A hybrid store's if it has `offsets`. A data recovery puts `copied` before TopicSwitch."""
    topic = Topic(f"orders_v{number}", pushed=False, version=13)
    topic.start_of_push()
    for key, value in dict(batch).items():
        topic.put(key, value)
    topic.end_of_push()
    for offset in copied:
        topic.put(f"c{offset}", f"c{offset}", footer=(1, offset))
    if offsets is not None:
        topic.topic_switch("orders_rt")
        for offset in offsets:
            topic.put(f"k{offset}", f"w{offset}", footer=(1, offset))
    return topic


def views(**settings):
    return pipeline(store="orders", view="region", **settings)


def feeds(*names):
    return {name: run_event([f"db.{name}"], ["db.t"]) for name in names}


def sources_of(run):
    run.signal("orders", 0, CaughtUp())
    return {source.removeprefix("db.") for source, _ in run.pairs()}


@by_each_position
def test_a_stated_position_counts_without_an_end_of_push(by):
    view = flink_view(1, offsets=[1, 2, 3, 2, 3, 4], by=by)
    assert values(views(), view) == ["w1", "w2", "w3", "w4"]


@by_each_position
@by_each_mode
@pytest.mark.parametrize("chunked", [False, True])
def test_a_swap_between_views_without_an_end_of_push_drops_the_repeats(by, mode, chunked):
    run = views(**mode)
    topics = [flink_view(n, (), [n, n + 1, n + 2], by, chunked=chunked) for n in (1, 2, 3)]
    assert values(run, *topics) == ["w1", "w2", "w3", "w4", "w5"]
    assert not run.alarms


@by_each_position
@by_each_mode
def test_such_a_views_push_is_read_and_the_writes_after_it_correct_it(by, mode):
    old, new = flink_view(1, (), [1, 2], by), flink_view(2, {"k2": "p", "j": "q"}, [2, 3, 3], by)
    assert values(views(**mode), old, new) == ["w1", "w2", "p", "q", "w2", "w3"]


@pytest.mark.parametrize("by", [*POSITIONS, "vector"])
def test_writes_correct_a_push_that_a_restarted_writer_repeats(by):
    position = POSITIONS.get(by, lambda offset: {"vector": [offset]})
    view, run = flink_view(1), views()
    for step in ("p", 1, 2, "p", 1, 2, 3, 2, 3):
        if step == "p":
            view.put("k", "p")
            view.put("never written", "q")
        else:
            view.put("k", f"w{step}", **position(step))
    assert values(run, view) == ["p", "q", "w1", "w2", "p", "q", "w1", "w2", "w3"]
    run.advance(2 * DAY_MS)
    assert "venice-awaited" not in run.ingest["orders", 0].store.tables()


def test_there_a_vector_is_compared_only_with_its_own_keys():
    view, run = flink_view(1), views()
    view.put("a", "repush", vector=[70])
    view.put("b", "repush, lower", vector=[60])
    for offset in (71, 72, 73, 72, 73, 74):
        view.put("k", f"w{offset}", vector=[offset])
    assert values(run, view) == ["repush", "repush, lower", "w71", "w72", "w73", "w74"]
    assert values(run, view)[-1] == "w74"
    run.advance(2 * DAY_MS)
    assert "venice-key-vector" not in run.ingest["orders", 0].store.tables()


def test_such_a_view_can_be_read_twice():
    view, run = flink_view(1, {"k1": "pushed"}, [1], chunked=True), views()
    assert values(run, view, view) == ["pushed", "w1"]
    assert not list(unfinished(run.ingest["orders", 0].state))


def test_an_end_of_push_shows_that_a_views_footers_were_not_the_rts():
    old, new = flink_view(1, (), [5000], "footer"), flink_view(2, (), [1], "footer")
    for view in old, new:
        view.end_of_push()
        view.put("k", "live", **POSITIONS["footer"](7))
    assert values(views(), old, new) == ["w5000", "live", "w1", "live"]


def test_a_key_that_such_a_view_lacks_is_withdrawn_once_live_writes_begin():
    run, new = views(payload="lineage"), flink_view(2, feeds("a"))
    values(run, flink_view(1, feeds("a", "b")), new)
    assert sources_of(run) == {"a", "b"}
    run.send(*new.put("c", feeds("c")["c"], headers=from_rt(0, 1)))
    assert sources_of(run) == {"a", "c"}


def test_with_no_live_write_it_is_withdrawn_at_the_next_swap():
    run = views(payload="lineage")
    values(run, flink_view(1, feeds("a", "b")), flink_view(2, feeds("a")), flink_view(3))
    assert sources_of(run) == {"a"}


def test_a_write_dropped_before_the_push_showed_is_not_withdrawn():
    run, old, new = views(payload="lineage"), flink_view(1), flink_view(2)
    for view in old, new:
        view.put("a", feeds("a")["a"], headers=from_rt(0, 1))
    new.put("b", feeds("b")["b"], headers=from_rt(1))
    values(run, old, new)
    assert sources_of(run) == {"a", "b"}


def test_a_batch_only_store_follows_its_pushes():
    run = pipeline(store="orders")
    old, new = version(1, {"k": "one"}), version(2, {"k": "two", "j": "added"})
    assert values(run, old, new) == ["one", "two", "added"]
    assert not run.alarms


def test_a_hybrid_stores_push_is_read_and_the_writes_after_it_correct_it():
    old = version(1, {"k": "one"}, [1, 2])
    new = version(2, {"k": "two", "j": "added", "k2": "older"}, [2, 3])
    expected = ["one", "w1", "w2", "two", "added", "older", "w2", "w3"]
    assert values(pipeline(store="orders"), old, new) == expected


def test_after_an_empty_push_the_repeats_are_dropped():
    old, new = version(1, (), [1, 2]), version(2, (), [2, 3])
    assert values(pipeline(store="orders"), old, new) == ["w1", "w2", "w3"]


@pytest.mark.parametrize("kept", ["", "a"])
def test_lineage_follows_a_push_that_removes_keys(kept):
    run = pipeline(store="orders", payload="lineage")
    values(run, version(1, feeds("a", "b")), version(2, feeds(*kept)))
    assert sources_of(run) == set(kept)


def test_a_rollback_undoes_a_push():
    run, first = pipeline(store="orders"), version(1, (), [1])
    assert values(run, first, version(2, {"k1": "pushed"}, [])) == ["w1", "pushed"]
    run.signal("orders", 0, Swap("orders_v1"))
    assert values(run, first) == ["w1"]


def test_live_writes_follow_a_data_recovery():
    recovered, run = version(1, (), [900, 901, 900], copied=[5_000_000]), pipeline(store="orders")
    assert values(run, recovered) == ["c5000000", "w900", "w901"]
    assert values(run, recovered) == []
    assert not run.alarms


@by_each_mode
def test_a_recoverys_copied_writes_neither_meet_nor_raise_the_watermarks(mode):
    old, new = version(1, (), [900]), version(2, (), [900, 901], copied=[7, 5_000_000])
    assert values(pipeline(store="orders", **mode), old, new) == ["w900", "c7", "c5000000", "w901"]
