"""A cycle would keep a whole batch in memory until the collector runs, which is seldom."""

import gc

import pytest

from streamproc.stages import scrub
from streamproc.state.tables import Rows
from tests.support.driver import Pipeline
from tests.support.events import hive_record, run_event


@pytest.mark.parametrize("is_upgrading", [False, True])
def test_a_batch_leaves_none_of_its_rows_for_the_collector(is_upgrading):
    pipeline = Pipeline()
    pipeline.send(run_event(["db.a"], ["db.first"], run="first"))
    for lane in (*pipeline.jobs, pipeline.graph) if is_upgrading else ():
        state = lane.state
        scrub.start_pass(state)
        lane.store.commit(state.changes())
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        for at in range(3):
            pipeline.send(
                run_event(["db.a"], ["db.b"], run=str(at), at=at),
                hive_record("insert into db.c select x from db.b", [("db.b.x", "db.c.x")], at=at),
            )
        gc.collect()
        assert not [each for each in gc.garbage if isinstance(each, Rows)]
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
