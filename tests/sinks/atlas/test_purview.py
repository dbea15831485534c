"""What the Purview and Atlas sinks do beyond the contract."""

import json
import ssl
from urllib.parse import parse_qsl

import pytest
import trustme

from streamproc.sinks.atlas import processes
from tests.support.catalogs.atlas_server import PLACEHOLDER, PROCESS, AtlasServer, PurviewServer
from tests.support.catalogs.rig import Rig, makes, makes_nothing, wait_for
from tests.support.catalogs.standins import StandIn, require
from tests.support.commands import streamproc
from tests.support.events import dataset, run_event

LAKE = "abfss://raw@acct.dfs.core.windows.net"
URL = "https://acct.dfs.core.windows.net/raw"
PATH, SET = "azure_datalake_gen2_path", "azure_datalake_gen2_resource_set"
GUID = "0a1b2c3d-0000-4000-8000-0123456789ab"


@pytest.fixture
def rig(tmp_path):
    with PurviewServer() as stand_in:
        yield Rig(tmp_path, stand_in)


def reads(path, **options):
    return run_event([dataset(path, namespace=LAKE)], ["db.out"], **options)


def inputs(server):
    return [end for process in server.live(PROCESS) for end in server.ends(process, "inputs")]


def resolve(tmp_path, namespace, name, settings="", before=""):
    """Offline, and with no credentials."""
    (config := tmp_path / "resolve.toml").write_text(
        f'{before}\n[[sinks]]\ntype = "purview"\nurl = "https://a.invalid"\n{settings}'
    )
    result = streamproc("resolve", namespace, name, "--json", "--config", str(config))
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)["sinks"]["purview"]


def test_every_name_of_the_accelerators_comes_out(corpus, tmp_path):
    cases = json.loads((corpus / "purview/names.json").read_text())
    assert len(cases) == 32
    for case in cases:
        event = run_event(
            [dataset(case["name"], namespace=case["namespace"])],
            ["db.out"],
            mounts={m["mountPoint"]: m["source"] for m in case.get("mounts", ())},
        )
        (edge,) = streamproc("run", "-", input=json.dumps(event)).stdout.splitlines()
        host = f'workspace_host = "{case.get("workspace_host", "unused")}"'
        found = resolve(tmp_path, *json.loads(edge)["source"].values(), host)
        expected = case["expected_qualified_name"]
        expected = expected.lower() if expected.startswith("mssql://") else expected
        assert found == {"type": case["expected_type"], "qualified_name": expected}


@pytest.mark.parametrize(
    ("namespace", "name", "kind", "qualified_name", "confirmed"),
    [
        (
            "sqlserver://s.database.windows.net;database=a",
            "b.[s].t",
            "azure_sql_table",
            "mssql://s.database.windows.net/b/s/t",
            True,
        ),
        ("sqlserver://own;database=a", "[s].t", "mssql_table", "mssql://own/a/s/t", False),
        (
            "snowflake://org-a",
            "d.s.t",
            "snowflake_table",
            "snowflake://org-a.snowflakecomputing.com/databases/D/schemas/S/tables/T",
            True,
        ),
        (
            "s3a://lake",
            "/raw/a/part-00000.parquet",
            "aws_s3_v2_directory",
            "s3://lake/raw/a",
            False,
        ),
        ("sqlserver://own\\test;database=a", "t", "mssql_table", "mssql://own/test/a/dbo/t", False),
        ("hdfs://nn:8020", "/a", "hdfs_path", "hdfs://nn:8020/a", False),
        ("gs://lake", "a", PLACEHOLDER, "gs://lake/a", False),
        ("bigquery", "p.d.t", "bigquery_table", "bigquery://projects/p/datasets/d/tables/t", False),
        ("kafka://b", "orders", "kafka_topic", "kafka://b:9092/orders", False),
        ("hive://m", "db.t", "hive_table", "db.t@m", False),
        ("odd://x", "a{b}", PLACEHOLDER, "odd://x/a%7Bb%7D", False),
    ],
)
def test_other_stores_have_a_name_and_say_if_it_is_a_guess(
    tmp_path, namespace, name, kind, qualified_name, confirmed
):
    found = resolve(tmp_path, namespace, name)
    assert (found["type"], found["qualified_name"], "note" not in found) == (
        kind,
        qualified_name,
        confirmed,
    )


def test_a_users_mapping_comes_first_and_is_checked(tmp_path):
    rule = '[[sinks.mappings]]\nnamespace = "kafka://(?P<hub>[^.]+).*"\n'
    rule += 'type = "hub"\nqualified_name = '
    found = resolve(tmp_path, "kafka://ns.servicebus:9093", "t", rule + '"sb://{hub}/{name}"')
    assert found == {"type": "hub", "qualified_name": "sb://ns/t"}
    with pytest.raises(
        AssertionError, match=r"sinks\[0\].mappings\[0\]: qualified_name: nothing fills \{hbu\}"
    ):
        resolve(tmp_path, "kafka://a", "t", rule + '"{hbu}"')


NEAR = [
    (PATH, f"{URL}/sales_old"),
    (PATH, f"{URL}/x/sales"),
    (PATH, f"{URL}/sales/2024"),
    (SET, f"{URL}/sales/returns/{{SparkPartitions}}"),
    ("purview_custom_connector_generic_entity_with_columns", f"{URL}/sales"),
]
FOLDER, SPARK = (PATH, f"{URL}/Sales/"), (SET, f"{URL}/sales/dt={{Year}}/{{SparkPartitions}}")
BLOB = ("azure_blob_path", "https://acct.blob.core.windows.net/raw/sales")
DAILY, OTHER = (SET, f"{URL}/sales/day_{{N}}.csv"), (SET, f"{URL}/sales/tax_{{N}}.csv")


@pytest.mark.parametrize(
    ("path", "scanned", "expected"),
    [
        ("/sales", [], (PLACEHOLDER, f"{URL}/sales")),
        ("/sales", [FOLDER], FOLDER),
        ("/sales", [BLOB], BLOB),
        ("/sales", [FOLDER, (PATH, f"{URL}/sales")], (PATH, f"{URL}/sales")),
        ("/sales/dt=1/part-00000.parquet", [FOLDER, DAILY, SPARK], SPARK),
        ("/sales", [FOLDER, DAILY, OTHER], FOLDER),
        ("/sales/day_17.csv", [FOLDER, DAILY, OTHER], DAILY),
        ("/sales/day_x.csv", [FOLDER, DAILY], FOLDER),
        ("/Sales", [FOLDER, SPARK], FOLDER),
        ("/sales", [BLOB, DAILY, (PATH, f"{URL}/sales/notes.csv")], BLOB),
        ("/my sales", [(PATH, f"{URL}/my%20sales")], (PATH, f"{URL}/my%20sales")),
        ("/sales/notes.csv", [FOLDER, DAILY], FOLDER),
        ("/sales/t.delta", [FOLDER], (PLACEHOLDER, f"{URL}/sales/t.delta")),
        ("/sales", [*((PATH, f"{URL}/sales/f{n}") for n in range(150)), FOLDER], FOLDER),
    ],
)
def test_the_scanned_asset_is_found_and_no_near_miss(rig, path, scanned, expected):
    for asset in NEAR + scanned:
        rig.stand_in.scan(*asset)
    rig.run(reads(path))
    assert inputs(rig.stand_in) == [expected]
    assert all(
        e["attributes"]["name"] == "scanned"
        for e in rig.stand_in.live(PATH) + rig.stand_in.live(SET)
    )


@pytest.mark.parametrize(
    ("kind", "asset"),
    [
        (PurviewServer, ("kafka_topic", "kafka://b:9092/ORDERS")),
        (AtlasServer, ("kafka_topic", "orders@primary")),
    ],
)
def test_a_placeholder_gives_way_to_a_later_scan_with_no_rerun(tmp_path, kind, asset):
    with kind() as server:
        rig = Rig(tmp_path, server)
        rig.configure(recheck="200ms", max_removals=0)
        rig.run(run_event([dataset("Orders", namespace="kafka://b:9092")], ["db.out"]))
        assert len(server.live(PLACEHOLDER)) == 2
        server.scan(*asset)
        wait_for(lambda: rig.run() and inputs(server) == [asset])
        assert len(server.live(PLACEHOLDER)) == 1
        rig.command("sinks", "withdraw", "--yes")
        assert [e["typeName"] for e in server.entities.values() if e["status"] == "ACTIVE"] == [
            asset[0]
        ]


def test_a_name_is_looked_up_once_and_a_shared_placeholder_stays(rig):
    rig.run(*(makes(f"db.t{n}", "db.hub") for n in range(10)))
    assert sum(request.path.endswith("/search/query") for request in rig.stand_in.requests) == 11
    rig.run(makes_nothing("db.t0"))
    assert len(rig.stand_in.live(PLACEHOLDER)) == 10
    rig.assert_equal()


def test_a_table_that_was_not_scanned_links_to_its_folder(rig):
    rig.stand_in.scan(*SPARK)
    rig.run(run_event([dataset("/sales", namespace=LAKE, symlink="db.sales")], ["db.out"]))
    assert inputs(rig.stand_in) == [SPARK]


def test_a_synapse_staging_folder_is_marked_and_never_matched(rig):
    rig.stand_in.scan(PATH, f"{URL}/tmp")
    rig.run(reads(f"/tmp/2026-03-01/10-15-30-123/{GUID}"))
    assert inputs(rig.stand_in) == [(PLACEHOLDER, f"{URL}/tmp")]
    assert "Synapse staging folder" in [
        e["attributes"]["name"] for e in rig.stand_in.live(PLACEHOLDER)
    ]


def test_a_wide_mapping_is_split_and_then_trimmed_openly(rig, monkeypatch):
    wide = [f"db.{table}:{table}_column_{n}" for table in "ab" for n in range(1000)]
    rig.run(makes("db.wide", *wide, "db.plain"))
    assert len(rig.stand_in.live(PROCESS)) == 4
    rig.assert_equal()
    monkeypatch.setattr(processes, "MAX_MAPPED_PARTS", 1)
    rig.command("sinks", "repair")
    (process,) = rig.stand_in.live(PROCESS)
    assert (
        f"{2000 - len(rig.stand_in.links())} column links are left out"
        in process["attributes"]["description"]
    )
    assert len(rig.stand_in.edges()) == 3


def test_the_accelerators_own_event_gives_its_assets(rig, corpus):
    rig.command("run", str(corpus / "purview/events/databricks-delta-overwrite.json"))
    lake, workspace = (
        "https://aaiarchdesignpurviewadls.dfs.core.windows.net",
        "databricks://adbpurviewol1.azuredatabricks.net",
    )
    server = rig.stand_in
    assert server.edges() == {
        (f"{lake}/raw/DimOrganization.parquet", f"{lake}/integration/DimOrganization.delta")
    }
    (process,), (notebook,) = server.live(PROCESS), server.live("databricks_notebook")
    assert server.ends(process, "notebook") == [
        ("databricks_notebook", f"{workspace}/notebooks/Shared/Scenario01DimOrg/S01DimOrg_raw2int")
    ]
    assert server.ends(notebook, "workspace") == [("databricks_workspace", workspace)]
    rig.command("run", str(corpus / "purview/events/databricks-edited-column-lineage.json"))
    assert server.links()
    rig.assert_equal()


def on_databricks(number, job, cluster, **options):
    """Only the first event of a run has the facet."""
    events = [
        run_event(
            [dataset("/user/hive/warehouse/shop.db/orders")],
            ["db.out"],
            job=job,
            run=f"r{number}",
            at=number * 9 + step,
            state=state,
            **options,
        )
        for step, state in enumerate(["START", "COMPLETE"])
    ]
    properties = {
        "spark.databricks.notebook.path": "/Shared/load",
        "spark.databricks.clusterUsageTags.clusterName": cluster,
    }
    events[0]["run"]["facets"] = {"environment-properties": {"environment-properties": properties}}
    for event in events:
        event["job"]["namespace"] = f"adb-12.3#0326-10150{number}-x7k2m9qa"
    return events


@pytest.mark.parametrize(
    ("job", "task"),
    [
        ("load", "70/tasks/ingest"),
        (f"ADF_fab_my_pipe_copy_{GUID}.save", "ADF_fab_my_pipe/tasks/ADF_fab_my_pipe_copy"),
    ],
)
def test_a_job_and_its_task_are_made_once_whatever_the_cluster(rig, job, task):
    server, host = rig.stand_in, "adb-12.3.azuredatabricks.net"
    rig.run(*on_databricks(0, job, "job-70-run-1-ingest"))
    (process,) = server.live(PROCESS)
    assert server.ends(process, "task") == [
        ("databricks_notebook_task", f"databricks://{host}/jobs/{task}")
    ]
    assert server.edges() == {(f"shop.orders@{host}", f"db.out@{host}")}
    calls = len(server.requests)
    rig.run(*on_databricks(1, job, "job-71-run-2-ingest"))
    assert len(server.requests) == calls


def test_a_streaming_job_is_one_call_and_not_one_for_each_micro_batch(rig):
    for start in (0, 50):
        rig.run(
            *(
                reads("/sales", streaming=True, state="RUNNING", at=n)
                for n in range(start, start + 50)
            )
        )
    assert sum(request.path.endswith("/bulk") for request in rig.stand_in.requests) == 1


class Entra(StandIn):
    def is_signed(self, request):
        return True

    def answer(self, request):
        form = dict(parse_qsl(request.text))
        require(request.path == "/tenant/oauth2/v2.0/token", 404, "")
        require(form["scope"] == "https://purview.azure.net/.default", 400, "")
        if form.get("client_secret") != "right" and "client_assertion" not in form:
            return 401, {
                "error": "invalid_client",
                "error_description": "AADSTS7000215: wrong secret",
            }
        return 200, {"access_token": "granted", "expires_in": "3599", "token_type": "Bearer"}


def over_tls(server, authority):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    server._server.socket = context.wrap_socket(server._server.socket, server_side=True)
    server.url = server.url.replace("http:", "https:")
    return server


@pytest.mark.parametrize("way", ["secret", "certificate"])
def test_it_signs_in_to_a_private_endpoint(tmp_path, way):
    authority, bundle, own = trustme.CA(), tmp_path / "ca.pem", tmp_path / "client.pem"
    authority.cert_pem.write_to_path(bundle)
    authority.issue_cert(
        "app", key_type=trustme.KeyType.RSA
    ).private_key_and_cert_chain_pem.write_to_path(own)
    with over_tls(Entra(), authority) as entra, over_tls(PurviewServer(), authority) as server:
        rig, server.token = Rig(tmp_path, server), "granted"
        login = {
            "token": None,
            "tenant_id": "tenant",
            "client_id": "app",
            "authority": entra.url,
            "ca_file": str(bundle),
        }
        rig.configure(**login, client_secret="mistaken")
        said = rig.run(makes("db.b", "db.a"), exit_code=1).stderr
        assert "paused" in said and "AADSTS7000215" in said and "mistaken" not in said
        entra.requests.clear()
        rig.configure(
            **login,
            **({"client_secret": "right"} if way == "secret" else {"certificate_file": str(own)}),
        )
        rig.run()
        rig.assert_equal()
        assert len(entra.requests) == 1
        rig.configure()
        assert "check url and ca_file" in streamproc("validate", str(rig.config)).stderr


def test_requests_go_through_the_proxy(rig):
    """The stand-in is its own proxy, and nothing listens where the sink's url points."""
    rig.configure(url="http://127.0.0.1:1", proxy=rig.stand_in.url, collection="lineage")
    rig.run(makes("db.b", "db.a"))
    rig.assert_equal()
    assert rig.stand_in.writes[-1].query["collectionId"] == "lineage"
