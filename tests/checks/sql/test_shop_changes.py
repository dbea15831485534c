"""Each change to a real pipeline, judged on the state before it, against what then happened."""

import gzip
import json
import re
import shutil
import subprocess

import msgspec
import pytest
from msgspec.structs import replace

from streamproc.checks.sql.change import Change
from streamproc.checks.sql.query import judge
from streamproc.config.settings import Sql
from streamproc.files.dbt.reader import manifest_nodes
from tests.support.driver import Pipeline
from tests.support.paths import SHOP

EXPECTED = json.loads((SHOP / "expected.json").read_text())
MANIFEST = gzip.decompress((SHOP / "dbt-artifacts" / "manifest.json.gz").read_bytes())
PLACE = Sql(namespace=EXPECTED["namespace"])


def new_pipeline():
    pipeline = Pipeline()
    pipeline.now_ms = 1_798_700_000_000  # just after the last event
    return pipeline


def compiled(project):
    """The first manifest, with the models that have changed since. Their only Jinja is `ref`."""
    manifest = json.loads(MANIFEST)
    relations = {node["name"]: node["relation_name"] for node in manifest["nodes"].values()}
    for unique_id, node in list(manifest["nodes"].items()):
        file = project / node["original_file_path"]
        if not file.exists():
            del manifest["nodes"][unique_id]
        elif node["resource_type"] == "model" and file.read_text().strip() != node["raw_code"]:
            code = re.sub(r"{{ ref\('(\w+)'\) }}", lambda f: relations[f[1]], file.read_text())
            parents = [i for i, n in manifest["nodes"].items() if str(n["relation_name"]) in code]
            node |= {"compiled_code": code, "depends_on": {"nodes": parents}}
    return manifest_nodes(json.dumps(manifest).encode(), PLACE)


@pytest.fixture(scope="module")
def judgements(tmp_path_factory):
    project = shutil.copytree(SHOP / "dbt", tmp_path_factory.mktemp("shop") / "dbt")
    pipeline, found = new_pipeline(), {}
    for events in sorted((SHOP / "events").glob("0*")):
        for patch in (SHOP / "changes").glob(f"{events.name[:2]}-*"):
            old = compiled(project)
            subprocess.run(["git", "apply", patch], cwd=project, check=True)
            change = Change(nodes=compiled(project), old_nodes=old)
            found[patch.name[:2]] = judge(pipeline.graph.store, pipeline.config, change)
        pipeline.send(*map(json.loads, gzip.decompress(events.read_bytes()).splitlines()))
    assert not pipeline.dead_letters
    return found


def jobs(judgement, outcome):
    return {each.job.name for each in judgement.consequences if each.outcome == outcome}


@pytest.mark.parametrize(
    ("number", "failed"),
    [
        ("05", {"shop.revenue_by_category"}),
        ("06", {"shop.fct_orders"}),
        ("07", {"shop_load.publish"}),
        ("09", set()),
    ],
)
def test_what_is_said_to_fail_is_what_failed(judgements, number, failed):
    assert all(
        name.partition(".")[2] in EXPECTED["after"]["08" if number == "07" else number]
        for name in failed
    )
    # The events of `export` repeat the SQL of `publish`.
    assert jobs(judgements[number], "will fail") - {"shop_load.export.query"} == failed
    assert judgements[number].verdict == ("breaks" if failed else "safe")


@pytest.fixture(scope="module")
def judged():
    """Judges new nodes on a state that was made from the first manifest."""
    nodes, pipeline = manifest_nodes(MANIFEST, PLACE), new_pipeline()
    pipeline.send(*(json.loads(msgspec.json.encode(node)) for node in nodes))

    def judged(name, edit, with_old):
        new = (edit(node) if node.unique_id == f"model.shop.{name}" else node for node in nodes)
        change = Change(nodes=tuple(filter(None, new)), old_nodes=nodes if with_old else ())
        return judge(pipeline.graph.store, pipeline.config, change)

    return judged


@pytest.mark.parametrize("with_old", [True, False])
def test_a_manifest_by_itself_or_with_the_one_before(judged, with_old):
    def edited(name, old, new):
        return judged(
            name, lambda n: replace(n, sql=n.sql.replace(old, new), checksum="x"), with_old
        )

    assert judged("none", None, with_old).verdict == "safe"
    assert judged("customer_export", lambda _: None, with_old).verdict == "safe"
    exposure = "exposure.shop.weekly_revenue_dashboard"
    removed = judged("revenue_by_category", lambda _: None, with_old)
    assert [(c.kind, c.job.name) for c in removed.consequences] == [("model removed", exposure)]
    assert jobs(edited("revenue_by_category", "as revenue", "as r"), "unknown") == {exposure}
    failing = jobs(edited("stg_orders", ", status", ""), "will fail")
    assert any(name.startswith("test.shop.accepted_values_stg_orders") for name in failing)
    scaled = edited("stg_payments", "100.0", "10.0")
    assert "shop.fct_orders" in jobs(scaled, "values will change" if with_old else "unknown")


@pytest.mark.parametrize("with_old", [True, False])
def test_a_manifest_of_which_the_state_knows_nothing_is_unknown(with_old):
    nodes, pipeline = manifest_nodes(MANIFEST, PLACE), Pipeline()
    change = Change(nodes=nodes, old_nodes=nodes if with_old else ())
    assert judge(pipeline.graph.store, pipeline.config, change).verdict == "unknown"


def configured(macro="1", code=None, **config):
    """The shop's nodes, where `stg_orders` is incremental and its SQL comes from a macro."""
    manifest = json.loads(MANIFEST)
    node = manifest["nodes"]["model.shop.stg_orders"]
    node["config"] |= {"materialized": "incremental", "unique_key": "order_id", **config}
    node["depends_on"]["macros"] = ["macro.shop.outer"]
    node["compiled_code"] += f" where order_id > {code or macro}"
    manifest["macros"] = {
        "macro.shop.outer": {"macro_sql": "", "depends_on": {"macros": ["macro.shop.inner"]}},
        "macro.shop.inner": {"macro_sql": macro},
    }
    return json.dumps(manifest).encode()


@pytest.mark.parametrize("with_old", [True, False])
@pytest.mark.parametrize(
    ("old", "new", "is_safe"),
    [
        ({}, {"tags": ["daily"]}, True),
        ({}, {"macro": "2"}, False),
        ({}, {"unique_key": "customer_id"}, False),
        ({}, {"materialized": "table"}, False),
        ({"macro": "var('n')", "code": "1"}, {"macro": "var('n')", "code": "2"}, False),
    ],
)
def test_what_changes_a_model_from_outside_its_file(with_old, old, new, is_safe):
    before, after = (manifest_nodes(configured(**each), PLACE) for each in (old, new))
    pipeline = new_pipeline()
    pipeline.send(*(json.loads(msgspec.json.encode(node)) for node in before))
    change = Change(nodes=after, old_nodes=before if with_old else ())
    assert (judge(pipeline.graph.store, pipeline.config, change).verdict == "safe") == is_safe
