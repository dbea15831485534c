"""Owners, tags and schemas reach each catalog, and what others entered there stays."""

import json
from contextlib import contextmanager

import pytest
from datahub.metadata import schema_classes

from streamproc.sinks.openlineage.catalog import OpenLineage
from tests.support.catalogs.atlas_server import AtlasServer, PurviewServer
from tests.support.catalogs.datahub_server import Gms
from tests.support.catalogs.marquez_server import Marquez
from tests.support.catalogs.rig import Rig, makes, makes_nothing
from tests.support.events import METASTORE

URN = "urn:li:dataset:(urn:li:dataPlatform:hive,{},PROD)"
A, B = URN.format("db.a"), URN.format("db.b")


def described(owners=(), tags=(), column_tags=(), **types):
    """A run that makes db.b from db.a, and says this of db.b."""
    event = makes("db.b", "db.a:x")
    facets = event["outputs"][0]["facets"]
    listed = [{"key": tag, "value": "true"} for tag in tags]
    listed += [{"key": tag, "value": "true", "field": "x"} for tag in column_tags]
    facets |= {"ownership": {"owners": [{"name": o} for o in owners]}, "tags": {"tags": listed}}
    if types:
        facets["schema"] = {"fields": [{"name": n, "type": t} for n, t in types.items()]}
    return event


def rule(name, **keys):
    lines = "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
    return f'[[datasets]]\nmatch = {{ name = "{name}" }}\n{lines}'


def entity_of(atlas, name):
    (found,) = (
        each
        for each in atlas.entities.values()
        if each["status"] == "ACTIVE" and each["attributes"]["qualifiedName"].startswith(name)
    )
    return found


def tags_in(catalog, name):
    if isinstance(catalog, Gms):
        tags = catalog.aspects.get((URN.format(name), "globalTags"), {"tags": []})["tags"]
        return {each["tag"].removeprefix("urn:li:tag:") for each in tags}
    if isinstance(catalog, Marquez):
        facet = catalog.datasets[METASTORE, name].facets.get("tags", {"tags": []})
        return {each["key"] for each in facet["tags"]}
    return {
        label
        for each in catalog.entities.values()
        if each["status"] == "ACTIVE" and name in each["attributes"]["qualifiedName"]
        for label in each["labels"]
    }


def lineage_writes(catalog):
    signs = ("dataJobInputOutput", "columnMapping", "RunEvent")
    return [write for write in catalog.writes if any(sign in write.text for sign in signs)]


def owners_in(gms):
    return [(each["owner"], each["type"]) for each in gms.aspects[B, "ownership"]["owners"]]


def columns_in(gms):
    fields = gms.aspects[B, "schemaMetadata"]["fields"]
    return [(each["fieldPath"], each["nativeDataType"]) for each in fields]


@contextmanager
def rig_of(kind, folder):
    with kind() as stand_in:
        yield Rig(folder, stand_in)


@pytest.fixture(params=[Gms, AtlasServer, PurviewServer, Marquez], ids=lambda kind: kind.__name__)
def rig(request, tmp_path):
    with rig_of(request.param, tmp_path) as rig:
        yield rig


def test_a_change_of_tags_alone_is_sent_and_a_rerun_makes_no_request(rig):
    catalog = rig.stand_in
    rig.run(described(["ann"], ["gold"], x="int"))
    assert tags_in(catalog, "db.b") == {"gold"}
    assert lineage_writes(catalog)
    catalog.requests.clear()
    rig.run(described(["ann"], ["gold"], x="int"))
    assert catalog.requests == []

    rig.run(described(["ann"], ["pii"], x="int"), options=["--no-sinks"])
    assert rig.status()["backlog"] == 1
    rig.command("sinks", "diff", exit_code=1)
    rig.run()
    assert tags_in(catalog, "db.b") == {"pii"}
    assert lineage_writes(catalog) == []
    rig.assert_equal()
    rig.command("sinks", "diff")
    rig.command("sinks", "withdraw", "--yes")
    assert tags_in(catalog, "db.b") == set()


def test_a_pattern_reaches_a_source_for_as_long_as_it_has_an_edge(rig):
    catalog = rig.stand_in
    rig.run(makes("db.b", "db.a"))
    rig.configure(before=rule("db.a", tags=["raw"]))
    assert "raw" in rig.command("sinks", "plan", "--json").stdout
    catalog.requests.clear()
    rig.command("run")
    assert tags_in(catalog, "db.a") == {"raw"}
    assert lineage_writes(catalog) == []
    rig.run(makes_nothing("db.b"))
    assert tags_in(catalog, "db.a") == set()
    rig.run(makes("db.b", "db.a"))
    assert tags_in(catalog, "db.a") == {"raw"}
    rig.configure(before=rule("db.a", tags=["raw"]), exclude=[{"name": "db.a"}])
    rig.command("run")
    assert tags_in(catalog, "db.a") == set()


def test_the_deletion_limit_holds_the_removal_of_tags_but_no_addition(rig):
    rig.configure(before=rule("db.*", tags=["gold"]), max_removals=1)
    rig.run(makes("db.b", "db.a"))
    rig.configure(before=rule("db.*", tags=["gold", "pii"]), max_removals=1)
    rig.command("run")
    rig.configure(before=rule("db.*", tags=["gold"]), max_removals=1)
    rig.command("run", exit_code=1)
    assert (rig.status()["state"], tags_in(rig.stand_in, "db.b")) == ("braked", {"gold", "pii"})
    rig.command("sinks", "confirm")
    assert tags_in(rig.stand_in, "db.a") == tags_in(rig.stand_in, "db.b") == {"gold"}


def test_awkward_tags_arrive(rig):
    rig.run(described(["a (b), é"], ["a (b), c/é", "表" * 70, "表" * 71]))
    assert len(tags_in(rig.stand_in, "db.b")) == 3
    rig.command("sinks", "diff")


def test_a_sink_that_sent_only_lineage_adds_details_and_resends_nothing(tmp_path, monkeypatch):
    with rig_of(Marquez, tmp_path) as rig:
        with monkeypatch.context() as patch:
            patch.setattr(OpenLineage, "wants_details", False)
            rig.run(described(tags=["gold"]))
        assert tags_in(rig.stand_in, "db.b") == set()
        rig.stand_in.requests.clear()
        rig.command("run")
        assert [
            list(write.json["dataset"]["facets"]["tags"]["tags"]) for write in rig.stand_in.writes
        ] == [[{"key": "gold", "value": "true"}]]


def test_datahub_keeps_what_people_and_crawlers_entered(tmp_path):
    with rig_of(Gms, tmp_path) as rig:
        gms = rig.stand_in
        roles = [
            {
                "owner": "urn:li:corpuser:ann",
                "type": "CUSTOM",
                "typeUrn": f"urn:li:ownershipType:{n}",
            }
            for n in "12"
        ]
        column = {"fieldPath": "x", "description": "Theirs."}
        column["globalTags"] = {"tags": [{"tag": "urn:li:tag:pii"}]}
        theirs = {
            "ownership": {"owners": roles},
            "globalTags": {"tags": [{"tag": "urn:li:tag:gold"}]},
            "editableSchemaMetadata": {"editableSchemaFieldInfo": [column]},
            "schemaMetadata": {"hash": "", "fields": [{"fieldPath": "x", "nativeDataType": "INT"}]},
        }
        for name, value in theirs.items():
            gms.edit(B, name, value)
        rig.run(described(["ann", "team:data"], ["gold", "new"], ["pii", "key"], x="bigint"))
        assert owners_in(gms)[2:] == [("urn:li:corpGroup:data", "TECHNICAL_OWNER")]
        assert tags_in(gms, "db.b") == {"gold", "new"}
        (stored,) = gms.aspects[B, "editableSchemaMetadata"]["editableSchemaFieldInfo"]
        assert [each["tag"][11:] for each in stored["globalTags"]["tags"]] == ["pii", "key"]
        assert columns_in(gms) == [("x", "INT")]
        rig.command("sinks", "diff")
        rig.command("sinks", "withdraw", "--yes")
        assert {name: gms.aspects[B, name] for name in theirs} == theirs


def test_datahub_gets_a_schema_until_a_crawler_gives_one(tmp_path):
    with rig_of(Gms, tmp_path) as rig:
        gms = rig.stand_in
        rig.run(described(["ann"], ["gold"], ["pii"], x="int"))
        rig.run(described(["ann"], ["gold"], ["pii"], x="decimal(9,2)", y="array<int>", z="geo"))
        assert columns_in(gms) == [("x", "decimal(9,2)"), ("y", "array<int>"), ("z", "geo")]
        for (_, name), value in gms.aspects.items():
            text = json.dumps(value).replace('"com.linkedin.', '"com.linkedin.pegasus2avro.')
            (kind,) = (c for c in schema_classes.ASPECT_CLASSES if name == c.ASPECT_NAME)
            assert kind.from_obj(json.loads(text)).validate()
        gms.edit(B, "schemaMetadata", {"hash": "", "fields": []})
        rig.run(described(x="string"))
        assert (columns_in(gms), owners_in(gms)) == ([], [])


def test_an_edit_between_our_read_and_our_write_is_kept(tmp_path):
    class Edited(Gms):
        def answer(self, request):
            if "globalTags" in request.text and not self.versions.get((B, "globalTags")):
                self.edit(B, "globalTags", {"tags": [{"tag": "urn:li:tag:theirs"}]})
            return super().answer(request)

    with rig_of(Edited, tmp_path) as rig:
        rig.run(described(tags=["gold"]))
        assert tags_in(rig.stand_in, "db.b") == {"theirs", "gold"}


def test_a_tag_that_two_deployments_gave_goes_with_the_last(tmp_path):
    with Gms() as gms:
        rigs = []
        for name in ("one", "two"):
            (tmp_path / name).mkdir()
            rigs.append(rig := Rig(tmp_path / name, gms))
            rig.configure(before=f'name = "{name}"')
            rig.run(described(tags=["gold"], x="int"))
        for rig, tags, columns in zip(rigs, ({"gold"}, set()), ([("x", "int")], []), strict=True):
            rig.command("sinks", "withdraw", "--yes")
            assert (tags_in(gms, "db.b"), columns_in(gms)) == (tags, columns)


@pytest.mark.parametrize("their_owner", [None, "ann", "hive"])
def test_atlas_keeps_the_labels_and_the_owner_that_it_had(tmp_path, their_owner):
    with rig_of(AtlasServer, tmp_path) as rig:
        table = rig.stand_in.scan("hive_table", "db.b@primary")
        table["labels"], table["attributes"]["owner"] = {"gold", "other"}, their_owner
        for owner in ("ann", "bob"):
            rig.run(described([owner], ["gold", "new"]))
            table = entity_of(rig.stand_in, "db.b@")
            assert table["labels"] == {"gold", "other", "new"}
            assert table["attributes"]["owner"] == (their_owner or owner)
        table["labels"].remove("new")
        rig.command("sinks", "diff", exit_code=1)
        rig.command("sinks", "repair")
        assert "new" in tags_in(rig.stand_in, "db.b")
        rig.run(described())
        table = entity_of(rig.stand_in, "db.b@")
        assert table["labels"] == {"gold", "other"}
        assert (table["attributes"]["owner"] or None) == their_owner


def test_marquez_keeps_another_producers_facets_and_a_deleted_dataset_deleted(tmp_path):
    with rig_of(Marquez, tmp_path) as rig:
        rig.run(makes("db.b", "db.a:x"))
        stored = rig.stand_in.datasets[METASTORE, "db.b"]
        stored.description, stored.fields[0].description = "A table.", "A column."
        stored.facets["ownership"] = theirs = {"owners": [{"name": "carol"}]}
        rig.run(described(["ann"], ["gold"]))
        assert tags_in(rig.stand_in, "db.b") == {"gold"}
        assert stored.facets["ownership"] == theirs
        assert (stored.description, stored.fields[0].description) == ("A table.", "A column.")
        rig.run(makes("db.b", "db.c", job="second"))
        assert tags_in(rig.stand_in, "db.b") == {"gold"}
        stored.hidden = True
        rig.run(described(["ann"], ["pii"]))
        assert stored.hidden


def test_credentials_that_may_not_edit_details_still_deliver_lineage(rig):
    rig.run(makes("db.b", "db.a:x"))
    rig.stand_in.poison = {"gold": 403}
    rig.run(described(tags=["gold"]), exit_code=3)
    rig.run(makes("db.c", "db.a"), exit_code=3)
    rig.assert_equal()
    rig.stand_in.poison = {}
    rig.command("sinks", "repair")
    assert tags_in(rig.stand_in, "db.b") == {"gold"}
