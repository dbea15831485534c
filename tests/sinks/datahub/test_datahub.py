"""The DataHub sink, with DataHub's own client library as the judge."""

import json
import os
import resource

import pytest

os.environ["DATAHUB_TELEMETRY_ENABLED"] = "false"

from datahub.emitter import mce_builder as builder
from datahub.emitter.mcp import MetadataChangeProposalWrapper
from datahub.emitter.rest_emitter import DataHubRestEmitter
from datahub.ingestion.graph.client import DataHubGraph
from datahub.ingestion.graph.config import DatahubClientConfig
from datahub.ingestion.source.file import read_metadata_file
from datahub.metadata import schema_classes as schema
from datahub.metadata.urns import DatasetUrn, Urn
from datahub.specific.dataset import DatasetPatchBuilder

from streamproc.config.security import Secret
from streamproc.model.datasets import Dataset
from streamproc.sinks.datahub import columns, file, patches
from streamproc.sinks.datahub import gms as rest
from streamproc.sinks.datahub.catalog import DataHub
from streamproc.sinks.datahub.proposals import proposal, status
from streamproc.sinks.datahub.settings import DataHubSettings, NamespaceRule
from streamproc.sinks.datahub.urns import Urns, flow_urn
from streamproc.sinks.errors import Denied
from tests.support.catalogs.datahub_server import Gms, PatchedGms, encoded_bytes
from tests.support.catalogs.rig import Rig, makes, makes_nothing, wait_for
from tests.support.catalogs.standins import Reject
from tests.support.commands import streamproc
from tests.support.paths import CAPTURED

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
    on_datasets = {key: value for key, value in gms.aspects.items() if "dataset:" in key[0]}
    assert {key: value for key, value in on_datasets.items() if key[1] != "datasetKey"} == theirs
    assert all(value["removed"] for (_, name), value in gms.aspects.items() if name == "status")


def test_patches_are_those_that_the_client_makes_and_leave_other_edges(tmp_path):
    with PatchedGms() as gms:
        crawl(gms, C)
        crawl(gms, B, C)
        rig = Rig(tmp_path, gms)
        rig.run(makes("db.b", "db.a:x"))
        ours = json.loads(gms.writes[-1].json["proposals"][0]["aspect"]["value"])
        assert gms.edges() == {(A, B), (C, B)}
        rig.run(makes_nothing("db.b"))
        assert (gms.edges(), gms.links()) == ({(C, B)}, set())
    stamp = schema.AuditStampClass(**ours[0]["value"]["auditStamp"])
    fields = [[builder.make_schema_field_urn(urn, "x")] for urn in (A, B)]
    patch = DatasetPatchBuilder(B).add_upstream_lineage(
        schema.UpstreamClass(A, "TRANSFORMED", stamp)
    )
    patch.add_fine_grained_lineage(
        schema.FineGrainedLineageClass("FIELD_SET", "FIELD", *fields, "DIRECT (streamproc)")
    )
    (theirs,) = (json.loads(each.aspect.value) for each in patch.build())
    assert ours == (theirs["patch"] if isinstance(theirs, dict) else theirs)


def give_the_same_lineage(gms):
    """Another writer's edge from A to B, with a link from x to x. Returns the stored aspect."""
    stamp = schema.AuditStampClass(1, "urn:li:corpuser:crawler")
    fields = [[builder.make_schema_field_urn(urn, "x")] for urn in (A, B)]
    aspect = schema.UpstreamLineageClass(
        [schema.UpstreamClass(A, "VIEW", stamp, properties={"source": "UI"})],
        [schema.FineGrainedLineageClass("FIELD_SET", "FIELD", *fields, "NONE", 0.5)],
    )
    gms.apply(proposal(B, "upstreamLineage", aspect.to_obj()), gms.aspects)
    return aspect.to_obj()


ENDINGS = {
    "remove": lambda rig: rig.run(makes_nothing("db.b")),
    "move": lambda rig: (rig.configure(env="DEV"), rig.run()),
    "withdraw": lambda rig: rig.command("sinks", "withdraw", "--yes"),
}


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("is_theirs_first", [True, False])
def test_lineage_that_another_writer_also_gave_stays_theirs(tmp_path, ending, is_theirs_first):
    with PatchedGms() as gms:
        rig = Rig(tmp_path, gms)
        if not is_theirs_first:
            rig.run(makes("db.b", "db.a:x"))
        theirs = give_the_same_lineage(gms)
        rig.run(makes("db.b", "db.a:x", "db.c:y"))
        for name, (entry,) in theirs.items():
            assert entry in gms.aspects[B, "upstreamLineage"][name]
        rig.assert_equal()
        rig.command("sinks", "diff")
        ENDINGS[ending](rig)
        assert gms.aspects[B, "upstreamLineage"] == theirs


def test_diff_counts_another_writers_edge_as_present_and_never_as_extra(tmp_path):
    with PatchedGms() as gms:
        rig = Rig(tmp_path, gms)
        give_the_same_lineage(gms)
        rig.run(makes("db.b", "db.a", "db.c"))
        rig.command("sinks", "diff")
        crawl(gms, B)
        assert rig.json("sinks", "diff", exit_code=1)["missing"] == 2
        rig.command("sinks", "repair")
        assert gms.edges() == {(A, B), (C, B)}
        crawl(gms, B, A)
        rig.run(makes_nothing("db.b"), options=["--no-sinks"])
        assert json.loads(streamproc("sinks", "diff", "--json", *rig.options).stdout)["extra"] == 0


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("is_crawled", [True, False])
def test_an_unsigned_link_is_removed_only_with_our_edge(tmp_path, monkeypatch, ending, is_crawled):
    with PatchedGms() as gms:
        rig = Rig(tmp_path, gms)
        with monkeypatch.context() as earlier_release:
            earlier_release.setattr(patches, "_signed", lambda link: link, raising=False)
            rig.run(makes("db.b", "db.a:x"))
        (link,) = gms.aspects[B, "upstreamLineage"]["fineGrainedLineages"]
        assert link["transformOperation"] == "NONE"
        nothing = {"upstreams": [], "fineGrainedLineages": []}
        expected = give_the_same_lineage(gms) if is_crawled else nothing
        ENDINGS[ending](rig)
        assert gms.aspects[B, "upstreamLineage"] == expected


@pytest.mark.parametrize("kind", [Gms, PatchedGms])
def test_lineage_shows_for_datasets_that_nobody_crawled_and_revives_none(tmp_path, kind):
    with kind() as gms:
        gms.apply(status(C, removed=True), gms.aspects)
        rig = Rig(tmp_path, gms)
        rig.run(makes("db.b", "db.a", "db.c", *(f"lake/a,({n})é" for n in range(250))))
        assert len(gms.edges()) == 252
        assert gms.aspects[C, "status"] == {"removed": True}
        keys = {urn: value for (urn, name), value in gms.aspects.items() if name == "datasetKey"}
        assert len(keys) == 253
        for urn, value in keys.items():
            assert value == DatasetUrn.from_string(urn).to_key_aspect().to_obj()


def test_repair_restores_a_dataset_without_which_an_edge_is_hidden(rig):
    rig.run(makes("db.b", "db.a"))
    del rig.stand_in.aspects[A, "datasetKey"]
    assert rig.json("sinks", "diff", exit_code=1)["missing"] == 1
    rig.command("sinks", "repair")
    assert rig.stand_in.edges() == {(A, B)}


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
    assert not any(name == "datasetKey" for _, name in rig.stand_in.aspects)
    crawl(rig.stand_in, C)
    wait_for(lambda: rig.run() and rig.stand_in.edges() == {(A, B), (C, B)})


def test_links_that_do_not_fit_are_counted_on_the_job(rig, monkeypatch):
    monkeypatch.setattr(columns, "MAX_URN_CHARACTERS", 1000)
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


@pytest.mark.parametrize("text", ["mine\n", '[\n{"mine": 1}]'])
def test_a_file_of_someone_elses_is_left_alone(rig, tmp_path, text):
    (path := tmp_path / "notes.txt").write_text(text)
    rig.configure(url=None, file=str(path))
    assert streamproc("validate", str(rig.config)).exit_code == 1
    assert "holds something else" in rig.run(makes("db.b", "db.a"), exit_code=1).stderr
    assert path.read_text() == text


def test_a_file_cut_at_any_byte_is_repaired_by_the_next_write(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    path, (first, second, last) = tmp_path / "p.json", (status(u, removed=True) for u in (A, B, C))
    file.append(path, [first])
    file.append(path, [second])
    whole = path.read_bytes()
    for length in range(len(whole) + 1):
        path.write_bytes(whole[:length])
        file.append(path, [last])
        complete = whole[:length].count(b"}\n")
        assert json.loads(path.read_bytes()) == [*[first, second][:complete], last]


def test_a_write_that_finds_no_room_leaves_the_file_as_it_was(tmp_path):
    file.append(path := tmp_path / "p.json", [status(A, removed=True)])
    before, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) + 50, limits[1]))
    try:
        with pytest.raises(Denied, match="cannot write"):
            file.append(path, [status(B, removed=True)])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == before


@pytest.mark.parametrize("kind", [Gms, PatchedGms])
def test_the_file_gives_the_graph_through_datahubs_reader_and_emitter(tmp_path, kind):
    path = tmp_path / "proposals.json"
    with kind() as gms:
        rig = Rig(tmp_path, gms)
        rig.configure(url=None, file=str(path))
        rig.run(makes("db.b", "db.a:x", "db.c:y"), makes("db.d", "db.a:é"))
        rig.run(makes("db.b", "db.a:x"), makes_nothing("db.d"))
        # Not its Pipeline, which asks PyPI and GitHub for a newer release.
        emitter = DataHubRestEmitter(gms.url, token=gms.token, openapi_ingestion=False)
        for each in read_metadata_file(path):
            emitter.emit(each)
        emitter.close()
        assert gms.edges() == {(A, B)}
        rig.assert_equal()


@pytest.mark.parametrize("character", "a~ 表😀,")
def test_a_urn_is_shortened_only_if_it_is_too_long_and_stays_unique(character):
    urns = Urns(DataHubSettings(type="datahub", file="p.json"))
    names = [character * length + "z" for length in range(600)]
    made = [urns.dataset(Dataset("kafka://b:9092", name)) for name in names]
    assert len(set(made)) == len(names)
    for name, urn in zip(names, made, strict=True):
        theirs = builder.make_dataset_urn("kafka", name)
        assert encoded_bytes(urn) <= 512
        assert (urn == theirs) == (encoded_bytes(theirs) <= 512)
    assert encoded_bytes(urns.dataset(Dataset(character * 600, "t"))) <= 512


def test_the_longest_names_arrive_and_deployments_stay_apart(rig):
    assert flow_urn("d" * 248 + "1") != flow_urn("d" * 248 + "2")
    rig.configure(before=f'name = "{"d" * 249}"')
    rig.run(makes("lake/" + "t" * 600, *(f"lake/{'表' * 200}{n}:x" for n in "ab"), job="j" * 600))
    assert len(rig.stand_in.edges()) == 2
    rig.assert_equal()


def test_columns_are_cased_as_the_crawler_does():
    rules = (
        NamespaceRule("mysql://*", case="lower"),
        NamespaceRule("oracle://*", column_case="upper"),
    )
    urns = Urns(DataHubSettings(type="datahub", file="p.json", namespaces=rules))
    for scheme, column in {"snowflake": "id(1)", "mysql": "Id(1)", "oracle": "ID(1)"}.items():
        names = urns.for_dataset(Dataset(f"{scheme}://host", "A.B.C"))
        assert names.field("Id(1)") == builder.make_schema_field_urn(names.urn, column)


@pytest.mark.parametrize(
    "wrong", [{"env": "LIVE"}, {"platform": "a,b"}, {"instance": "one "}, {"case": "title"}]
)
def test_a_wrong_naming_rule_is_refused_at_load(rig, wrong):
    rig.configure(namespaces=[{"namespace": "*"} | wrong])
    result = streamproc("validate", str(rig.config))
    assert result.exit_code != 0
    assert f"].{next(iter(wrong))}" in result.output
    assert not rig.stand_in.requests


def with_every_kind_of_link():
    def field(name, kind, **more):
        how = [{"type": kind, **more}]
        return {"namespace": namespace, "name": "db.a", "field": name, "transformations": how}

    (output,) = (event := makes("db.b", "db.a:x"))["outputs"]
    namespace = output["namespace"]
    inputs = [field("x", "DIRECT"), field("m", "DIRECT", masking=True), field("i", "INDIRECT")]
    output["facets"]["columnLineage"] = {
        "fields": {"x": {"inputFields": inputs}},
        "dataset": [field("day", "INDIRECT", subtype="FILTER")],
    }
    return event


@pytest.mark.parametrize("kind", [Gms, PatchedGms])
def test_only_a_direct_link_looks_like_one(tmp_path, kind):
    def stored():
        ((name, value),) = (
            (name, value)
            for (_, name), value in gms.aspects.items()
            if "fineGrainedLineages" in value
        )
        parsed = schema.ASPECT_NAME_MAP[name].from_obj(value)
        (edge,) = parsed.upstreams if kind is PatchedGms else parsed.inputDatasetEdges
        return edge.properties, {
            Urn.from_string(up).field_path: entry.transformOperation or "NONE"
            for entry in parsed.fineGrainedLineages
            for up in entry.upstreams
        }

    with kind() as gms:
        rig = Rig(tmp_path, gms)
        rig.run(with_every_kind_of_link())
        links = {"x": "NONE", "m": "MASKED", "i": "INDIRECT"}
        if kind is PatchedGms:
            links = {name: f"{how} (streamproc)" for name, how in (links | {"x": "DIRECT"}).items()}
        assert stored() == ({"whole_table_columns": '["day"]'}, links)
        rig.command("sinks", "diff")
        rig.run(makes("db.b", "db.a:x"))
        assert stored() == (None, {"x": links["x"]})


def test_diff_notices_an_indirect_link_that_was_made_direct(rig):
    rig.run(with_every_kind_of_link())
    (lineage,) = (v for (_, name), v in rig.stand_in.aspects.items() if "InputOutput" in name)
    del lineage["fineGrainedLineages"][-1]["transformOperation"]
    found = rig.json("sinks", "diff", exit_code=1)
    assert (found["missing"], found["extra"]) == (1, 1)


def test_a_link_of_another_writers_query_is_not_taken_for_ours(tmp_path):
    with PatchedGms() as gms:
        rig = Rig(tmp_path, gms)
        rig.run(makes("db.b", "db.a:x"))
        gms.aspects[B, "upstreamLineage"]["fineGrainedLineages"][0]["query"] = "urn:li:query:q"
        assert rig.json("sinks", "diff", exit_code=1)["missing"] == 1
        rig.run(makes_nothing("db.b"))
        assert len(gms.links()) == 1


def test_a_patched_dataset_says_how_many_links_do_not_fit(tmp_path, monkeypatch):
    monkeypatch.setattr(columns, "MAX_URN_CHARACTERS", 1000)
    with PatchedGms() as gms:
        Rig(tmp_path, gms).run(makes("db.b", *(f"db.a:c{n}" for n in range(50))))
        (edge,) = gms.aspects[B, "upstreamLineage"]["upstreams"]
        assert 0 < len(gms.links()) == 50 - int(edge["properties"]["column_links_left_out"])


async def test_a_look_up_is_kept_for_less_than_recheck_and_a_removed_dataset_is_unknown():
    with Gms() as gms:
        settings = DataHubSettings(type="datahub", url=gms.url, token=Secret(gms.token))
        catalog, dataset = DataHub(settings, "one"), Dataset("hive://m:9083", "db.a")
        gms.apply(status(A, removed=False), gms.aspects)
        assert await catalog.knows(dataset)
        gms.apply(status(A, removed=True), gms.aspects)
        assert await catalog.knows(dataset)
        known = catalog._known
        known.expire(known.timer() + settings.recheck.ms / 1000)
        assert await catalog.knows(dataset) is False
        await catalog.close()


@pytest.mark.parametrize("answer", [(200, {"status": "ok"}), (200, None), (404, {})])
def test_a_server_that_is_not_gms_is_noticed(rig, answer):
    rig.stand_in.answer = lambda _: answer
    result = streamproc("validate", str(rig.config))
    assert result.exit_code == 1
    assert "is not DataHub's GMS" in result.output


async def test_our_jobs_are_listed_page_by_page_as_the_client_lists_them(monkeypatch, caplog):
    monkeypatch.setattr(rest, "PAGE_SIZE", 2)
    with Gms() as gms:
        jobs = [builder.make_data_job_urn("streamproc", "one", f"j{n}") for n in range(5)]
        for urn in (*jobs, builder.make_data_job_urn("streamproc", "other", "j")):
            gms.apply(status(urn, removed=urn == jobs[0]), gms.aspects)
        with DataHubGraph(DatahubClientConfig(server=gms.url, token=gms.token)) as client:
            incoming = client.RelationshipDirection.INCOMING
            theirs = client.get_related_entities(flow_urn("one"), ["IsPartOf"], incoming)
            assert [each.urn for each in theirs] == jobs
        catalog = DataHub(
            DataHubSettings(type="datahub", url=gms.url, token=Secret(gms.token)), "one"
        )
        assert [urn async for urn in catalog.owned()] == jobs[1:]
        monkeypatch.setattr(rest, "MAX_LISTED", 4)
        assert [urn async for urn in catalog.owned()] == jobs[1:4]
        assert "only the first 4 jobs" in caplog.text
        await catalog.close()


@pytest.mark.parametrize(
    "wrong",
    [
        status(A.replace("PROD", "LIVE"), removed=False),
        status(A.replace("db.a", "~" * 150), removed=False),
        proposal(A, "upstreamLineage", {"upstreams": [{"dataset": B}]}),
        proposal(A, "dataJobInfo", {"name": "j", "type": {"string": "COMMAND"}}),
        proposal(A, "status", {"removed": True}, "DELETE"),
    ],
)
def test_the_stand_in_refuses_what_gms_would(rig, wrong):
    with pytest.raises(Reject):
        rig.stand_in.apply(wrong, {})
