"""A year of ad-hoc Hive queries and dated staging tables must not make anything grow."""

import random
from datetime import UTC, datetime

from streamproc.config.rules import Naming, Rewrite
from streamproc.config.settings import Config, Limits
from streamproc.model.times import Duration
from tests.support.driver import DAY_MS, Pipeline
from tests.support.events import START_S, dataset, hive_record, run_event

CONFIG = Config(
    expire_after=Duration("30d"),
    # Uses, overwrites and history are kept this long, which by default is over a year.
    limits=Limits(reads=Duration("90d"), writes=Duration("90d"), history=Duration("90d")),
    naming=Naming(rewrites=(Rewrite(match=r"tmp_\d{8}", to="tmp_{date}"),)),
)
MAY_GROW = (b"symlink\0", b"symlinks-at\0", b"removed\0")


def one_day(rng, day):
    at = day * 86_400
    staging = f"stage.tmp_{datetime.fromtimestamp(START_S + at, UTC):%Y%m%d}"

    def hive(verb, source, target):
        query = f"{verb.format(target)} SELECT x FROM {source} WHERE day = {day}"
        return hive_record(query, [(f"{source}.x", f"{target}.x")], at=at)

    yield hive("CREATE TABLE {} AS", "raw.events", staging)
    yield hive("INSERT INTO {}", staging, "mart.daily")
    path = dataset(f"wh/{staging}", symlink=staging)
    yield run_event([path], ["mart.scores"], run=str(day), at=at)
    yield run_event([], [dataset(staging, lifecycle="DROP")], job="drop", run=str(day), at=at + 9)
    for number in range(3):
        source = f"mart.t{rng.randrange(20)}"
        yield hive("CREATE TABLE {} AS", source, f"adhoc.q{day:03}_{number}")


def test_the_graph_and_the_state_level_off():
    rng, pipeline, sizes = random.Random(0), Pipeline(CONFIG), {}
    pipeline.now_ms = START_S * 1000
    for day in range(365):
        pipeline.send(*one_day(rng, day))
        pipeline.now_ms += DAY_MS
        if day in (150, 364):
            rows = [row for lane in pipeline.lanes for row in lane.store.rows.items()]
            kept = [len(key + value) for key, value in rows if not key.startswith(MAY_GROW)]
            sizes[day] = (len(pipeline.edges()), len(kept), sum(kept))

    assert not pipeline.dead_letters
    assert sizes[150][0] == sizes[364][0] == 3 + 3 * 30
    assert all(late <= early * 1.02 for early, late in zip(sizes[150], sizes[364], strict=True))
    assert ("stage.tmp_{date}", "mart.daily") in pipeline.pairs()
