"""How a job's SQL can depend on a column for which it gives no link."""

from collections.abc import Iterator

from streamproc.checks.findings import Writer
from streamproc.checks.recent_view import RecentView
from streamproc.model import plans
from streamproc.model.datasets import Dataset, Job, columns_overlap
from streamproc.model.schemas import RunStatement
from streamproc.naming.dbt_tests import as_in_test_name, tested_node
from streamproc.queries.graph.other_uses import other_uses
from streamproc.stages.graph.claim_reader import ClaimReader
from streamproc.stages.graph.schemas import Schemas
from streamproc.stages.sql_claims import columns_used

BINDS_VIEWS_EARLY = ("postgres", "redshift")
"""These expand a view's `*` when it is created, and then refuse to drop any of its columns."""


def unlinked_sql_reasons(
    graph: RecentView, dataset: Dataset, column: str, writers: list[Writer], since_ms: int | None
) -> Iterator[str]:
    models = [each.job.name for each in writers if each.job.engine == "dbt"]
    # dbt changes a model's columns by building it anew, with the views on it.
    holds_columns = dataset.namespace.startswith(BINDS_VIEWS_EARLY) and not models
    for job, target, each, table in _statements_on(graph, dataset):
        if holds_columns and graph.is_view(target) and selects_all(each.statement, table):
            yield f"the view {target.name} selects * from it, so the database may refuse the drop"
            break
        columns, is_open = columns_used(each, Schemas(graph.state()).at(None))[each.ref(table)]
        if is_open or any(columns_overlap(column, name) for name in columns):
            yield f"{job.name} may use it in {target.name}, by a schema newer than its last run's"
            break
    yield from relationship_test_reasons(graph, dataset, column, models, since_ms)


def relationship_test_reasons(
    graph: RecentView, dataset: Dataset, column: str, models: list[str], since_ms: int | None
) -> Iterator[str]:
    """`models` are the dbt jobs that write the dataset."""
    names = {dataset.name.rpartition(".")[2], *(n for each in models for n in each.split(".")[1:2])}
    for name in sorted(names):
        node = graph.node_of(tested_node(name))
        if use := next(other_uses(graph, node, as_in_test_name(column), since_ms), None):
            yield f"dbt {use.job.name} may use it, in a relationships test that names {name}"
            break


def _statements_on(
    graph: RecentView, dataset: Dataset
) -> Iterator[tuple[Job, Dataset, RunStatement, Dataset]]:
    """Each resolved statement on an edge from it, with its job, its target and its name for it."""
    claims = ClaimReader(graph.state())
    for edge in graph.edges_out_of(dataset):
        shares = [s for s in graph.edge_jobs(edge) if s.from_sql and not s.unresolved]
        if not shares:
            continue
        names = {name for share in shares for name in share.sources}
        for _, claim in claims.live_of_jobs(edge.target, sorted({s.job for s in shares})):
            for each in claim.sql.statements if claim.sql and not claim.sql.completes else ():
                for table in each.statement.sources:
                    if each.ref(table).dataset in names:
                        yield claim.job, edge.target, each, table


def selects_all(statement: plans.Statement, table: Dataset) -> bool:
    return any(
        statement.plan[source.relation] == plans.Table(table)
        and (not star.qualifier or _last(star.qualifier) == _last(source.name))
        for select in statement.plan
        if isinstance(select, plans.Select)
        for star in select.outputs
        if isinstance(star, plans.Star)
        for source in select.sources
    )


def _last(name: tuple[str, ...]) -> str:
    return name[-1].casefold() if name else ""
