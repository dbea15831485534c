"""Planning and binding one query, for the tests of its links."""

from collections.abc import Mapping, Sequence

import sqlglot
from sqlglot import exp

from streamproc.formats.sql.planner import Planner
from streamproc.model.binding import Bound, bind
from streamproc.model.datasets import Dataset
from streamproc.model.plans import Statement

OUT = Dataset("db", "out")


def planned(sql: str, dialect: str = "duckdb", target: Dataset | None = OUT) -> Statement:
    """The query as the definition of a table, or as a read."""
    planner = Planner(dialect, _dataset)
    relation = planner.query(sqlglot.parse_one(sql, dialect))
    return planner.statement(relation, target, "defines" if target else "reads")


def bound(sql: str, schemas: Mapping[str, Sequence[str]], dialect: str = "duckdb") -> Bound:
    return bind(planned(sql, dialect), lambda dataset: schemas.get(dataset.name))


def described(result: Bound) -> set[str]:
    """`t.a>x` is direct, `t.a#x` masking, `t.a~x` and `t.a~` indirect, and `t?` unresolved."""
    return {f"{dataset.name}?" for dataset in result.unresolved} | {
        f"{source.source.name}.{link.source}"
        f"{'~' if link.kind == 'indirect' else '#' if link.masking else '>'}{link.target}"
        for source in result.inputs
        for link in source.links
    }


def _dataset(table: exp.Table) -> Dataset | None:
    return Dataset("db", table.name.lower()) if isinstance(table.this, exp.Identifier) else None
