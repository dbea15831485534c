"""A job's name, less the parts that change from run to run."""

import re
from functools import lru_cache

# Spark writes an application's name in snake case, so each id comes with `-` or with `_`.
_CLUSTER_ID = r"[01]\d[0-3]\d[-_][0-2]\d[0-5]\d[0-5]\d[-_][a-z0-9]{4,12}(?![a-z0-9])"
_GUID = r"[0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12}(?![a-z0-9])"

_AFTER_WORKSPACE = re.compile(rf"#{_CLUSTER_ID}\Z|(?P<workspace>\Aadb-[^#]*)#.*", re.DOTALL)
_CLUSTER = re.compile(rf"(?:\A|[-_.#/ ])({_CLUSTER_ID})")
_RANDOM_WORD = re.compile(r"[a-z]\d|\d[a-z]")
_DATA_FACTORY = re.compile(r"(?<![a-z0-9])adf_", re.IGNORECASE)
_RUN_ID = re.compile(rf"[-_]{_GUID}", re.IGNORECASE)
_STAGING_ID = re.compile(
    rf"(?:(?<=spark[-_]bigquery)[-_][\w-]{{0,80}}?|(?:(?<=[._]tmp)|(?<=[._]temp))_){_GUID}"
)
_COMMAND = re.compile(r"(?:\.build(?:\.run|\.snapshot)?|\.snapshot)\Z")
_QUERY_NUMBER = re.compile(r"(?<=\.query)\.\d+\Z")
_SHELL = re.compile(r"(?:databricks|py_?spark|spark)[-_ ]?shell\b", re.IGNORECASE)
_VERSION = re.compile(r"v\d+")
_UNIQUE_ID = re.compile(r"(?:model|seed|snapshot)\.[^.]+\.[^.]+(?:\.v\d+)?")

DBT_NAMESPACE = "dbt"  # of a dbt job whose source names none, as in dbt's OpenLineage wrapper


def dbt_job_name(unique_id: str) -> str:
    """The job of a dbt node, whichever command ran it and whichever source told of it.

    `model.shop.orders` is `shop.orders`. Models, seeds and snapshots share one set of names. Other
    nodes, such as tests and exposures, may have a model's name, so they keep their whole id.
    """
    kind, _, name = unique_id.partition(".")
    return name if name and kind in ("model", "seed", "snapshot") else unique_id


def dbt_job_name_of_event(name: str, *, is_test: bool = False) -> str:
    """The same from an event's job, such as `db.schema.shop.orders.build.run`."""
    if _UNIQUE_ID.fullmatch(name) or (is_test and not name.endswith(".test")):
        return dbt_job_name(name)
    name = name.removesuffix(".test") if is_test else name
    parts = (_COMMAND.sub("", name) if name.count(".") > 2 else name).split(".")
    node = ".".join(parts[-3:] if _VERSION.fullmatch(parts[-1]) else parts[-2:])
    return f"{node}.test" if is_test else node


def hook_job_name(name: str) -> str:
    """Airflow numbers the queries of a task, as in `dag.task.query.2`. They are one job."""
    return _QUERY_NUMBER.sub("", name)


def stored_job_name(engine: str, name: str) -> str:
    """Today's name for a job with lineage that formats 1 and 2 stored."""
    if engine == "dbt" and not name.endswith("#declared"):
        return dbt_job_name_of_event(name)
    return hook_job_name(name) if engine == "airflow" else name


def is_interactive(name: str) -> bool:
    """Whether it is named after a shell, whose runs are whatever people have typed."""
    return _SHELL.match(name) is not None


def holds_dbt_failures(table: str) -> bool:
    """Whether it is where a dbt test would store its failing rows."""
    return "dbt_test__audit." in table.lower()


@lru_cache(maxsize=4_096)
def job_identity(namespace: str, name: str) -> tuple[str, str]:
    """A job's namespace and name, without the ids of clusters, runs and staging folders."""
    namespace = _AFTER_WORKSPACE.sub(r"\g<workspace>", namespace)
    return _without_ids(namespace), _without_ids(_STAGING_ID.sub("", name))


def _without_ids(text: str) -> str:
    if _DATA_FACTORY.search(text):
        text = _RUN_ID.sub("", text)
    on_databricks = "databricks" in text.lower()

    def without_cluster(found: re.Match[str]) -> str:
        # `load_0101_120000_orders` has the shape of a cluster's id, and is none.
        return "" if on_databricks or _RANDOM_WORD.search(found[1]) else found[0]

    rest = _CLUSTER.sub(without_cluster, text)
    if rest == text:
        return text
    return rest.lstrip("-_.") or text
