"""SQL in reports: its claims, reads and uses, bound with the schemas of its time."""

import json
import random

import pytest
from msgspec.structs import replace

from streamproc.checks.dry_run import dry_run, result_json
from streamproc.config.settings import Config
from streamproc.model.claims import Claim
from streamproc.model.datasets import Dataset, Job, Link, Ref
from streamproc.model.digests import digest_of
from streamproc.model.lanes import jobs_partition
from streamproc.model.messages import Admitted, Claimed, Touched
from streamproc.model.records import Origin, Record
from streamproc.model.reports import Facts, Input, Mention, Report, Symlink
from streamproc.model.schemas import Column, Schema
from streamproc.queries.graph.explain_edge import ExplainEdgeQuery, explanation_json
from streamproc.stages.graph import schemas, stage
from streamproc.state.keys import text_key
from tests.support.answers import finding, settings, verdict
from tests.support.driver import DAY_MS, NOW_MS, Pipeline, fold, shuffled_pipeline
from tests.support.sql_queries import planned

START_US = (NOW_MS - 500 * DAY_MS) * 1000


def table(name):
    return Dataset("db", name)


def report(job, day, facts, phase="whole", **fields):
    return Report("jobs", job, "", START_US + day * DAY_MS * 1000, phase, facts, **fields)


def runs(day, target, sql, effect="defines", job=None, phase="whole", view=False, **facts):
    statement = replace(planned(sql), target=target and table(target), effect=effect)
    facts = Facts("sql", statements=(statement,), **facts)
    return report(job or target, day, facts, phase, defines_view=view)


def selects(day, sql, **options):
    return runs(day, None, sql, "reads", job="analyst", **options)


def has(day, name, columns="", **fields):
    dataset = name if isinstance(name, Dataset) else table(name)
    schema = Schema(dataset, tuple(Column(each, "int") for each in columns.split()), **fields)
    return report("ddl", day, Facts(), schemas=(schema,))


def names(name, column):
    return report("other", 0, Facts(mentions=(Mention(table(name), schema=(column,)),)))


def says(target, **sources):
    """A producer's own lineage: by source, the column that it copies."""
    inputs = tuple(Input(table(name), (Link(c, c, "direct"),)) for name, c in sources.items())
    return (Mention(table(target), written=True, column_lineage=inputs),)


def admitted(each):
    claimant = text_key("job", each.job_namespace, each.job_name)
    return Admitted(claimant, each, Origin("lineage", 0, 0), "lineage")


def send(pipeline, *reports):
    for message in map(admitted, reports):
        lane = pipeline.jobs[jobs_partition(message.claimant, len(pipeline.jobs))]
        pipeline.queues[lane].append(message)
    return pipeline.drain()


def after(*reports):
    pipeline = Pipeline()
    for each in reports:
        send(pipeline, each)
    return pipeline


def links(pipeline, target):
    return {
        f"{edge['source']['name']}.{link['source']}>{link['target'] or ''}"
        for edge in pipeline.edges()
        for link in edge["columns"]
        if edge["target"]["name"] == target
    }


def explained(pipeline, source, target):
    query = ExplainEdgeQuery(source, target)
    return explanation_json(query.answer("graph", pipeline.graph.store, pipeline.config).found)


def test_facts_and_claims_without_sql_keep_their_released_digests():
    assert Facts("spark").digest == digest_of(("spark", (), None, None))
    job, target = Job("jobs", "etl", ""), Ref(table("t"))
    assert Claim(job, target).digest == digest_of((job, target, (), False, None, ()))


def test_a_star_is_unknown_until_its_schema_comes():
    pipeline = after(runs(2, "t", "select * exclude (y) from s where x > 0"), names("s", "z"))
    assert pipeline.pairs() == {("s", "t")}
    assert verdict(pipeline, "s", "x") == "breaks"
    assert verdict(pipeline, "s", "z") == "unknown"
    assert any("not all resolved" in reason for reason in finding(pipeline, "s", "z").reasons)
    send(pipeline, has(3, "s", "x y z"))
    assert links(pipeline, "t") >= {"s.x>x", "s.z>z"}
    assert verdict(pipeline, "s", "z") == "breaks"


def test_an_unused_column_is_safe_once_a_schema_resolves_the_query():
    pipeline = after(runs(1, "t", "select x from a, b"), has(0, "a", "x y"), has(0, "b", "z"))
    assert [verdict(pipeline, *each) for each in ("ax", "ay", "bz")] == ["breaks", "safe", "safe"]
    assert verdict(pipeline, "b") == "breaks"


def test_a_column_that_the_schema_lacks_is_not_safe():
    pipeline = after(has(0, "s", "x"), names("s", "late"), runs(1, "t", "select * from s"))
    assert verdict(pipeline, "s", "late") == "unknown"


@pytest.mark.parametrize("first", [has(0, "s", "x"), has(0, "s", "x", maybe_stale=True)])
@pytest.mark.parametrize(
    ("use", "expected"),
    [
        (runs(1, "t", "select * from s"), "unknown"),
        (runs(1, "t", "select * from s", phase="failed"), "unknown"),
        (selects(1, "select * from s"), "unknown"),
        (runs(1, "t", "with q as (select * from s) select x from q"), "safe"),
    ],
)
def test_a_column_added_since_a_star_was_bound_is_not_safe(first, use, expected):
    assert verdict(after(first, use, has(3, "s", "x late")), "s", "late") == expected


def test_a_new_column_is_linked_by_the_next_run_and_goes_on_downstream():
    first = [runs(2, "v", "select * from s"), runs(3, "t", "select * from v")]
    pipeline = after(has(1, "s", "x"), *first)
    assert send(pipeline, has(4, "s", changes=(("", "y"),))) == []
    send(pipeline, runs(5, "v", "select * from s"))
    assert (links(pipeline, "v"), links(pipeline, "t")) == ({"s.x>x", "s.y>y"}, {"v.x>x"})
    send(pipeline, runs(6, "t", "select * from v"))
    assert send(pipeline, runs(7, "v", "select * from s")) == []
    assert links(pipeline, "t") == {"v.x>x", "v.y>y"}


def test_a_rerun_is_touched_and_rewrites_no_claim():
    pipeline = after(has(1, "s", "x"), runs(2, "t", "select * from s"))
    sent = pipeline.jobs[0].process([admitted(runs(3, "t", "select * from s"))]).messages
    assert [type(each) for each in sent if isinstance(each, Touched | Claimed)] == [Touched]
    assert pipeline.graph.process(sent).messages == []
    assert not [key for key in pipeline.graph.changed if key.startswith(text_key("claim"))]


def test_a_late_schema_comes_between_two_equal_ones():
    copies = [runs(day, f"t{day}", "select * from s") for day in (0, 2, 4, 6)]
    pipeline = after(has(1, "s", "a"), has(5, "s", "a"), *copies, has(3, "s", "b"))
    found = [links(pipeline, f"t{day}") for day in (0, 2, 4, 6)]
    assert found == [{"s.a>a"}, {"s.a>a"}, {"s.b>b"}, {"s.a>a"}]


def test_a_schema_that_may_be_stale_yields_to_any_other():
    pipeline = after(has(5, "s", "old", maybe_stale=True), runs(6, "t", "select * from s"))
    assert links(pipeline, "t") == {"s.old>old"}
    send(pipeline, runs(1, "s", "select 1 as fresh"))
    assert links(pipeline, "t") == {"s.fresh>fresh"}


def test_many_sightings_are_bounded_and_keep_each_change(monkeypatch):
    monkeypatch.setattr(schemas, "MAX_PERIODS", 8)
    seen = [has(day, "s", "b" if 10 <= day < 20 else "a") for day in range(60)]
    copies = [runs(day, f"t{day}", "select * from s") for day in (5, 15, 25)]
    pipeline = after(*copies, *seen)
    assert [links(pipeline, f"t{day}") for day in (5, 15, 25)] == [{"s.a>a"}, {"s.b>b"}, {"s.a>a"}]
    send(pipeline, *(has(day, "s", f"c{day}") for day in range(60, 90)))
    assert pipeline.graph.store.tables()["schema"] <= 8 + len(copies)


def test_a_cycle_stays_unresolved():
    pipeline = after(runs(1, "a", "select * from b"), runs(1, "b", "select * from a"))
    assert [job.sql for job in explained(pipeline, "a", "b").jobs] == ["unresolved"]


def test_a_changed_schema_binds_only_so_many_claims_in_a_batch(monkeypatch):
    monkeypatch.setattr(stage, "BINDINGS_PER_BATCH", 2)
    pipeline = after(*(runs(1, f"t{n}", "select * from s") for n in range(20)))
    sent = pipeline.jobs[0].process([admitted(has(0, "s", "x"))]).messages
    assert len(pipeline.graph.process(sent).messages) == 2 + len(sent)
    assert any("catching up" in reason for reason in finding(pipeline, "s", "x").reasons)
    pipeline.drain()
    assert all(links(pipeline, f"t{n}") == {"s.x>x"} for n in range(20))


def test_a_schema_follows_a_late_symlink_and_a_new_rule(tmp_path):
    path = Dataset("s3://lake", "wh/s")
    copies = [runs(1, "t", "select * from s"), runs(1, "u", "select * from r")]
    pipeline = after(has(0, path, "x"), has(0, Dataset("old", "r"), "y"), *copies)
    linked = Mention(path, symlinks=(Symlink(path, table("s")),))
    send(pipeline, report("spark", 2, Facts(mentions=(linked,))))
    assert links(pipeline, "t") == {"s.x>x"}
    pipeline.reconfigure(settings(tmp_path, '[naming.aliases]\n"old" = "db"'))
    pipeline.drain()
    assert links(pipeline, "u") == {"r.y>y"}


def test_a_schema_is_kept_while_its_table_has_an_edge():
    pipeline = after(has(0, "s", "x"), runs(1, "t", "select * from s"), has(0, "idle", "x"))
    pipeline.advance(2_000 * DAY_MS)
    assert send(pipeline, runs(2_400, "t", "select * from s")) == []
    assert pipeline.graph.store.tables()["schema-periods"] == 2


def test_counting_rows_uses_the_table_and_no_column():
    counts = [runs(1, "t", "select count(*) as n from s"), selects(1, "select count(*) from s")]
    pipeline = after(has(0, "s", "x"), *counts)
    assert (verdict(pipeline, "s"), verdict(pipeline, "s", "x")) == ("breaks", "safe")


def test_a_read_breaks_by_the_columns_that_it_names():
    pipeline = after(has(0, "a", "x y"), selects(1, "select x from a, b"))
    assert verdict(pipeline, "b", "x") == "unknown"
    send(pipeline, has(0, "b", "z"))
    assert [verdict(pipeline, *each) for each in ("ax", "ay", "bz")] == ["breaks", "safe", "safe"]


def test_a_reader_with_many_statements_loses_no_column():
    names = [f"c{n}" for n in range(30)]
    reads = [selects(1 + n, f"select {name} from a, b") for n, name in enumerate(names)]
    pipeline = after(has(0, "a", " ".join([*names, "idle"])), has(0, "b", "z"), *reads)
    assert {verdict(pipeline, "a", name) for name in names} == {"breaks"}
    assert verdict(pipeline, "a", "idle") == "unknown"
    within_limit = after(has(0, "a", " ".join([*names, "idle"])), has(0, "b", "z"), *reads[:20])
    assert verdict(within_limit, "a", "idle") == "safe"


def test_a_failed_statement_makes_no_edge_or_schema_and_is_a_use():
    failed = runs(1, "t", "select x from a, b", phase="failed")
    pipeline = after(has(0, "a", "x y"), has(0, "b", "z"), failed, runs(2, "u", "select * from t"))
    assert (pipeline.pairs(), links(pipeline, "u")) == ({("t", "u")}, set())
    assert (verdict(pipeline, "a", "x"), verdict(pipeline, "a", "y")) == ("unknown", "safe")


def test_consulting_the_target_makes_no_edge_and_is_a_use():
    sql = "select s.x from s where s.x > (select max(t.seen) from t)"
    pipeline = after(runs(1, "t", sql, "changes"))
    assert pipeline.pairs() == {("s", "t")}
    assert verdict(pipeline, "t", "seen") == "unknown"


def test_a_view_is_blind_only_if_an_engine_may_have_named_its_table():
    view = runs(1, "v", "select x, y from s", view=True)
    pipeline = after(view, selects(2, "select x from v"))
    assert (verdict(pipeline, "v", "x"), verdict(pipeline, "v", "y")) == ("breaks", "safe")
    send(pipeline, report("spark", 3, Facts(mentions=says("t", s="y"))))
    assert verdict(pipeline, "v", "y") == "unknown"


@pytest.mark.parametrize(
    ("sql", "from_plan", "origins"),
    [
        ("select y from s", False, {"y": ("sql",)}),
        ("select *, 1 as one from known", False, {"k": ("schema",)}),
        ("select y, * from s", False, {"x": ("event",), "y": ("sql",)}),
        ("select x, y from s", True, {"x": ("event", "sql"), "y": ("sql",)}),
    ],
)
def test_which_wins_and_where_each_link_came_from(sql, from_plan, origins):
    run = runs(1, "t", sql, mentions=says("t", s="x", cte="x"), from_plan=from_plan)
    pipeline = after(has(0, "known", "k"), run)
    source = sql.split()[-1]
    assert pipeline.pairs() == {(source, "t")} | ({("cte", "t")} if from_plan else set())
    (job,) = explained(pipeline, source, "t").jobs
    assert {link.source: link.origins for link in job.columns} == origins


def test_a_newer_definition_ends_another_jobs_and_leaves_inserts():
    old = runs(1, "t", "select x from a", job="log")
    insert = runs(2, "t", "select x from c", "changes", job="load")
    pipeline = after(old, insert, runs(3, "t", "select x from b", job="manifest"))
    assert pipeline.pairs() == {("b", "t"), ("c", "t")}
    assert "manifest defined the target anew" in explained(pipeline, "a", "t").reason
    send(pipeline, runs(4, "t", "select x from a", job="log"))
    assert pipeline.pairs() == {("a", "t"), ("c", "t")}


def test_two_jobs_with_one_definition_do_not_flap():
    texts = {"log": "select x from a", "events": "with q as (select a.x from a) select * from q"}
    days = [runs(day, "t", texts[job], job=job) for day, job in enumerate([*texts] * 3)]
    pipeline = after(*days[:2])
    assert [change for each in days[2:] for change in send(pipeline, each)] == []
    assert [len(edge["jobs"]) for edge in pipeline.edges()] == [2]


def test_a_dry_run_uses_the_schemas_of_its_file_and_marks_the_rest():
    texts = ["create table t as select * from a, b", "create table a (x int)"]
    values = (json.dumps({"sql": text}).encode() for text in texts)
    records = [Record("lineage", 0, n, None, None, value) for n, value in enumerate(values)]
    (claim,) = result_json(dry_run(records, Config(), NOW_MS)[0]).claims
    assert [(len(each.columns), each.unresolved) for each in claim.sources] == [
        (1, False),
        (0, True),
    ]


def random_history(rng):
    names = "abcde"
    queries = ["select * from {}", "select x, y from {}", "select z, q.x from {} p, {} q"]
    queries += ["select p.*, q.y as w from {} p join {} q using (x)", "select count(*) n from {}"]
    for _ in range(40):
        day, name = rng.randrange(12), rng.choice(names)
        sql = rng.choice(queries).format(*rng.sample(names, 2))
        yield rng.choice(
            [
                has(day, name, " ".join(rng.sample("xyzw", rng.randint(1, 4)))),
                has(day, name, changes=(rng.choice([("", "v"), ("y", ""), ("z", "u")]),)),
                runs(day, name, sql, job=rng.choice(["log", "dbt"])),
                runs(day, name, sql, "changes", job="load"),
                runs(day, name, sql, job="log", phase="failed"),
                selects(day, sql),
            ]
        )


@pytest.mark.parametrize("seed", range(8))
def test_order_repeats_batches_and_partitions_change_nothing(seed, monkeypatch):
    def outcome(pipeline):
        assert fold(pipeline.changes) == pipeline.edges()
        verdicts = [verdict(pipeline, name, column) for name in "abcde" for column in "xzv"]
        return [edge | {"version": 0} for edge in pipeline.edges()], verdicts

    rng = random.Random(seed)
    history = list(random_history(rng))
    at_once = Pipeline()
    send(at_once, *history)
    expected = outcome(at_once)
    assert any(edge["columns"] for edge in expected[0])
    monkeypatch.setattr(stage, "BINDINGS_PER_BATCH", 1)
    for attempt in range(2):
        pipeline = shuffled_pipeline(seed * 10 + attempt)
        send(pipeline, *rng.sample(history * 2, 2 * len(history)))
        assert outcome(pipeline) == expected
