"""The workspace, notebook, job and task behind a run, as far as its events tell them."""

import re
from typing import NamedTuple

from streamproc.sinks.atlas import types
from streamproc.sinks.atlas.api import Json, entity, reference
from streamproc.sinks.catalog import JobLineage

_DOMAIN = ".azuredatabricks.net"
# Each part may hold `_` itself, so only the activity, taken as the last, is cut from the job.
_DATA_FACTORY = re.compile(r"(?P<job>(?i:adf)_[^.]+_[^._]+)_[^._]+(?=\.|\Z)")


class Surroundings(NamedTuple):
    entities: list[Json]
    """Each after those that it refers to."""
    of_process: dict[str, Json]


def workspace_host(making: JobLineage) -> str | None:
    namespace = making.job.namespace.partition("#")[0]
    is_named = making.run_context and namespace != "default" and re.fullmatch(r"[\w.-]+", namespace)
    if namespace.startswith("adb-") or is_named:
        return namespace.removesuffix(_DOMAIN) + _DOMAIN
    return None


def surroundings(making: JobLineage, host: str | None) -> Surroundings:
    found = Surroundings([], {})
    if not (host and (making.run_context or workspace_host(making))):
        return found

    def add(type_name: str, qualified_name: str, name: str, **parents: Json) -> Json:
        found.entities.append(
            entity(type_name, qualified_name, name) | {"relationshipAttributes": parents}
        )
        return reference(type_name, qualified_name)

    notebook, job_id, task = _parts(making)
    root, own = f"databricks://{host}", found.of_process
    workspace = add(types.WORKSPACE, root, host)
    if notebook:
        own["notebook"] = add(
            types.NOTEBOOK,
            f"{root}/notebooks/{notebook}",
            notebook.rpartition("/")[2],
            workspace=workspace,
        )
    if job_id:
        own["job"] = add(types.JOB, f"{root}/jobs/{job_id}", job_id, workspace=workspace)
    if job_id and task and notebook:  # only a notebook tells which kind of task it is
        own["task"] = add(types.TASK, f"{root}/jobs/{job_id}/tasks/{task}", task, **own)
    return found


def _parts(making: JobLineage) -> tuple[str, str, str]:
    """Data Factory submits a new job for each run, so there the name stands for the id."""
    place = making.run_context
    notebook, job_id, task = (place.notebook, place.job_id, place.task) if place else ("", "", "")
    if named := _DATA_FACTORY.match(making.job.name):
        return notebook, named["job"], named[0]
    return notebook, job_id, task
