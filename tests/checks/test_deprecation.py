"""What stops counting as a table is given up, and what must go on counting."""

from datetime import UTC, datetime
from itertools import permutations

import pytest

from streamproc.checks.sql.change import Change, ChangedFile
from streamproc.checks.sql.query import judge
from streamproc.config.settings import Sql
from streamproc.queries.datasets.unused import UnusedQuery
from streamproc.queries.graph.as_of import PastView
from streamproc.queries.graph.explain_edge import ExplainEdgeQuery
from streamproc.queries.graph.view import KnownView
from streamproc.queries.jobs.retirement import RetirementsQuery
from tests.support.answers import finding, settings
from tests.support.driver import DAY_MS, NOW_MS, Pipeline
from tests.support.events import METASTORE
from tests.support.statements import DAY_S, select, spark, table

MIDNIGHT_S = NOW_MS // DAY_MS * DAY_S
RELATIONSHIP = "relationships_orders_customer_id__id__ref_customers_"


def at(day):
    return int(MIDNIGHT_S + day * DAY_S)


def run(job, inputs, outputs, day, **options):
    return spark(job, inputs, outputs, time_s=at(day), **options)


def drop(name, day):
    return run("cleanup", [], [table(name, lifecycle="DROP")], day)


def retirement(job, day, reason="moved to v2"):
    time = datetime.fromtimestamp(at(day), UTC).isoformat()
    return {"retiredJob": {"namespace": "jobs", "name": job}, "reason": reason, "time": time}


def dbt(name, kind, inputs, outputs):
    event = run(name, inputs, outputs, -2)
    event["job"]["facets"]["jobType"] |= {"integration": "DBT", "jobType": kind}
    return event


def dbt_tests(job, model, *tests):
    results = [
        {"assertion": name.split("_")[0], "name": name, "column": column, "success": True}
        for name, column in tests
    ]
    facets = {"inputFacets": {"dataQualityAssertions": {"assertions": results}}}
    return dbt(job, "TEST", [table(f"db.{model}") | facets], [])


MADE = run("load", [], [table("db.old", schema=["a"])], -90)
MODELS = [
    dbt(f"model.shop.{name}", "MODEL", [], [f"db.{name}"]) for name in ("orders", "customers")
]


@pytest.fixture
def after(tmp_path):
    config = settings(tmp_path)

    def pipeline_of(*events):
        pipeline = Pipeline(config)
        for event in (MADE, *events):
            pipeline.send(event)
        assert not pipeline.dead_letters
        return pipeline

    return pipeline_of


def verdict(pipeline, name="db.old"):
    """That of `check`, with which `check --changed` and `unused` must agree."""
    store, config = pipeline.graph.store, pipeline.config
    found = finding(pipeline, name).verdict
    change = Change(
        (ChangedFile("drop.sql", f"DROP TABLE {name}", ""),),
        Sql(dialect="hive", namespace=METASTORE),
    )
    assert judge(store, config, change).verdict == found
    unused = UnusedQuery().read(KnownView(store), config).datasets
    assert (name in [each.dataset.name for each in unused]) == (found == "safe")
    return found


def test_own_tests_are_listed_apart(after):
    pipeline = after(
        *MODELS, dbt_tests("db.shop.orders.test", "orders", ("unique_orders_id", "id"))
    )
    assert verdict(pipeline, "db.orders") == "safe"
    for column in (None, "id"):
        found = finding(pipeline, "db.orders", column)
        assert ([each.reader.name for each in found.tests], found.readers) == (
            ["shop.orders.test"],
            [],
        )


@pytest.mark.parametrize("listed_under", ["orders", "customers"])
def test_a_relationships_test_breaks_the_table_that_it_refers_to(after, listed_under):
    tests = dbt_tests(f"db.shop.{listed_under}.test", listed_under, (RELATIONSHIP, "customer_id"))
    pipeline = after(*MODELS, tests)
    assert verdict(pipeline, "db.customers") == "breaks"
    assert verdict(pipeline, "db.orders") == "safe"


def test_a_relationships_test_with_a_name_of_its_own_may_be_of_another_table(after):
    tests = dbt_tests("db.shop.customers.test", "customers", ("relationships_hold", "customer_id"))
    assert verdict(after(*MODELS, tests), "db.customers") == "breaks"


BOTH = "select 1 from db.orders o join db.customers c on o.id = c.id"


def custom_test(job="db.shop.orders.test", **more):
    result = {"assertion": "shop.agrees", "name": "unique_totals", "success": True, **more}
    facets = {"inputFacets": {"dataQualityAssertions": {"assertions": [result]}}}
    return dbt(job, "TEST", [table("db.orders") | facets], [])


def logged_test(sql):
    test = custom_test("test.shop.unique_totals")
    query = dbt("test.shop.unique_totals.sql.1", "SQL", [], [])
    query["job"]["facets"]["sql"] = {"query": sql}
    parent = {"job": {"namespace": "jobs", "name": test["job"]["name"]}, "run": dict(test["run"])}
    query["run"] = {"runId": "query", "facets": {"parent": parent}}
    return [query, test]


def manifest_test(*tables):
    node = {"dbt_unique_id": "test.shop.unique_totals", "namespace": METASTORE, "adapter": "hive"}
    time = datetime.fromtimestamp(at(-2), UTC).isoformat()
    return node | {"time": time, "depends_on": [["db", each] for each in tables]}


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        pytest.param([custom_test(content=BOTH)], "breaks", id="SQL of both"),
        pytest.param([custom_test(content="select 1 from db.orders")], "safe", id="SQL of one"),
        pytest.param([custom_test()], "unknown", id="no SQL"),
        pytest.param([custom_test(content="{{ agrees() }}")], "unknown", id="not compiled"),
        pytest.param([custom_test(assertion="dbt_utils.accepted_range")], "safe", id="well known"),
        pytest.param([custom_test("test.shop.unique_totals")], "unknown", id="no query logged"),
        pytest.param(logged_test(BOTH), "breaks", id="query of both"),
        pytest.param(logged_test("select 1 from db.orders"), "safe", id="query of one"),
        pytest.param([manifest_test("orders", "customers")], "breaks", id="manifest of both"),
        pytest.param([custom_test(), manifest_test("orders")], "safe", id="manifest of one"),
    ],
)
def test_a_custom_test_is_a_tables_own_only_if_it_reads_nothing_else(after, events, expected):
    pipeline = after(*MODELS, *events)
    assert [verdict(pipeline, name) for name in ("db.customers", "db.orders")] == [expected] * 2


def test_a_test_with_no_sql_leaves_other_servers_alone_and_ends_when_retired(after):
    far = run("load", [], [table("db.far", namespace="hive://other:9083")], -2)
    pipeline = after(*MODELS, far, custom_test())
    assert finding(pipeline, "db.far").verdict == "safe"
    assert verdict(pipeline, "db.customers") == "unknown"
    pipeline.send(retirement("shop.orders.test", -1))
    assert verdict(pipeline, "db.customers") == "safe"


COPY = run("copy", ["db.old"], ["db.copy"], -10)


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        pytest.param([drop("db.copy", -5)], "safe", id="dead end"),
        pytest.param(
            [run("on", ["db.copy"], ["db.far"], -9), drop("db.copy", -5)],
            "breaks",
            id="live beyond",
        ),
        pytest.param(
            [run("on", ["db.copy"], ["db.far"], -9), drop("db.copy", -5), drop("db.far", -4)],
            "safe",
            id="dropped beyond",
        ),
        pytest.param([drop("db.copy", -9.99)], "breaks", id="dropped by its own pipeline"),
        pytest.param([drop("db.copy", -15), drop("db.copy", -5)], "breaks", id="made again"),
        pytest.param(
            [drop("db.copy", -5), run("copy", ["db.old"], ["db.copy"], -4, state="FAIL")],
            "unknown",
            id="its job still tries",
        ),
    ],
)
def test_a_dropped_consumer(after, events, expected):
    assert verdict(after(COPY, *events)) == expected


@pytest.mark.parametrize(
    ("job", "days", "expected"),
    [
        ("report", [-50], "safe"),
        ("report", [-30], "breaks"),
        ("report", [-80, -50], "breaks"),
        ("spark_shell.collect_limit", [-50], "breaks"),
    ],
)
def test_a_reader_that_has_moved_counts_as_long_as_any_use(after, job, days, expected):
    reads = [run(job, ["db.old"], [], day) for day in days]
    assert verdict(after(*reads, run(job, ["db.new"], [], -1))) == expected


def test_a_readers_runs_on_another_server_replace_nothing(after):
    staging = table("db.old", namespace="hive://staging:9083")
    pipeline = after(run("report", ["db.old"], [], -50), run("report", [staging], [], -1))
    assert finding(pipeline, f"{METASTORE}/db.old").verdict == "breaks"


@pytest.mark.parametrize("outputs", [[], ["db.copy"]])
@pytest.mark.parametrize(
    "elsewhere",
    [
        table("db.trial", namespace="hive://staging:9083"),
        table("db.trial", namespace="hive://blue:9083"),
        table("dbt_dev.old"),
    ],
)
def test_only_runs_in_its_own_environment_replace_a_use(after, elsewhere, outputs):
    trials = [run("report", [elsewhere], outputs, day) for day in (-40, -30, -20, -1)]
    pipeline = after(run("report", ["db.old"], outputs, -50), *trials)
    assert verdict(pipeline) != "safe"
    pipeline.send(*(run("report", ["db.new"], outputs, day) for day in (-45, -44)))
    assert verdict(pipeline) != "safe"
    pipeline.send(run("report", ["db.new"], outputs, -2))
    assert verdict(pipeline) == "safe"


def test_a_later_read_ends_a_users_retirement_and_brings_back_no_older_read(after):
    pipeline = after(select("ann", "db.old.a", time_s=at(-9)))
    (user,) = (each.reader for each in finding(pipeline, "db.old").readers)
    job = {"namespace": user.namespace, "name": user.name}
    pipeline.send(retirement("", -5) | {"retiredJob": job})

    def is_retired():
        query = RetirementsQuery([(user.namespace, user.name)])
        return query.read(KnownView(pipeline.graph.store), pipeline.config) != [None]

    pipeline.send(select("ann", "db.new.a", time_s=at(-6)))
    assert is_retired()
    pipeline.send(select("ann", "db.new.a", time_s=at(-4)))
    assert not is_retired()
    assert finding(pipeline, "db.old").readers == []


def test_a_persons_other_queries_replace_nothing(after):
    queries = select("ann", "db.old.a", time_s=at(-80)), select("ann", "db.new.a", time_s=at(-1))
    assert verdict(after(*queries)) == "breaks"


@pytest.mark.parametrize("outputs", [["db.copy"], []])
@pytest.mark.parametrize(
    ("last", "expected"),
    [
        (run("copy", ["db.old"], [], -3.6, state="FAIL"), {"safe"}),
        (run("copy", ["db.old"], [], -3.4, state="START"), {"unknown", "breaks"}),
        (run("copy", ["db.other"], ["db.another"], -3.4), {"unknown", "breaks"}),
    ],
)
def test_only_a_later_run_undoes_a_retirement_even_on_its_day(after, outputs, last, expected):
    events = run("copy", ["db.old"], outputs, -3.7), retirement("copy", -3.5), last
    (found,) = {verdict(after(*order, *order)) for order in permutations(events)}
    assert found in expected


def test_an_edge_goes_and_comes_back_and_the_past_has_both(after):
    pipeline = after(COPY)
    assert [change["op"] for change in pipeline.send(retirement("copy", -5))] == ["remove"]
    assert pipeline.send(COPY, run("copy", ["db.old"], ["db.copy"], -6)) == []
    assert [c["op"] for c in pipeline.send(run("copy", ["db.old"], ["db.copy"], -3))] == ["add"]
    views = (PastView(pipeline.graph.store, at(day) * 1000) for day in (-7, -4, -2))
    assert [len(list(view.edges())) for view in views] == [1, 0, 1]


@pytest.mark.parametrize("order", [1, -1])
def test_explain_gives_the_reason_without_secrets(after, order):
    pipeline = after(*[COPY, retirement("copy", -5, "see https://ann:pw@wiki/v2")][::order])
    view = KnownView(pipeline.graph.store)
    found = ExplainEdgeQuery("db.old", "db.copy").read(view, pipeline.config).found
    assert found.status == "removed"
    assert found.reason.startswith("copy was retired at")
    assert found.reason.endswith('"see https://wiki/v2"')


def test_a_retirement_from_the_future_is_refused(after):
    pipeline = after(COPY)
    assert pipeline.send(retirement("copy", (NOW_MS // 1000 - MIDNIGHT_S + 3600) / DAY_S)) == []
    assert [each.cause for each in pipeline.dead_letters] == ["time in the future"]
