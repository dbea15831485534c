"""The DataHub sink, with DataHub's own client library as the judge."""

import json
import os

import pytest

os.environ["DATAHUB_TELEMETRY_ENABLED"] = "false"

from datahub.emitter import mce_builder as builder
from datahub.emitter.mcp import MetadataChangeProposalWrapper
from datahub.emitter.rest_emitter import DataHubRestEmitter
from datahub.ingestion.source.file import read_metadata_file
from datahub.metadata import schema_classes as schema
from datahub.metadata.urns import Urn
from datahub.specific.dataset import DatasetPatchBuilder

from streamproc.sinks.datahub import columns
from tests.sinks.datahub_server import Gms, PatchedGms
from tests.sinks.rig import Rig, makes, makes_nothing, wait_for
from tests.sinks.test_contract import CAPTURED

A, B, C = (builder.make_dataset_urn("hive", f"db.{name}") for name in "abc")


@pytest.fixture
def rig(tmp_path):
    with Gms() as stand_in:
        yield Rig(tmp_path, stand_in)


def crawl(gms, urn, *upstreams):
    """As a crawler does: through DataHub's emitter, and over whatever was there."""
    aspect = schema.UpstreamLineageClass(
        [schema.UpstreamClass(each, "TRANSFORMED") for each in upstreams]
    )
    emitter = DataHubRestEmitter(gms.url, token=gms.token, openapi_ingestion=False)
    emitter.emit_mcp(MetadataChangeProposalWrapper(entityUrn=urn, aspect=aspect))
    emitter.close()


@pytest.mark.parametrize(
    ("namespace", "name", "expected"),
    [
        ("hive://m:9083", "DB.T", ("hive", "db.t", None, "PROD")),
        ("kafka://b:9092", "a,(b)\u241f%é", ("kafka", "a,(b)\u241f%é", None, "PROD")),
        ("s3a://lake", "/raw/orders/", ("s3", "lake/raw/orders", None, "PROD")),
        ("gs://lake", "raw", ("gcs", "lake/raw", None, "PROD")),
        ("abfss://raw@acct.dfs.core.windows.net", "/a", ("abs", "raw/a", None, "PROD")),
        (
            "snowflake://org-acct",
            "shop.public.orders",
            ("snowflake", "shop.public.orders", None, "PROD"),
        ),
        ("arn:aws:glue:eu-west-1:1", "table/db/t", ("glue", "db.t", None, "PROD")),
        ("postgres://dev:5432", "Shop.public.T", ("greenplum", "shop.public.t", "Two", "DEV")),
    ],
)
def test_urns_are_those_that_the_client_makes(rig, namespace, name, expected):
    rule = {
        "namespace": "postgres://dev*",
        "platform": "greenplum",
        "instance": "Two",
        "env": "DEV",
        "case": "lower",
    }
    rig.configure(namespaces=[rule])
    rig.run()
    urn = rig.json("resolve", namespace, name)["sinks"]["datahub"]["urn"]
    assert urn == builder.make_dataset_urn_with_platform_instance(*expected)


def test_a_crawler_and_we_never_erase_each_other(rig):
    gms = rig.stand_in
    crawl(gms, B, A)
    theirs = dict(gms.aspects)
    rig.run(makes("db.b", "db.a:x"))
    crawl(gms, B, C)
    assert gms.edges() == {(A, B)}
    crawl(gms, B, A)
    rig.run(makes_nothing("db.b"))
    rig.command("sinks", "withdraw", "--yes")
    assert {key: value for key, value in gms.aspects.items() if "dataset:" in key[0]} == theirs
    assert all(value["removed"] for (_, name), value in gms.aspects.items() if name == "status")


def test_patches_are_those_that_the_client_makes_and_leave_other_edges(tmp_path):
    with PatchedGms() as gms:
        crawl(gms, B, C)
        rig = Rig(tmp_path, gms)
        rig.run(makes("db.b", "db.a:x"))
        ours = json.loads(gms.writes[-1].json["proposals"][-1]["aspect"]["value"])
        rig.run(makes_nothing("db.b"))
        assert (gms.edges(), gms.links()) == ({(C, B)}, set())
    stamp = schema.AuditStampClass(**ours[0]["value"]["auditStamp"])
    fields = [[builder.make_schema_field_urn(urn, "x")] for urn in (A, B)]
    patch = DatasetPatchBuilder(B).add_upstream_lineage(
        schema.UpstreamClass(A, "TRANSFORMED", stamp)
    )
    patch.add_fine_grained_lineage(schema.FineGrainedLineageClass("FIELD_SET", "FIELD", *fields))
    (theirs,) = (json.loads(each.aspect.value) for each in patch.build())
    assert ours == (theirs["patch"] if isinstance(theirs, dict) else theirs)


def test_a_change_of_mode_leaves_nothing_of_the_old_one(rig):
    rig.run(makes("db.b", "db.a:x"))
    rig.configure(mode="datasets")
    rig.run()
    assert rig.stand_in.edges() == set()
    assert rig.stand_in.aspects[B, "upstreamLineage"]["upstreams"]
    rig.configure()
    rig.run()
    assert not rig.stand_in.aspects[B, "upstreamLineage"]["upstreams"]
    rig.assert_equal()


def test_an_edge_is_held_back_until_datahub_knows_both_its_ends(rig):
    for urn in (A, B):
        crawl(rig.stand_in, urn)
    rig.configure(hold_unknown=True, recheck="300ms")
    rig.run(makes("db.b", "db.a", "db.c"))
    assert rig.stand_in.edges() == {(A, B)}
    assert rig.json("sinks", "plan")["unknown"] == [C]
    crawl(rig.stand_in, C)
    wait_for(lambda: rig.run() and rig.stand_in.edges() == {(A, B), (C, B)})


def test_links_that_do_not_fit_are_counted_on_the_job(rig, monkeypatch):
    monkeypatch.setattr(columns, "ROOM", 1000)
    rig.run(makes("db.b", *(f"db.a:c{n}" for n in range(50))))
    (info,) = (value for (_, name), value in rig.stand_in.aspects.items() if name == "dataJobInfo")
    assert (
        0 < len(rig.stand_in.links()) == 50 - int(info["customProperties"]["column_links_left_out"])
    )


@pytest.mark.parametrize("kind", [Gms, PatchedGms])
def test_the_file_is_one_that_datahub_reads_also_after_a_crash(tmp_path, kind):
    path = tmp_path / "proposals.json"
    with kind() as gms:
        rig = Rig(tmp_path, gms)
        rig.configure(url=None, file=str(path))
        rig.command("run", str(CAPTURED))
        path.write_bytes(path.read_bytes().removesuffix(b"]\n") + b',{"entityType": "da')
        rig.run(makes("db.b", "db.a:x"))
        rig.run(makes_nothing("db.b"))
        proposals = json.loads(path.read_text())
        assert len(list(read_metadata_file(path))) == len(proposals) > 15
        for each in proposals:
            assert Urn.from_string(each["entityUrn"]).entity_type == each["entityType"]
            if each["changeType"] != "PATCH":
                value = json.loads(each["aspect"]["value"])
                parsed = schema.ASPECT_NAME_MAP[each["aspectName"]].from_obj(value)
                assert parsed.validate()
                assert value.keys() <= {field.name for field in parsed.RECORD_SCHEMA.fields}
            gms.apply(each, gms.aspects)
        rig.assert_equal()
        rig.command("sinks", "diff", exit_code=3)
        assert not gms.requests


def test_a_file_of_someone_elses_is_left_alone(rig, tmp_path):
    (path := tmp_path / "notes.txt").write_text("mine\n")
    rig.configure(url=None, file=str(path))
    assert "holds something else" in rig.run(makes("db.b", "db.a"), exit_code=1).stderr
    assert path.read_text() == "mine\n"
