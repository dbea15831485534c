"""What Marquez makes of the sink's events, beside those of its other writers."""

import uuid
from urllib.parse import quote

import pytest

from tests.support.catalogs.marquez_server import Marquez
from tests.support.catalogs.openlineage_checks import validate
from tests.support.catalogs.rig import Rig, makes, makes_nothing
from tests.support.catalogs.standins import Request

HIVE = "hive://metastore:9083"
BOTH_ENDS = pytest.mark.parametrize("table", ["db.a", "db.b"])


@pytest.fixture
def rig(tmp_path):
    with Marquez() as stand_in:
        yield Rig(tmp_path, stand_in)


def another_writes(rig, table, **facets):
    event = makes(table) | {"schemaURL": "/RunEvent", "run": {"runId": str(uuid.uuid4())}}
    event["outputs"][0]["facets"] = facets
    rig.stand_in.take(event)
    return rig.stand_in.datasets[HIVE, table]


def someone_deletes(rig, *path):
    path = "/api/v1/namespaces/" + "/".join(quote(part, safe="") for part in path)
    rig.stand_in.answer(Request("DELETE", path, {}, {}, ""))


def described(fields):
    return [(field.name, field.type, field.description) for field in fields]


def test_a_table_that_ten_jobs_read_has_each_column_once(rig):
    rig.run(*(makes(f"db.t{n}", "db.a:x", "db.a:y") for n in range(10)))
    rig.run(makes("db.a", "db.t0:x"))
    assert [field.name for field in rig.stand_in.datasets[HIVE, "db.a"].rows] == ["x", "y"]
    rig.assert_equal()


@BOTH_ENDS
def test_another_writers_columns_keep_their_spelling_type_and_description(rig, table):
    fields = [{"name": "X", "type": "int", "description": "Net"}, {"name": "z", "type": "date"}]
    stored = another_writes(rig, table, schema={"fields": fields})
    event = makes("db.b", "db.a:x", "db.a:y")
    for each in (*event["inputs"], *event["outputs"]):
        each["facets"]["schema"] = {"fields": [{"name": name} for name in ("x", "y", "dropped")]}
    rig.run(event)
    expected = [("X", "int", "Net"), ("z", "date", None), ("y", "UNKNOWN", None)]
    assert described(stored.fields) == described(stored.rows) == expected
    columns = {(link[1], link[3]) for link in rig.stand_in.links()}
    assert columns == {("X", "x") if table == "db.a" else ("x", "X"), ("y", "y")}


def test_an_inputs_column_without_a_type_is_not_copied(rig):
    stored = another_writes(rig, "db.a", schema={"fields": [{"name": "x", "description": "Net"}]})
    rig.run(makes("db.b", "db.a:x", "db.a:y"))
    assert described(stored.rows) == [("x", None, "Net"), ("y", "UNKNOWN", None)]
    rig.assert_equal()


@BOTH_ENDS
def test_another_writers_description_and_owners_stay(rig, table):
    owners = {"owners": [{"name": "team:sales"}]}
    for text, source in (("Orders", "db.c"), ("Paid orders", "db.d")):
        stored = another_writes(rig, table, documentation={"description": text}, ownership=owners)
        rig.run(makes("db.b", "db.a:x", source))
        assert (stored.description, stored.facets.get("ownership")) == (text, owners)


@BOTH_ENDS
def test_another_writers_test_results_and_own_facets_stay(rig, table):
    facets = {
        "dataQualityAssertions": {"assertions": [{"assertion": "unique", "success": True}]},
        "dbt_model": {"materialized": "table"},
    }
    stored = another_writes(rig, table, **facets)
    rig.run(makes("db.b", "db.a:x"))
    assert {name: stored.facets.get(name) for name in facets} == facets


@BOTH_ENDS
def test_a_table_that_another_writer_dropped_stays_dropped(rig, table):
    stored = another_writes(rig, table, lifecycleStateChange={"lifecycleStateChange": "DROP"})
    rig.run(makes("db.b", "db.a:x"))
    assert stored.deleted
    another_writes(rig, table)
    rig.run(makes("db.b", "db.a:x", "db.c"))
    assert not stored.deleted


@BOTH_ENDS
def test_a_dataset_that_someone_deleted_stays_deleted(rig, table):
    rig.run(makes("db.b", "db.a:x"))
    someone_deletes(rig, HIVE, "datasets", table)
    for source in ("db.c", "db.d"):
        rig.command("sinks", "repair")
        rig.run(makes("db.b", "db.a:x", source))
        assert rig.stand_in.datasets[HIVE, table].hidden
    rig.command("sinks", "diff")
    another_writes(rig, table)
    rig.command("sinks", "repair")
    rig.assert_equal()


def test_a_removal_does_not_bring_back_a_job_that_someone_deleted(rig):
    rig.run(makes("db.b", "db.a"))
    [(namespace, name)] = rig.stand_in.jobs
    someone_deletes(rig, namespace, "jobs", name)
    rig.run(makes_nothing("db.b"))
    assert rig.stand_in.jobs[namespace, name]["hidden"]


def test_our_jobs_open_in_the_lineage_view(rig):
    rig.run(makes("db.b", "db.a", job="dag:task#1"))
    [(namespace, name)] = rig.stand_in.jobs
    query = {"nodeId": f"job:{namespace}:{name}"}
    assert rig.stand_in.answer(Request("GET", "/api/v1/lineage", query, {}, ""))[0] == 200


def test_a_column_says_how_it_is_made_where_its_links_agree(rig):
    def link(field, kind, masking=False):
        steps = [{"type": kind, "masking": masking}]
        return {"namespace": HIVE, "name": "db.a", "field": field, "transformations": steps}

    inputs = {
        "copy": [link("x", "DIRECT")],
        "rank": [link("x", "INDIRECT"), link("y", "INDIRECT")],
        "hash": [link("x", "DIRECT", masking=True)],
        "leak": [link("x", "DIRECT", masking=True), link("y", "DIRECT")],
        "case": [link("x", "DIRECT"), link("y", "INDIRECT")],
    }
    event = makes("db.b", "db.a:x")
    fields = {column: {"inputFields": links} for column, links in inputs.items()}
    event["outputs"][0]["facets"]["columnLineage"]["fields"] = fields
    rig.run(event)
    assert {link[3]: kind for link, kind in rig.stand_in.link_types.items()} == {
        "copy": "DIRECT",
        "rank": "INDIRECT",
        "hash": "MASKED",
        "leak": "DIRECT",
        "case": None,
    }


def test_long_column_names_are_shortened_and_stay_apart(rig):
    names = ["x" * 255, "x" * 300 + "a", "x" * 300 + "b"]
    for target in ("db.b", "db.c"):
        rig.run(makes(target, *(f"db.a:{name}" for name in names)))
    stored = [field.name for field in rig.stand_in.datasets[HIVE, "db.a"].rows]
    assert len(set(stored)) == len(stored) == 3
    assert names[0] in stored
    assert {(link[1], link[3]) for link in rig.stand_in.links()} == {(n, n) for n in stored}


def test_the_facets_that_keep_a_description_and_a_drop_are_valid(rig, corpus):
    rig.run(makes("db.b", "db.a:x"))
    stored = rig.stand_in.datasets[HIVE, "db.b"]
    stored.description, stored.deleted = "Orders", True
    rig.run(makes("db.b", "db.a:x", "db.c"))
    judged = validate(rig.stand_in.events, corpus)
    assert {"DocumentationDatasetFacet", "LifecycleStateChangeDatasetFacet"} <= judged


def run_under_the_former_namespace(rig, monkeypatch, *events):
    with monkeypatch.context() as patch:
        patch.setattr("streamproc.sinks.openlineage.catalog._JOB_NAMESPACE", "streamproc:{}")
        rig.run(*events)


def live_namespaces(rig):
    return [key[0] for key, job in rig.stand_in.jobs.items() if job["inputs"] or job["outputs"]]


def test_jobs_move_from_the_former_namespace_without_a_confirmation(rig, monkeypatch):
    rig.configure(max_removals=0)
    run_under_the_former_namespace(
        rig, monkeypatch, makes("db.b", "db.a:x"), makes("db.c", "db.b", "db.gone")
    )
    someone_deletes(rig, HIVE, "datasets", "db.gone")
    assert live_namespaces(rig) == ["streamproc:streamproc"] * 2
    rig.run()
    assert live_namespaces(rig) == ["streamproc.streamproc"] * 2
    assert rig.stand_in.datasets[HIVE, "db.gone"].hidden
    assert len(rig.stand_in.edges()) == 2
    rig.command("sinks", "diff")


def test_a_lost_states_jobs_are_found_in_the_former_namespace(rig, monkeypatch):
    run_under_the_former_namespace(rig, monkeypatch, makes("db.b", "db.a"))
    rig.state = rig.folder / "another"
    rig.run(makes("db.b", "db.a"))
    rig.command("sinks", "repair", exit_code=1)
    rig.command("sinks", "confirm")
    assert live_namespaces(rig) == ["streamproc.streamproc"]
