import random
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamproc.state import rocks, tables
from streamproc.state.keys import text_key, text_parts
from streamproc.state.rocks import Database
from streamproc.state.store import StateError
from streamproc.state.tables import State, Table
from tests.support.driver import MemoryStore

BLOBS = Table("blob", bytes, large=True, on_rebuild="clear")
NEIGHBOUR = Table("blob2", bytes, on_rebuild="clear")


@pytest.fixture(params=["memory", "rocksdb"])
def store_and_commit(request, tmp_path):
    if request.param == "memory":
        store = MemoryStore()
        yield store, store.commit
        return
    with Database(tmp_path) as db:
        db.write({"lan": {b"\xff": b"x"}, "lane2": {b"": b"x"}})
        yield db.lane("lane"), lambda changes: db.write({"lane": changes})


def test_a_table_behaves_like_a_sorted_dict_and_leaves_no_parts(store_and_commit, monkeypatch):
    monkeypatch.setattr(tables, "PART_BYTES", 8)
    (store, commit), rng, model = store_and_commit, random.Random(1), {}
    for _ in range(200):
        state = State(store)
        state[NEIGHBOUR].put(b"", b"")
        for _ in range(rng.randrange(12)):
            key, rows = bytes(rng.choices(b"\0a\xff", k=rng.randrange(3))), state[BLOBS]
            match rng.randrange(4):
                case 0:
                    model[key] = rng.randbytes(rng.randrange(30))
                    rows.put(key, model[key])
                case 1:
                    model.pop(key, None)
                    rows.delete(key)
                case 2:
                    assert rows.get(key) == model.get(key)
                case 3:
                    reverse = rng.random() < 0.5
                    under = [row for row in model.items() if row[0].startswith(key)]
                    assert list(rows.scan(key, reverse=reverse)) == sorted(under, reverse=reverse)
        commit(state.changes())

    state = State(store)
    for key in model:
        state[BLOBS].delete(key)
    commit(state.changes())
    assert [key for key, _ in store.scan(b"", b"\xff")] == [NEIGHBOUR.prefix]


names = partial(st.text, "\0\1\2aé", max_size=4)


@given(st.tuples(names(), names()), st.tuples(names(), names()))
def test_keys_sort_like_their_parts_and_give_them_back(one, other):
    assert (text_key(*one) < text_key(*other)) == (one < other)
    assert tuple(text_parts(text_key(*one))) == one


def test_wiping_a_lane_leaves_the_others(tmp_path):
    with Database(tmp_path) as db:
        db.write({name: {b"k": b"v"} for name in ("jobs/1", "jobs/10", "graph")})
        db.wipe("jobs/1")
        assert db.lane_names() == ["graph", "jobs/10"]


def test_a_folder_has_one_writer_and_any_number_of_readers(tmp_path):
    with Database(tmp_path) as db:
        db.write({"lane": {b"k": b"v"}})
        with pytest.raises(StateError, match="in use by another"):
            Database(tmp_path)
        with Database(tmp_path, read_only=True) as reader:
            assert reader.lane("lane").get(b"k") == b"v"


def test_state_of_a_newer_format_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as newer:
        newer.setattr(rocks, "FORMAT_VERSION", 99)
        Database(tmp_path).close()
    with pytest.raises(StateError, match=r"format 99.*upgrade streamproc"):
        Database(tmp_path)


def test_a_snapshot_does_not_see_later_writes(tmp_path):
    with Database(tmp_path) as db:
        db.write({"lane": {b"a": b"old", b"b": b"kept"}})
        lane = db.snapshot().lane("lane")
        db.write({"lane": {b"a": b"new", b"b": None, b"c": b"late"}})
        assert [lane.get(key) for key in (b"a", b"b", b"c")] == [b"old", b"kept", None]
        for reverse, keys in ((False, b"ab"), (True, b"ba")):
            nested = [key for key, _ in lane.scan(b"", b"z", reverse) if not lane.get(b"zz")]
            assert b"".join(nested) == keys
        del lane
