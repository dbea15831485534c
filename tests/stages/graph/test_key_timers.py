"""Timers that share rows are each due once, as if they had a row each."""

from streamproc.stages.graph.key_timers import KeyTimers
from streamproc.stages.graph.raw_names import _NAMES_BY_AGE as QUEUE
from streamproc.state.memory import MemoryStore
from streamproc.state.tables import State


def test_every_key_is_due_once_and_at_its_time():
    store, keys = MemoryStore(), [b"%016d" % n for n in range(1_000)]
    for time, batch in (5, keys[:600]), (5, [keys[0], *keys[600:900]]), (6, keys[900:]):
        timers = KeyTimers(state := State(store), QUEUE)
        for key in batch:
            timers.add(time, key)
        store.write(state.changes())
    state = State(store)
    assert len(list(state.keys(QUEUE.table))) < 10
    QUEUE.add(state, 4, b"of format 2", b"of format 2")

    timers = KeyTimers(state, QUEUE)
    assert timers.take(3, 100) == []
    first = timers.take(5, 100)
    assert 100 <= len(first) < 400
    assert sorted(first + timers.take(5, 10_000)) == [*keys[:900], b"of format 2"]
    assert timers.take(6, 10_000) == keys[900:]


def test_a_key_does_not_join_a_row_that_was_taken():
    timers = KeyTimers(State(MemoryStore()), QUEUE)
    for key in b"one", b"two":
        timers.add(5, key)
        assert timers.take(5, 10) == [key]
