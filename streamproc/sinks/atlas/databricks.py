"""The entities for the Databricks workspace, notebook, job and task of a run."""

import re
from typing import NamedTuple

from streamproc.sinks.atlas import types
from streamproc.sinks.atlas.api import Json, entity, reference
from streamproc.sinks.catalog import JobLineage

_DOMAIN = ".azuredatabricks.net"
# Each part may contain `_` itself, so only the activity, taken as the last, is cut from the job.
_DATA_FACTORY = re.compile(r"(?P<job>(?i:adf)_[^.]+_[^._]+)_[^._]+(?=\.|\Z)")


class DatabricksEntities(NamedTuple):
    """The entities that a process is related to, as far as the run's events name them."""

    entities: list[Json]
    """In the order of creation: each comes after those that it refers to."""
    of_process: dict[str, Json]
    """The process's relationship attributes."""


def workspace_host(job_lineage: JobLineage) -> str | None:
    """The host of the Azure Databricks workspace that the job's namespace names, if it does."""
    namespace = job_lineage.job.namespace.partition("#")[0]
    is_named = (
        job_lineage.run_context and namespace != "default" and re.fullmatch(r"[\w.-]+", namespace)
    )
    if namespace.startswith("adb-") or is_named:
        return namespace.removesuffix(_DOMAIN) + _DOMAIN
    return None


def entities_of(job_lineage: JobLineage, host: str | None) -> DatabricksEntities:
    """The entities of a job's latest run. There are none unless it ran on Databricks."""
    found = DatabricksEntities([], {})
    if not (host and (job_lineage.run_context or workspace_host(job_lineage))):
        return found

    def add(type_name: str, qualified_name: str, name: str, **parents: Json) -> Json:
        found.entities.append(
            entity(type_name, qualified_name, name) | {"relationshipAttributes": parents}
        )
        return reference(type_name, qualified_name)

    notebook, job_id, task = _notebook_job_and_task(job_lineage)
    root = f"databricks://{host}"
    references = found.of_process
    workspace = add(types.WORKSPACE, root, host)
    if notebook:
        references["notebook"] = add(
            types.NOTEBOOK,
            f"{root}/notebooks/{notebook}",
            notebook.rpartition("/")[2],
            workspace=workspace,
        )
    if job_id:
        references["job"] = add(types.JOB, f"{root}/jobs/{job_id}", job_id, workspace=workspace)
    if job_id and task and notebook:  # only a notebook tells which kind of task it is
        references["task"] = add(
            types.TASK, f"{root}/jobs/{job_id}/tasks/{task}", task, **references
        )
    return found


def _notebook_job_and_task(job_lineage: JobLineage) -> tuple[str, str, str]:
    """Data Factory submits a new job for each run, so there the job's name replaces its id."""
    context = job_lineage.run_context
    if named := _DATA_FACTORY.match(job_lineage.job.name):
        return context.notebook if context else "", named["job"], named[0]
    return (context.notebook, context.job_id, context.task) if context else ("", "", "")
