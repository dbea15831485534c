"""The Atlas sink against a real Atlas, which scripts/atlas starts. It is no part of the suite."""

import json
import os
from base64 import b64encode
from urllib.parse import urlencode
from urllib.request import Request, urlopen

from tests.sinks.atlas.test_purview import on_databricks
from tests.sinks.test_details import described
from tests.support.catalogs.rig import Rig, makes, makes_nothing, wait_for
from tests.support.paths import CAPTURED


def _entity(name, parents, *attributes):
    return {"name": name, "superTypes": parents, "attributeDefs": list(attributes)}


def _attribute(name, kind="string", **more):
    return {"name": name, "typeName": kind, "isOptional": True, "cardinality": "SINGLE", **more}


def _lineage(name, side, reverse):
    ends = (
        {"type": "Process", "name": side, "isLegacyAttribute": True},
        {"type": "DataSet", "name": reverse},
    )
    return {"name": name, "relationshipCategory": "AGGREGATION", "propagateTags": "NONE"} | {
        f"endDef{n}": {"cardinality": "SET", "isContainer": n == 1, **end}
        for n, end in enumerate(ends, 1)
    }


# The published archive has no models, so these replace those that an installation has.
BASE_TYPES = {
    "entityDefs": [
        _entity(
            "Referenceable",
            [],
            _attribute("qualifiedName", isOptional=False, isUnique=True, isIndexable=True),
        ),
        _entity("Asset", ["Referenceable"], *map(_attribute, ("name", "description", "owner"))),
        _entity("DataSet", ["Asset"]),
        _entity(
            "Process",
            ["Asset"],
            *(
                _attribute(side, "array<DataSet>", cardinality="SET")
                for side in ("inputs", "outputs")
            ),
        ),
        _entity("hive_table", ["DataSet"]),
    ],
    "relationshipDefs": [
        _lineage("dataset_process_inputs", "inputs", "inputToProcesses"),
        _lineage("process_dataset_outputs", "outputs", "outputFromProcesses"),
    ],
}


class RealAtlas:
    """It is read by walking from datasets to processes, not by the names that the sink gave."""

    has_columns = retracts_columns = True
    token = "loopback"

    def __init__(self, url):
        self.url, self.names = url, set()

    def settings(self, token):
        return {"type": "atlas", "url": self.url, "username": "admin", "password": token}

    def name(self, names):
        self.names.add(names["qualified_name"])
        return names["qualified_name"]

    def call(self, path, body=None):
        headers = {
            "Content-Type": "application/json",
            "Authorization": f"Basic {b64encode(b'admin:loopback').decode()}",
        }
        with urlopen(
            Request(f"{self.url}/api/atlas/v2/{path}", body and json.dumps(body).encode(), headers)
        ) as reply:
            return json.load(reply)

    def get(self, kind, name):
        try:
            return self.call(
                f"entity/uniqueAttribute/type/{kind}?{urlencode({'attr:qualifiedName': name})}"
            )["entity"]
        except OSError as error:
            assert getattr(error, "code", None) == 404
            return None

    def related(self, entity, name):
        listed = entity["relationshipAttributes"].get(name) or []
        active = (each for each in listed if each["relationshipStatus"] == "ACTIVE")
        found = (self.call(f"entity/guid/{each['guid']}")["entity"] for each in active)
        return [each for each in found if each["status"] == "ACTIVE"]

    def processes(self):
        datasets = (
            self.get(kind, name)
            for name in self.names
            for kind in ("hive_table", "streamproc_placeholder")
        )
        return [p for each in datasets if each for p in self.related(each, "outputFromProcesses")]

    def edges(self):
        return {
            (source["attributes"]["qualifiedName"], target["attributes"]["qualifiedName"])
            for process in self.processes()
            for source in self.related(process, "inputs")
            for target in self.related(process, "outputs")
        }

    def links(self):
        return {
            (
                pair["DatasetMapping"]["Source"],
                column["Source"],
                pair["DatasetMapping"]["Sink"],
                column["Sink"],
            )
            for process in self.processes()
            for pair in json.loads(process["attributes"]["columnMapping"])
            for column in pair["ColumnMapping"]
        }


def test_a_real_atlas_ends_equal_to_the_graph(tmp_path):
    atlas = RealAtlas(os.environ["ATLAS_URL"])
    atlas.call("types/typedefs", BASE_TYPES)
    rig = Rig(tmp_path, atlas)
    rig.configure(before='[hive]\nnamespace = "hive://metastore:9083"')
    rig.command("run", str(CAPTURED))
    rig.assert_equal()
    print(f"\n{len(atlas.edges())} edges and {len(atlas.links())} column links are equal.")
    for event in (
        makes("db.b", "db.a:x", "db.c:y"),
        makes("db.b", "db.a:x"),
        makes("db.b", "db.a:x", "db.c:y"),
        makes_nothing("db.b"),
        makes("db.b", "db.a:x"),
    ):
        rig.run(event)
        rig.assert_equal()
    assert not atlas.get("streamproc_placeholder", "db.c@primary")

    table = {"typeName": "hive_table", "attributes": {"qualifiedName": "db.a@primary", "name": "a"}}
    atlas.call("entity/bulk", {"entities": [table]})
    rig.command("sinks", "repair")
    assert wait_for(
        lambda: atlas.related(atlas.get("hive_table", "db.a@primary"), "inputToProcesses")
    )
    assert not atlas.get("streamproc_placeholder", "db.a@primary")
    rig.assert_equal()

    def details():
        found = atlas.get("hive_table", "db.b@primary")
        return set(found.get("labels") or ()), found["attributes"]["owner"] or None

    table["attributes"]["qualifiedName"] = "db.b@primary"
    atlas.call("entity/bulk", {"entities": [table | {"labels": ["gold"]}]})
    rig.command("sinks", "repair")
    rig.run(described(["ann"], ["gold", "class:pii"]))
    assert details() == ({"gold", "class_pii"}, "ann")
    rig.run(described(["bob"], ["new"]))
    assert details() == ({"gold", "new"}, "bob")

    rig.run(*on_databricks(0, "load", "job-70-run-1-ingest"))
    task = atlas.get(
        "databricks_notebook_task", "databricks://adb-12.3.azuredatabricks.net/jobs/70/tasks/ingest"
    )
    assert len(atlas.related(task, "streamprocProcesses")) == 1
    rig.command("sinks", "diff")
    rig.command("sinks", "withdraw", "--yes")
    assert atlas.edges() == set()
    assert details() == ({"gold"}, None)
    assert atlas.get("hive_table", "db.a@primary")
