"""Whether a table may have a second node, because a source left out its server or database."""

from collections.abc import Iterator

from streamproc.model.datasets import Dataset
from streamproc.naming.joins import qualifier_of
from streamproc.naming.paths import in_filesystem, is_path
from streamproc.naming.servers import GLUE, kind_of, may_be
from streamproc.queries.graph.view import GraphView, KnownView
from streamproc.stages.graph.servers import known_servers
from streamproc.stages.remembered_settings import DEFAULT_HIVE

_ATHENA_CATALOG = "awsdatacatalog."  # which is Glue's


def split_reason(graph: GraphView, dataset: Dataset) -> str | None:
    """Why a table's users may be unknown: another node may be the same table."""
    if not (kind_of(dataset.namespace) or _is_in_warehouse(dataset)):
        return None
    known = KnownView(graph.store)
    for name in dict.fromkeys(_spellings(graph, dataset)):
        for other in known.datasets_named(name):
            if cause := _cause(dataset, other) or _cause(other, dataset):
                return f"it may be the same table as {other}, since {cause}"
    return None


def _spellings(graph: GraphView, dataset: Dataset) -> Iterator[str]:
    """The table's name, Glue's form of it, and the name with fewer or more qualifiers."""
    name = dataset.name
    if dataset.namespace.startswith(GLUE):
        name = name.removeprefix("table/").replace("/", ".")
    yield from (name, f"table/{name.removeprefix(_ATHENA_CATALOG).replace('.', '/')}")
    own = qualifier_of(name.casefold())
    yield from (name.split(".", count + 1)[-1] for count in range(len(own)))
    if len(own) < 2:
        for qualifiers in known_servers(graph.state()).values():
            for each in qualifiers:
                prefix = each[: len(each) - len(own)]
                if prefix and tuple(map(str.casefold, each[len(prefix) :])) == own:
                    yield ".".join((*prefix, name))


def _cause(vague: Dataset, other: Dataset) -> str | None:
    """What the first of two tables with like names leaves out, if they could be one."""
    is_shorter = vague.name.count(".") < other.name.count(".")
    if vague.namespace == other.namespace:
        if is_shorter and kind_of(vague.namespace):
            return f"{vague.name} is not a full name; for SQL, set sql.database and sql.schema"
        if vague.name != other.name and _differ_as_typed(vague, other):
            return "their names differ only in case; join them with naming.rewrites"
    elif vague.namespace == DEFAULT_HIVE:
        if may_be(DEFAULT_HIVE, other.namespace) or _is_in_warehouse(other):
            return "Hive's records name no metastore; set hive.namespace to theirs"
    elif other.namespace.startswith(GLUE) and vague.name.startswith(_ATHENA_CATALOG):
        if f".{other.namespace.removeprefix(GLUE).partition(':')[0]}." in vague.namespace:
            return "Athena's names have no account; name its Glue catalog in naming.aliases"
    elif may_be(vague.namespace, other.namespace):
        return f"{vague.namespace} stands for an unnamed server; name it in naming.aliases"
    return None


def _differ_as_typed(one: Dataset, other: Dataset) -> bool:
    """Some producers give a name as it was typed, which these servers may take in any case."""
    ignores_case = kind_of(one.namespace) in ("postgres", "mysql")
    return ignores_case and one.name.casefold() == other.name.casefold()


def _is_in_warehouse(dataset: Dataset) -> bool:
    """Spark names a table by its warehouse folder if it has no metastore."""
    return in_filesystem(dataset) and not is_path(dataset)
