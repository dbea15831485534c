"""The types that we write. Each is created if it is missing, and never changed."""

from collections.abc import Iterable

from streamproc.sinks.atlas.api import Api, Json
from streamproc.sinks.errors import Denied, Refused

PROCESS = "streamproc_process"
PLACEHOLDER = "streamproc_placeholder"
WORKSPACE = "databricks_workspace"
NOTEBOOK = "databricks_notebook"
JOB = "databricks_job"
TASK = "databricks_notebook_task"


def _entity(name: str, parent: str, *texts: str) -> Json:
    attributes = [
        {
            "name": text,
            "typeName": "string",
            "isOptional": True,
            "cardinality": "SINGLE",
            "isUnique": False,
            "isIndexable": False,
        }
        for text in texts
    ]
    return {"category": "ENTITY", "name": name, "superTypes": [parent], "attributeDefs": attributes}


def _belongs(child: str, attribute: str, parent: str, children: str) -> Json:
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
    _entity(PROCESS, "Process", "columnMapping", "engine", "jobNamespace"),
    _entity(PLACEHOLDER, "DataSet", "expectedType"),
]
_DATABRICKS = [_entity(name, "Asset") for name in (WORKSPACE, NOTEBOOK, JOB, TASK)]
# Where Purview has these types, it has these relationships too.
_OF_DATABRICKS = [
    _belongs(NOTEBOOK, "workspace", WORKSPACE, "notebooks"),
    _belongs(JOB, "workspace", WORKSPACE, "jobs"),
    _belongs(TASK, "job", JOB, "tasks"),
    _belongs(TASK, "notebook", NOTEBOOK, "tasks"),
]
_OF_PROCESS = [
    _belongs(PROCESS, attribute, parent, "streamprocProcesses")
    for attribute, parent in (("notebook", NOTEBOOK), ("job", JOB), ("task", TASK))
]


async def ensure_lineage_types(api: Api) -> None:
    await _create(api, await _missing(api, _LINEAGE))


async def ensure_databricks_types(api: Api) -> None:
    types = await _missing(api, _DATABRICKS)
    names = {each["name"] for each in types}
    theirs = [each for each in _OF_DATABRICKS if each["endDef1"]["type"] in names]
    await _create(api, [*types, *theirs, *await _missing(api, _OF_PROCESS)])


async def _missing(api: Api, definitions: Iterable[Json]) -> list[Json]:
    return [
        each
        for each in definitions
        if (
            await api.call("GET", f"/atlas/v2/types/typedef/name/{each['name']}", allow=[404])
        ).status
        == 404
    ]


async def _create(api: Api, definitions: list[Json]) -> None:
    body = {
        f"{category.lower()}Defs": [each for each in definitions if each["category"] == category]
        for category in ("ENTITY", "RELATIONSHIP")
    }
    try:
        if definitions:
            await api.call("POST", "/atlas/v2/types/typedefs", body, allow=[409])
    except Refused as error:  # no item is at fault
        raise Denied(f"our types cannot be created: {error}") from None
