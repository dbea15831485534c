"""Whether a table may have a second node, because Hive's records could not be given a metastore."""

from streamproc.model.datasets import Dataset
from streamproc.naming.paths import in_filesystem, is_path
from streamproc.queries.graph.view import GraphView, KnownView
from streamproc.stages.graph.metastores import GLUE, HIVE
from streamproc.stages.remembered_settings import DEFAULT_HIVE


def hive_split_reason(graph: GraphView, dataset: Dataset) -> str | None:
    """Why a table's users may be unknown: `hive://default` and a catalog both have its name."""
    is_default = dataset.namespace == DEFAULT_HIVE
    if not (is_default or _may_be_hive_table(dataset)):
        return None
    name = dataset.name
    if dataset.namespace.startswith(GLUE):
        name = name.removeprefix("table/").replace("/", ".")
    known = KnownView(graph.store)
    for spelling in (name, f"table/{name.replace('.', '/')}"):
        for other in known.datasets_named(spelling):
            if is_default != (other.namespace == DEFAULT_HIVE) and _may_be_hive_table(other):
                return (
                    f"it may be the same table as {other}, since Hive's records name no "
                    "metastore; set hive.namespace to theirs"
                )
    return None


def _may_be_hive_table(dataset: Dataset) -> bool:
    """Spark names one by its metastore, its Thrift server or, failing both, its warehouse."""
    if dataset.namespace.startswith((HIVE, GLUE, "spark://")):
        return True
    return in_filesystem(dataset) and not is_path(dataset)
