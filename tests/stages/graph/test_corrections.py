"""The operator's rules, each written as in a configuration file."""

import pytest

from streamproc.config.loading import ConfigError, load_config
from streamproc.config.settings import Config
from tests.support.driver import Pipeline, fold
from tests.support.events import dataset, run_event


@pytest.fixture
def naming(tmp_path):
    def load(text):
        (tmp_path / "rules.toml").write_text(f"[naming]\n{text}")
        return load_config(tmp_path / "rules.toml")

    return load


@pytest.fixture
def corrected(naming):
    """The edges once a rule has come after its events. Undoing it must restore the graph."""

    def check(rule, *events):
        early, late = Pipeline(naming(rule)), Pipeline()
        early.send(*events)
        late.send(*events)
        before = unversioned(late)
        late.reconfigure(naming(rule))
        assert late.drain() and "resolved again" in late.alarms[0]
        assert unversioned(late) == unversioned(early)
        late.reconfigure(Config())
        late.drain()
        assert unversioned(late) == before and fold(late.changes) == late.edges()
        return early

    return check


def unversioned(pipeline):
    return [{**edge, "version": None} for edge in pipeline.edges()]


def test_an_alias_joins_two_namespaces_under_the_new_ones_rules(corrected):
    thrift = dataset("DB.Orders", namespace="other://thrift:10000")
    pipeline = corrected(
        'aliases = { "other://thrift:10000" = "hive://metastore" }',
        run_event(["db.a"], ["db.orders"]),
        run_event([thrift], ["db.z"], job="2"),
    )
    assert pipeline.pairs() == {("db.a", "db.orders"), ("db.orders", "db.z")}


def test_an_alias_also_applies_to_symlinks(corrected):
    old = dataset("orders/data", namespace="s3://old", symlink="db.orders")
    pipeline = corrected(
        'aliases = { "s3a://old" = "s3://lake" }',
        run_event([], [old]),
        run_event(["orders/data"], ["db.z"], job="2"),
    )
    assert pipeline.pairs() == {("db.orders", "db.z")}


def test_aliases_in_a_circle_still_join(corrected):
    rule = 'aliases = { "x://a" = "x://b", "x://b" = "x://a" }'
    events = [run_event([dataset("t", namespace=f"x://{n}")], ["db.z"], job=n) for n in "ab"]
    assert len(corrected(rule, *events).edges()) == 1


def test_a_rewrite_makes_dated_tables_one_after_their_paths_have_found_them(corrected):
    events = [
        event
        for day in ("20261224", "20261225")
        for event in (
            run_event(["db.a"], [dataset(f"wh/tmp_{day}", symlink=f"db.tmp_{day}")], run=day),
            run_event([f"wh/tmp_{day}"], ["db.z"], job=day),
        )
    ]
    pipeline = corrected(r"rewrites = [{ match = 'tmp_\d{8}', to = 'tmp_{date}' }]", *events)
    assert pipeline.pairs() == {("db.a", "db.tmp_{date}"), ("db.tmp_{date}", "db.z")}


@pytest.mark.parametrize(
    "pattern",
    ['"scratch.*"', '"hive://*/scratch.*"', '{ namespace = "hive://*", name = "scratch.*" }'],
)
def test_an_ignored_dataset_has_no_edges(corrected, pattern):
    event = run_event(["db.a", "scratch.b"], ["db.t", "scratch.u"])
    assert corrected(f"ignore = [{pattern}]", event).pairs() == {("db.a", "db.t")}


def test_disregarding_a_symlink_ends_an_ambiguity_and_overrules_its_own_run(corrected):
    pipeline = corrected(
        'disregard_symlinks = [{ path = "s3://lake/wh/t", table = "db.wrong" }]',
        run_event(["db.a"], [dataset("wh/t", symlink="db.right")]),
        run_event(["db.b"], [dataset("wh/t", symlink="db.wrong")], job="2"),
        run_event(["wh/t"], ["db.z"], job="3"),
    )
    assert pipeline.pairs() == {("db.a", "db.right"), ("db.b", "db.right"), ("db.right", "db.z")}


def test_an_edge_or_one_of_its_links_is_suppressed(corrected):
    output = dataset("db.t", columns={"x": [("db.a", "p"), ("db.a", "q"), ("db.b", "p")]})
    (edge,) = corrected(
        'suppress = [{ source = "db.b", target = "db.t" },'
        ' { source = "db.a", target = "db.t", source_column = "Q", target_column = "x" }]',
        run_event(["db.a", "db.b"], [output]),
    ).edges()
    assert (edge["source"]["name"], [link["source"] for link in edge["columns"]]) == ("db.a", ["p"])


def test_a_configured_mount_serves_events_that_bring_none(corrected):
    pipeline = corrected(
        'mounts = { "/mnt" = "s3://lake/any", "/mnt/raw" = "s3a://lake/raw/" }',
        run_event(["/mnt/raw/t"], ["db.x"]),
        run_event(["/mnt/raw/t"], ["db.y"], job="2", mounts={"/mnt/raw": "s3://lake/own"}),
    )
    assert pipeline.pairs() == {("raw/t", "db.x"), ("own/t", "db.y")}


def test_a_warehouse_names_a_path_that_no_event_links(corrected):
    pipeline = corrected(
        'warehouses = { "s3://lake/wh" = "hive://metastore:9083" }',
        run_event(["wh/shop.db/orders/day=1", "wh/plain", "wh/shop.db/moved"], ["db.t"]),
        run_event([], [dataset("wh/shop.db/moved", symlink="shop.real")], job="2"),
    )
    assert {source for source, _ in pipeline.pairs()} == {
        "shop.orders",
        "default.plain",
        "shop.real",
    }


def test_a_job_event_declares_an_edge_that_no_engine_reports():
    pipeline = Pipeline()
    pipeline.send(run_event(["db.a"], ["db.t"], run=None))
    assert pipeline.pairs() == {("db.a", "db.t")}


def test_hives_columns_have_one_case_whichever_engine_names_them():
    pipeline = Pipeline()
    for column in ("Total", "total"):
        output = dataset("db.t", columns={column: [("raw/in", "Amount")]})
        pipeline.send(run_event(["raw/in"], [output], job=column))
    assert pipeline.edges()[0]["columns"] == [
        {"source": "Amount", "target": "total", "kind": "direct"}
    ]


@pytest.mark.parametrize(
    ("rule", "named"),
    [
        ("rewrites = [{ match = '(', to = '' }]", r"naming.rewrites\[0\]: not a regular"),
        (r"rewrites = [{ match = 'a', to = '\2' }]", r"naming.rewrites\[0\]: not a regular"),
        ("mounts = { '/mnt/raw' = 'nonsense' }", "lead to a storage URL"),
        ("warehouses = { '/user/hive/warehouse' = 'hive://m' }", "must be a URL"),
        ("ignore = ['s3a://lake/wh/*']", "write s3://"),
        ("disregard_symlinks = [{}]", "needs a path or a table"),
        ("suppress = [{ source = 'a' }]", r"suppress\[0\].target: missing key"),
    ],
)
def test_a_wrong_rule_is_named(naming, rule, named):
    with pytest.raises(ConfigError, match=named):
        naming(rule)
