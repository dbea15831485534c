"""The entity types that we write. Each is created if it is missing, and never changed."""

from collections.abc import Iterable

from streamproc.sinks.atlas.api import AtlasApi, Json
from streamproc.sinks.errors import Denied, Refused

PROCESS = "streamproc_process"
PLACEHOLDER = "streamproc_placeholder"
WORKSPACE = "databricks_workspace"
NOTEBOOK = "databricks_notebook"
JOB = "databricks_job"
TASK = "databricks_notebook_task"


def _entity_type(name: str, parent: str, *text_attributes: str) -> Json:
    attributes = [
        {
            "name": text,
            "typeName": "string",
            "isOptional": True,
            "cardinality": "SINGLE",
            "isUnique": False,
            "isIndexable": False,
        }
        for text in text_attributes
    ]
    return {"category": "ENTITY", "name": name, "superTypes": [parent], "attributeDefs": attributes}


def _relationship_type(child: str, attribute: str, parent: str, children: str) -> Json:
    return {
        "category": "RELATIONSHIP",
        "name": f"streamproc_{child.removeprefix('streamproc_')}_{attribute}",
        "relationshipCategory": "ASSOCIATION",
        "endDef1": {
            "type": child,
            "name": attribute,
            "cardinality": "SINGLE",
            "isContainer": False,
        },
        "endDef2": {"type": parent, "name": children, "cardinality": "SET", "isContainer": False},
    }


_LINEAGE = [
    _entity_type(PROCESS, "Process", "columnMapping", "engine", "jobNamespace"),
    _entity_type(PLACEHOLDER, "DataSet", "expectedType"),
]
_DATABRICKS = [_entity_type(name, "Asset") for name in (WORKSPACE, NOTEBOOK, JOB, TASK)]
# Where Purview has these types, it has these relationships too.
_OF_DATABRICKS = [
    _relationship_type(NOTEBOOK, "workspace", WORKSPACE, "notebooks"),
    _relationship_type(JOB, "workspace", WORKSPACE, "jobs"),
    _relationship_type(TASK, "job", JOB, "tasks"),
    _relationship_type(TASK, "notebook", NOTEBOOK, "tasks"),
]
_OF_PROCESS = [
    _relationship_type(PROCESS, attribute, parent, "streamprocProcesses")
    for attribute, parent in (("notebook", NOTEBOOK), ("job", JOB), ("task", TASK))
]


async def ensure_lineage_types(api: AtlasApi) -> None:
    await _create(api, await _missing(api, _LINEAGE))


async def ensure_databricks_types(api: AtlasApi) -> None:
    types = await _missing(api, _DATABRICKS)
    names = {each["name"] for each in types}
    relationships = [each for each in _OF_DATABRICKS if each["endDef1"]["type"] in names]
    await _create(api, [*types, *relationships, *await _missing(api, _OF_PROCESS)])


async def _missing(api: AtlasApi, definitions: Iterable[Json]) -> list[Json]:
    missing = []
    for each in definitions:
        reply = await api.call("GET", f"/atlas/v2/types/typedef/name/{each['name']}", allow=[404])
        if reply.status == 404:
            missing.append(each)
    return missing


async def _create(api: AtlasApi, definitions: list[Json]) -> None:
    if not definitions:
        return
    body = {
        f"{category.lower()}Defs": [each for each in definitions if each["category"] == category]
        for category in ("ENTITY", "RELATIONSHIP")
    }
    try:
        await api.call("POST", "/atlas/v2/types/typedefs", body, allow=[409])
    except Refused as error:  # no item is at fault
        raise Denied(f"our types cannot be created: {error}") from None
