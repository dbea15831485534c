"""The graph at a past time is the graph that the events up to that time make."""

import random
from dataclasses import dataclass, field

import pytest
from msgspec.structs import replace

from streamproc.config.rules import JobRules
from streamproc.config.settings import Config, Duration, Limits
from streamproc.model.datasets import Dataset, Link
from streamproc.model.lanes import GRAPH_LANE
from streamproc.model.messages import Barrier, Replaced
from streamproc.model.records import Origin
from streamproc.model.reports import Facts, Input, Lifecycle, Mention, Report, Symlink
from streamproc.model.schemas import Column, Schema
from streamproc.operations.tables import is_kept_by_rebuild
from streamproc.queries.graph.as_of import PastView
from streamproc.queries.graph.diff import DiffQuery
from streamproc.queries.graph.edges import EdgesQuery
from streamproc.queries.graph.trace import Node
from streamproc.queries.graph.trace_query import TraceQuery
from streamproc.queries.graph.traversal import traverse
from streamproc.queries.graph.view import GraphView
from streamproc.stages.contract import Output
from streamproc.stages.graph import claim_index, rebuild, sightings
from streamproc.stages.jobs.slots import SLOTS
from streamproc.state.keys import text_key
from streamproc.state.lost_rows import LOST_ROWS, LostRows
from streamproc.state.tables import table_of
from tests.stages.graph.test_binding import send, table
from tests.support.driver import DAY_MS, HOUR_MS, NOW_MS, Pipeline, shuffled_pipeline
from tests.support.sql_queries import planned

START_MS = NOW_MS - 6 * DAY_MS
HOURS = 100
NAMES = ["a", "b", "c", "d"]
PATH = Dataset("s3://lake", "wh/d")


def ms_at(hour):
    return START_MS + hour * HOUR_MS


def event(job, hour, facts, phase="complete", run=None, **fields):
    run_id = f"run{hour}" if run is None else run
    return Report("jobs", job, run_id, ms_at(hour) * 1000, phase, facts, **fields)


def copying(sources, target, column="x", engine="spark"):
    inputs = tuple(Input(each, (Link(column, column, "direct"),)) for each in sources)
    return Facts(engine, mentions=(Mention(target, written=True, column_lineage=inputs),))


def copies(hour, source, target="out", job="etl", **fields):
    return event(job, hour, copying([table(source)], table(target)), **fields)


@dataclass
class World:
    config: Config
    events: list = field(default_factory=list)
    of_all_times: list = field(default_factory=list)
    """Symlinks and failures, which count at any time."""

    def graph_at(self, hour):
        pipeline = Pipeline(self.config)
        pipeline.now_ms = ms_at(hour)
        early = [each for each in self.events if each.time_us <= ms_at(hour) * 1000]
        send(pipeline, *early, *self.of_all_times)
        return GraphView(pipeline.graph.store)


def random_write(rng):
    """The facts and the other fields of a run."""
    name = rng.choice(NAMES[1:])
    target = PATH if name == "d" and rng.random() < 0.5 else table(name)
    sources = rng.sample([*map(table, NAMES), PATH], rng.randint(1, 2))
    roll = rng.random()
    if roll < 0.35:
        source = rng.choice(NAMES[: NAMES.index(name)])
        effect = rng.choice(["defines", "defines", "changes"])
        statement = replace(planned(f"SELECT * FROM {source}"), target=table(name), effect=effect)
        return Facts("sql", statements=(statement,)), {}
    if roll < 0.45:
        return Facts("spark", mentions=(Mention(target, lifecycle=Lifecycle("DROP")),)), {}
    mode = rng.choice(["", "", "replaces", "overwrites", "creates"])
    facts = copying(sorted(sources), target, rng.choice("xy"))
    return facts, {"modes": ((target, mode),) if mode else ()}


def generate(rng):
    rules = JobRules(replace_whole=tuple(rng.sample(["job0", "job1", "none"], 1)))
    world = World(Config(jobs=rules, expire_after=rng.choice([None, None, Duration("30h")])))
    for job in ("job0", "job1", "job2", "job3"):
        writes = [random_write(rng) for _ in range(rng.randint(1, 3))]
        parent_hours = rng.choice([None, 4, 20])
        for number in range(rng.choice([2, 8, 25])):
            hour, (facts, fields) = rng.randrange(1, HOURS), rng.choice(writes)
            if parent_hours:
                fields = fields | {"parent": f"parent{hour // parent_hours}"}
            run = event(job, hour, facts, run=f"run{number}", **fields)
            if rng.random() < 0.15:
                world.events.append(replace(run, phase="whole"))
                continue
            world.events += [event(job, hour - 1, Facts(), "running", run.run_id), run]
            if rng.random() < 0.15:
                world.of_all_times.append(event(job, hour + 3, Facts(), "failed", run.run_id))
    for hour in rng.sample(range(HOURS), 4):
        columns = tuple(Column(each, "int") for each in rng.sample("wxyz", 2))
        schema = Schema(table(rng.choice("ab")), columns)
        world.events.append(event("ddl", hour, Facts(), "whole", schemas=(schema,)))
    for hour in rng.sample(range(HOURS), 3):
        declared = copying([table("a")], table(rng.choice(["e", "f"])))
        facet = {"facet": "lineage", "withdraws": ("lineage",)}
        world.events.append(event("declared", hour, declared, "whole", "", **facet))
    if world.config.expire_after is None:
        for hour in rng.sample(range(HOURS), 3):
            world.events.append(
                copies(hour, "b", "g", "stream", phase="running", run="s", streaming=True)
            )
    if rng.random() < 0.7:
        linked = Mention(PATH, symlinks=(Symlink(PATH, table("d")),))
        world.of_all_times.append(event("link", 90, Facts(mentions=(linked,)), "running"))
    return world


def loaded(world, seed):
    """The whole history: as it happened, or at once, shuffled and with repeats."""
    rng, pipeline = random.Random(seed), shuffled_pipeline(seed, world.config)
    events = world.events + world.of_all_times
    if seed % 3 == 0:
        for each in sorted(events, key=lambda each: each.time_us):
            pipeline.now_ms = each.time_us // 1000
            send(pipeline, each)
        return pipeline
    events += rng.choices(events, k=20)
    send(pipeline, *rng.sample(events, len(events)))
    return pipeline


def edges_of(view):
    return [replace(edge, version=0) for edge in view.edges()]


def traces_of(view):
    roots = (Node(table(name), column) for name in NAMES for column in (None, "x"))
    return [traverse(view, root, way, 100) for root in roots for way in ("upstream", "downstream")]


def answers_and_expected(seed):
    rng = random.Random(seed)
    world = generate(rng)
    store = loaded(world, seed).graph.store
    for hour in rng.sample(range(HOURS + 5), 5):
        past, expected = PastView(store, ms_at(hour)), world.graph_at(hour)
        assert past.lost_until_ms is None
        yield from [(edges_of(past), edges_of(expected)), (traces_of(past), traces_of(expected))]


@pytest.mark.parametrize("seed", range(18))
def test_the_graph_at_a_time_is_that_of_the_events_up_to_it(seed, monkeypatch):
    if seed % 2:
        monkeypatch.setattr(sightings, "_PER_ROW", 3)
        monkeypatch.setattr(claim_index, "_GATHERED_BYTES", 200)
    for found, expected in answers_and_expected(seed):
        assert found == expected


@pytest.mark.parametrize(
    ("name", "mistake"),
    [
        ("queries.graph.replay.schema_row_until", lambda _key, value, _until: value),
        ("queries.graph.replay.replaces_whole", lambda *_: False),
        ("queries.graph.replay.recent_writes", lambda runs: [*runs][:1]),
        ("stages.jobs.sightings.Sightings.retract", lambda *_: None),
    ],
    ids=["later schemas", "no replace_whole", "no parent runs", "no failures"],
)
def test_the_simulation_catches_a_mistake(name, mistake, monkeypatch):
    monkeypatch.setattr(f"streamproc.{name}", mistake)
    pairs = (pair for seed in range(18) for pair in answers_and_expected(seed))
    assert any(found != expected for found, expected in pairs)


def ask(pipeline, query):
    return query.answer(GRAPH_LANE, pipeline.graph.store, pipeline.config)


def links_at(pipeline, time_ms):
    edges = PastView(pipeline.graph.store, time_ms).edges()
    return {(edge.source, edge.target): set(edge.columns) for edge in edges}


@pytest.mark.parametrize("seed", range(100, 106))
def test_diff_leads_from_one_graph_to_the_other_and_dates_each_change(seed):
    rng = random.Random(seed)
    pipeline = loaded(generate(rng), seed)
    from_ms, to_ms = ms_at(rng.randrange(40)), ms_at(rng.randrange(60, HOURS))
    graph, later = links_at(pipeline, from_ms - 1), links_at(pipeline, to_ms - 1)
    start = b""
    while start is not None:
        page = ask(pipeline, DiffQuery(from_ms, to_ms, start, limit=2)).found
        start = page.next
        for change in page.changes:
            ends = (change.source, change.target)
            assert (change.op == "add") == (ends not in graph)
            links = graph.pop(ends, set()) - change.removed | change.added
            graph |= {} if change.op == "remove" else {ends: links}
            assert from_ms <= change.time_ms < to_ms
            just_before, then = (links_at(pipeline, change.time_ms + n).get(ends) for n in (-1, 0))
            assert just_before != then == later.get(ends)
    assert graph == later


def sources_at(pipeline, hour):
    page = ask(pipeline, EdgesQuery(at_ms=ms_at(hour)))
    return "unknown" if page.lost_until_ms else "".join(edge.source.name for edge in page.edges)


def test_a_time_before_what_is_kept_is_unknown():
    pipeline = Pipeline(Config(limits=Limits(history=Duration("20h"))))
    send(pipeline, *(copies(hour, "abcde"[hour // 20]) for hour in range(HOURS)))
    assert [sources_at(pipeline, hour) for hour in (10, 70, 79, 80)] == ["unknown"] * 2 + ["d", "e"]
    page = ask(pipeline, DiffQuery(ms_at(0), None)).found
    assert page.lost_until_ms
    assert [(each.op, each.source.name) for each in page.changes] == [("remove", "d"), ("add", "e")]
    assert pipeline.graph.store.tables()["sighted-claim"] == 2


def test_the_past_is_unknown_while_a_repair_has_lost_rows():
    pipeline = Pipeline()
    send(pipeline, copies(1, "a"))
    for note, expected in [(LostRows(NOW_MS, has_holes=True), "unknown"), (None, "a")]:
        state = pipeline.graph.state
        state[LOST_ROWS].put(b"", note)
        pipeline.graph.store.commit(state.changes())
        pipeline.drain()
        assert sources_at(pipeline, 2) == expected


def test_an_upgraded_state_knows_the_past_only_from_the_upgrade():
    pipeline = Pipeline()
    send(pipeline, copies(1, "a"), copies(2, "b", phase="whole"))
    added_in_format_3 = ("sight", "past", "scrub")
    for lane in (*pipeline.jobs, pipeline.graph):
        keys = [key for key in lane.store.rows if table_of(key).startswith(added_in_format_3)]
        lane.store.commit(dict.fromkeys(keys))
    state = pipeline.jobs[0].state
    for key, slot in list(state[SLOTS].scan()):
        state[SLOTS].put(key, replace(slot, sighted=[]))
    pipeline.jobs[0].store.commit(state.changes())
    assert sources_at(pipeline, 20) == "unknown"
    pipeline.now_ms = ms_at(10)
    pipeline.drain()
    assert [sources_at(pipeline, hour) for hour in (5, 20)] == ["unknown", "b"]


@pytest.mark.parametrize(("period", "early"), [(30, "a"), (1, "unknown")])
def test_a_busy_job_loses_its_reruns_before_its_changes(period, early, monkeypatch):
    monkeypatch.setattr(sightings, "MAX_SIGHTINGS", 24)
    pipeline = Pipeline()
    for hour in range(HOURS):
        send(pipeline, copies(hour, "ab"[hour // period % 2]))
    assert (sources_at(pipeline, 10), sources_at(pipeline, 99)) == (early, "b")
    ((_, slot),) = pipeline.graph.state[sightings.SIGHTED_SLOTS].scan()
    assert slot.sightings <= 24


def test_a_trace_reads_no_more_in_a_larger_graph():
    def reads(others):
        pipeline = Pipeline()
        send(pipeline, copies(1, "a", "b"), copies(2, "b", "c"), copies(9, "x", "b"))
        send(pipeline, *(copies(3, f"in{n}", f"out{n}", f"job{n}") for n in range(others)))
        store, read = pipeline.graph.store, []
        get, scan = store.get, store.scan
        store.get = lambda key: read.append(key) or get(key)
        store.scan = lambda *span: (read.append(row) or row for row in scan(*span))
        for direction, root in (("downstream", "a"), ("upstream", "c")):
            assert len(ask(pipeline, TraceQuery(direction, root, at_ms=ms_at(5))).found.hops) == 2
        return len(read)

    assert reads(2) == reads(100)


def test_a_rebuild_keeps_the_past_but_not_what_it_takes_out_of_the_graph():
    pipeline = Pipeline()
    kept = copies(2, "b")
    send(pipeline, copies(1, "a"), kept, copies(3, "c"), copies(1, "d", job="skipped"))
    for lane in (*pipeline.jobs, pipeline.graph):
        cleared = [key for key in lane.store.rows if not is_kept_by_rebuild(table_of(key))]
        lane.store.commit(dict.fromkeys(cleared))
    pipeline.graph.commit(lambda state: rebuild.await_barriers(state, "this", 1) or Output())
    send(pipeline, kept)
    pipeline.queues[pipeline.jobs[0]].append(Barrier("this"))
    pipeline.drain()
    assert [sources_at(pipeline, hour) for hour in (1, 2, 3)] == ["a", "b", "b"]


def test_an_upsert_ends_the_claims_of_the_one_before():
    pipeline = Pipeline()
    for rank, run in enumerate([copies(1, "a"), copies(5, "b", "other")]):
        upsert = Replaced(text_key("key", "k"), bytes([rank]), (run,), Origin("t", 0, 0), "t")
        pipeline.queues[pipeline.jobs[0]].append(upsert)
        pipeline.drain()
    assert [sources_at(pipeline, hour) for hour in (0, 4, 5)] == ["", "a", "b"]
