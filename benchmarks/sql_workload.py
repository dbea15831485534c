"""A warehouse's SQL in Snowflake's dialect: statements that all differ, and their true lineage."""

import json
import random
from collections.abc import Iterator
from typing import NamedTuple

_TABLES = 300
_NOUNS = ("account", "order", "invoice", "product", "region", "channel", "campaign", "session")
_TRAITS = ("code", "status", "amount", "quantity", "score", "created_at", "label", "price")
_EXPRESSIONS = (
    "{0}",
    "{0}",
    "{0}",
    "{0}",
    "coalesce({0}, {1}, 0)",
    "cast({0} as decimal(18, 2))",
    "lower(trim({0}))",
    "date_trunc('month', {0})",
    "round({0} * {1} / 100.0, 2)",
    "case when {0} is null then 'unknown' when {0} > 10 then {1} else 'low' end",
)
_AGGREGATES = ("sum({0})", "max({0})", "avg({0} - {1})", "sum(iff({0} > 0, {1}, 0))")
_FILTERS = ("{0} is not null", "{0} >= '2026-01-01'", "{0} in ('new', 'open')", "{0} <> 0")


class Query(NamedTuple):
    sql: str
    links: list[str]
    """Those that carry a value, sorted, as `database.schema.table.column>column`."""


class _Column(NamedTuple):
    text: str
    """How the query at hand names it."""
    sources: frozenset[str]


class Warehouse:
    """Each statement fills a table of its own from one to four of the same raw tables."""

    def __init__(self) -> None:
        self._random = random.Random(1)
        names = [f"{noun}_{trait}" for noun in _NOUNS for trait in _TRAITS]
        self.schemas = {
            f"dw.raw.{_NOUNS[number % len(_NOUNS)]}_{number}": [
                "id",
                *self._random.sample(names, self._random.randint(10, 30)),
            ]
            for number in range(_TABLES)
        }

    def queries(self, count: int) -> Iterator[Query]:
        shapes = (self._view, self._insert, self._model, self._summary, self._union)
        for number in range(count):
            sql, columns = shapes[number % len(shapes)](f"dw.mart.model_{number}")
            links = {f"{source}>{each.text}" for each in columns for source in each.sources}
            yield Query(sql, sorted(links))

    def records(self, count: int) -> Iterator[bytes]:
        """SQL records that declare the raw tables, and then one for each statement."""
        tables = (
            f"create table {table} ({', '.join(f'{name} varchar' for name in columns)})"
            for table, columns in self.schemas.items()
        )
        for sql in (*tables, *(query.sql for query in self.queries(count))):
            record = {"sql": sql, "dialect": "snowflake", "time": "2026-01-01T00:00:00Z"}
            yield json.dumps(record).encode()

    def _view(self, target: str) -> tuple[str, list[_Column]]:
        table = self._random.choice([*self.schemas])
        columns = self._columns_of(table, "")
        listed, outputs = self._select_list(columns, _EXPRESSIONS, 6, 14)
        query = f"select {listed}\nfrom {table}\nwhere {self._filter(columns)}"
        return f"create or replace view {target} as\n{query}", outputs

    def _insert(self, target: str) -> tuple[str, list[_Column]]:
        query, outputs = self._join(4, 12)
        return f"insert into {target} ({', '.join(c.text for c in outputs)})\n{query}", outputs

    def _model(self, target: str) -> tuple[str, list[_Column]]:
        """As dbt's are written: a chain of CTEs, with stars that need the schemas."""
        first, second = self._random.sample([*self.schemas], 2)
        listed, cleaned = self._select_list(self._columns_of(first, ""), _EXPRESSIONS, 4, 8)
        others = self._columns_of(second, "o.")
        both = [*(each._replace(text=f"c.{each.text}") for each in cleaned), *others]
        final, outputs = self._select_list(both, _EXPRESSIONS, 5, 12)
        return (
            f"create or replace table {target} as\n"
            f"with source as (select * from {first}),\n"
            f"cleaned as (\n  select id, {listed}\n  from source\n"
            "  qualify row_number() over (partition by id order by id desc) = 1\n),\n"
            f"other as (select * from {second}),\n"
            f"final as (\n  select {final}\n  from cleaned c left join other o on c.id = o.id\n"
            f"  where {self._filter(others)}\n)\nselect * from final"
        ), outputs

    def _summary(self, target: str) -> tuple[str, list[_Column]]:
        query, (key, *columns) = self._join(4, 8)
        listed, outputs = self._select_list(columns, _AGGREGATES, 2, 5, "total")
        return (
            f"create table {target} as\nselect {key.text}, {listed}\nfrom (\n{query}\n) joined\n"
            "group by 1\nhaving count(*) > 5"
        ), [key, *outputs]

    def _union(self, target: str) -> tuple[str, list[_Column]]:
        width = self._random.randint(3, 6)
        (upper, names), (lower, others) = self._join(width, width, 2), self._join(width, width, 2)
        pairs = zip(names, others, strict=True)
        outputs = [_Column(one.text, one.sources | other.sources) for one, other in pairs]
        return f"create table {target} as\n{upper}\nunion all\n{lower}", outputs

    def _join(self, least: int, most: int, most_tables: int = 4) -> tuple[str, list[_Column]]:
        first, *others = self._random.sample([*self.schemas], self._random.randint(2, most_tables))
        columns, clause = self._columns_of(first, "t0."), f"from {first} t0"
        for number, table in enumerate(others, 1):
            key = self._random.choice(columns).text
            clause += f"\nleft join {table} t{number} on t{number}.id = {key}"
            columns += self._columns_of(table, f"t{number}.")
        listed, outputs = self._select_list(columns, _EXPRESSIONS, least, most)
        return f"select {listed}\n{clause}\nwhere {self._filter(columns)}", outputs

    def _columns_of(self, table: str, qualifier: str) -> list[_Column]:
        names = self.schemas[table]
        return [_Column(qualifier + name, frozenset([f"{table}.{name}"])) for name in names]

    def _select_list(
        self, columns: list[_Column], forms: tuple[str, ...], least: int, most: int, name: str = "c"
    ) -> tuple[str, list[_Column]]:
        items, outputs = [], []
        for number in range(self._random.randint(least, most)):
            form = self._random.choice(forms)
            used = self._random.sample(columns, 2 if "{1}" in form else 1)
            alias = f"{self._random.choice(_NOUNS)}_{name}{number}"
            items.append(f"{form.format(*(each.text for each in used))} as {alias}")
            outputs.append(_Column(alias, frozenset().union(*(each.sources for each in used))))
        return ",\n  ".join(items), outputs

    def _filter(self, columns: list[_Column]) -> str:
        used = self._random.sample(columns, self._random.randint(1, 3))
        return " and ".join(self._random.choice(_FILTERS).format(each.text) for each in used)
