"""DataHub's URNs: the crawlers' own, unless that would merge the datasets of two servers."""

import os

import pytest

os.environ["DATAHUB_TELEMETRY_ENABLED"] = "false"

from datahub.emitter.mce_builder import make_dataset_urn, make_schema_field_urn
from datahub.ingestion.source.bigquery_v2.bigquery_audit import BigqueryTableIdentifier

from streamproc.model.datasets import Dataset
from streamproc.naming.canonical import normalize
from streamproc.sinks.datahub.settings import DataHubSettings, NamespaceRule
from streamproc.sinks.datahub.urns import Urns
from streamproc.sinks.delivery import queue
from tests.support.catalogs.datahub_server import Gms, PatchedGms
from tests.support.catalogs.rig import Rig, makes, makes_nothing
from tests.support.events import dataset

PROD, STAGING = "postgres://prod:5432", "postgres://staging:5432"
ORDERS, TOTALS = "shop.public.orders", "shop.public.totals"


@pytest.fixture(params=[Gms, PatchedGms])
def rig(request, tmp_path):
    with request.param() as stand_in:
        yield Rig(tmp_path, stand_in)


def urns(*rules):
    return Urns(DataHubSettings(type="datahub", file="p.json", namespaces=rules))


def copies(source, target):
    """Each is a namespace and a name."""
    event = makes("db.b", "db.a", job=" ".join(target))
    event["inputs"], event["outputs"] = ([dataset(n, namespace=s)] for s, n in (source, target))
    return event


def stops(target):
    event = makes_nothing("db.b", job=" ".join(target))
    named = {"namespace": target[0], "name": target[1]}
    event["outputs"][0] |= named
    event["job"]["facets"]["lineage"]["entries"][0] |= named
    return event


def pg(name, env="PROD"):
    return make_dataset_urn("postgres", name, env)


@pytest.mark.parametrize(
    ("namespace", "name", "platform", "crawled"),
    [
        (
            "awsathena://athena.eu-west-1.amazonaws.com",
            "AwsDataCatalog.sales.Orders",
            "athena",
            "sales.orders",
        ),
        ("oracle://db:1521", "ORCLPDB.HR.EMPLOYEES", "oracle", "hr.employees"),
        ("oracle://db:1521", 'HR."Staff"', "oracle", "hr.Staff"),
        ("snowflake://org-acct", 'shop.public."orders"', "snowflake", "shop.public.orders"),
        ("mssql://db:1433", "Shop.dbo.[Orders.Old]", "mssql", "shop.dbo.orders.old"),
        ("bigquery", "proj.ds.events_20260101", "bigquery", "proj.ds.events"),
        ("pubsub", "topic:proj:t", "pubsub", "proj.t"),
        ("pubsub", "subscription:proj:t", "pubsub", "subscription:proj:t"),
    ],
)
def test_names_are_the_crawlers_defaults(namespace, name, platform, crawled):
    assert urns().dataset(normalize(namespace, name)) == make_dataset_urn(platform, crawled)


def test_a_local_warehouses_folder_is_in_the_name_and_not_the_platform():
    table = Dataset("file:/tmp/wh", "default.orders")
    assert urns().dataset(table) == make_dataset_urn("file", "/tmp/wh/default.orders")


@pytest.mark.parametrize("stem", ["events", "events_", "events__", "v2_", "v2", ""])
def test_bigquery_names_are_those_of_the_crawlers_code(stem):
    dates = ("20260101", "20261301", "2026010100", "*", "2026*")
    for ending in ("x", "x_", *dates, "x$20260101", "x$__NULL__", "x@1624046611000", "x@-36-"):
        name = f"proj.ds.{stem}{ending}"
        table = BigqueryTableIdentifier.from_string_name(name).get_table_display_name()
        expected = make_dataset_urn("bigquery", f"proj.ds.{table}")
        assert urns().dataset(normalize("bigquery", name)) == expected


def test_oracle_can_keep_its_database_and_lowers_only_upper_case_columns():
    rule = NamespaceRule("oracle://*", with_database=True)
    names = urns(rule).for_dataset(normalize("oracle://db:1521", "ORCLPDB.HR.EMPLOYEES"))
    assert names.urn == make_dataset_urn("oracle", "orclpdb.hr.employees")
    assert names.field("HIRED") == make_schema_field_urn(names.urn, "hired")
    assert names.field("Hired") == make_schema_field_urn(names.urn, "Hired")


@pytest.mark.parametrize("room", [2000, 2])
def test_a_table_is_kept_apart_while_a_second_server_has_its_name(rig, caplog, monkeypatch, room):
    monkeypatch.setattr(queue, "MAX_QUEUED_PER_COMMIT", room)
    rig.configure(max_removals=1)
    rig.run(copies((PROD, ORDERS), (PROD, TOTALS)))
    assert rig.stand_in.edges() == {(pg(ORDERS), pg(TOTALS))}
    assert "same URN" not in caplog.text

    trial = (STAGING, "shop.public.trial")
    rig.run(copies((STAGING, ORDERS), trial))
    ours, theirs = pg(f"prod:5432.{ORDERS}"), pg(f"staging:5432.{ORDERS}")
    assert rig.stand_in.edges() == {(ours, pg(TOTALS)), (theirs, pg(trial[1]))}
    assert "same URN" in caplog.text
    assert rig.json("resolve", PROD, ORDERS)["sinks"]["datahub"]["urn"] == ours
    rig.command("sinks", "diff")

    rig.run(stops(trial))
    assert rig.stand_in.edges() == {(pg(ORDERS), pg(TOTALS))}


def test_a_rule_for_one_server_gives_the_other_its_crawlers_names(rig):
    events = [copies((server, ORDERS), (server, TOTALS)) for server in (PROD, STAGING)]
    rig.run(*events, options=["--no-sinks"])
    assert pg(f"prod:5432.{ORDERS}") in rig.json("sinks", "plan")["unknown"]
    rig.run()
    assert len(rig.stand_in.edges()) == 2
    rig.configure(namespaces=[{"namespace": STAGING, "env": "STG"}], max_removals=0)
    rig.run()
    assert rig.stand_in.edges() == {(pg(ORDERS, env), pg(TOTALS, env)) for env in ("PROD", "STG")}
    rig.configure(exclude=[f"{STAGING}/*"])
    rig.run()
    assert rig.stand_in.edges() == {(pg(ORDERS), pg(TOTALS))}


def test_servers_that_share_an_instance_share_an_edge_until_both_lose_it(rig):
    rig.configure(namespaces=[{"namespace": "postgres://*", "instance": "one"}])
    rig.run(*(copies((server, ORDERS), (server, TOTALS)) for server in (PROD, STAGING)))
    rig.run(stops((STAGING, TOTALS)))
    assert rig.stand_in.edges() == {(pg(f"one.{ORDERS}"), pg(f"one.{TOTALS}"))}


def test_an_old_shard_does_not_take_its_tables_edge_with_it(rig):
    shards = [("bigquery", f"p.d.events_2026010{day}") for day in (1, 2)]
    rig.run(*(copies((PROD, ORDERS), shard) for shard in shards))
    rig.run(stops(shards[0]))
    assert rig.stand_in.edges() == {(pg(ORDERS), make_dataset_urn("bigquery", "p.d.events"))}
    rig.run(stops(shards[1]))
    assert rig.stand_in.edges() == set()


@pytest.mark.parametrize(
    ("first", "second", "datasets"),
    [
        (("kafka://a:9092", "t"), ("kafka://b:9092", "t"), 2),
        (("kafka://a:9092", "t"), ("kafka", "t"), 1),
        (("kafka://kafka-1:9092", "t"), ("kafka://kafka-2:9092", "t"), 1),
        (("kafka://b-1.prod:9092", "t"), ("kafka://b-2.staging:9092", "t"), 2),
        (("kafka://10.0.0.1:9092", "t"), ("kafka://11.0.0.1:9092", "t"), 2),
        (("oracle://a:1521", "LIVE.HR.T"), ("oracle://b:1521", "TRIAL.HR.T"), 2),
        (("oracle://a:1521", "LIVE.HR.T"), ("oracle://a:1521", "TRIAL.HR.T"), 2),
        (("oracle://a:1521", "LIVE.HR.T"), ("oracle://a:1521", "HR.T"), 1),
        (("awsathena://a", "s.t"), ("awsathena://a", "other.s.t"), 2),
        (("arn:aws:glue:eu-west-1:1", "table/d/t"), ("arn:aws:glue:eu-west-1:2", "table/d/t"), 2),
        (("abfss://c@a.dfs.core.windows.net", "/t"), ("abfss://c@b.dfs.core.windows.net", "/t"), 2),
        (
            ("abfss://c@a.dfs.core.windows.net", "/t"),
            ("wasbs://c@a.blob.core.windows.net", "/t"),
            1,
        ),
    ],
)
def test_whatever_a_urn_leaves_out_keeps_datasets_apart(tmp_path, first, second, datasets):
    with Gms() as gms:
        rig = Rig(tmp_path, gms)
        rig.run(copies(first, (PROD, ORDERS)))
        ((alone, _),) = gms.edges()
        rig.run(copies(second, (PROD, TOTALS)))
        sources = {source for source, _ in gms.edges()}
        assert (len(sources), alone in sources) == (datasets, datasets == 1)
