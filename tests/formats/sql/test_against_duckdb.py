"""The links of random queries, checked against what DuckDB does with them.

For more queries, and the figures: `python -m tests.formats.sql.test_against_duckdb 2000`.
"""

import random
import sys
from collections import Counter
from dataclasses import dataclass, field

import duckdb
import pytest

from streamproc.formats.sql import expressions
from streamproc.formats.sql.planner import Planner
from streamproc.model.binding import bind
from streamproc.model.datasets import WHOLE_TABLE
from tests.support.random_queries import SCHEMAS, RandomQueries
from tests.support.sql_queries import planned

COLUMNS = [(table, column) for table, columns in SCHEMAS.items() for column in columns]
ROWS = 7


@dataclass
class Findings:
    faults: list[str] = field(default_factory=list)
    counts: Counter = field(default_factory=Counter)


class Database:
    """Has a schema for each column that is changed or dropped, and one with neither."""

    def __init__(self, changes: int) -> None:
        self._connection = duckdb.connect(config={"threads": 1})
        # The optimizer takes most of the time, on tables this small.
        self._connection.execute("PRAGMA disable_optimizer")
        self.changes = range(changes)
        rng = random.Random(0)

        def values():
            return [rng.choice([0, 1, 1, 2, 2, 3, "NULL"]) for _ in range(ROWS - 1)] + [1]

        data = {column: values() for column in COLUMNS}
        self._create("main", data, SCHEMAS)
        for table, column in COLUMNS:
            kept = {key: cells for key, cells in data.items() if key != (table, column)}
            self._create(f"no_{table}_{column}", kept, [table])
            for change in self.changes:
                changed = {**data, (table, column): [*values()[:-1], 4 + change]}
                self._create(f"other_{table}_{column}_{change}", changed, [table])

    def _create(self, schema, data, tables) -> None:
        self._connection.execute(f"CREATE SCHEMA IF NOT EXISTS {schema}")
        for table in tables:
            listed = [
                f"unnest({cells})::INT AS {c}" for (t, c), cells in data.items() if t == table
            ]
            select = ", ".join(listed).replace("'", "")
            self._connection.execute(f"CREATE TABLE {schema}.{table} AS SELECT {select}")

    def run(self, sql: str, schema: str = "main"):
        """Each column's name and values, or None if DuckDB refuses the query."""
        try:
            cursor = self._connection.execute(f"SET search_path = '{schema},main'; {sql}")
        except (duckdb.BinderException, duckdb.NotImplementedException, duckdb.ParserException):
            return None
        rows = cursor.fetchall()
        return {c[0]: Counter(row[at] for row in rows) for at, c in enumerate(cursor.description)}


def check(database: Database, seed: int, findings: Findings) -> None:
    sql = RandomQueries(seed).query().sql
    counts = findings.counts
    if (before := database.run(sql)) is None:
        counts["refused"] += 1
        return
    counts["queries"] += 1
    statement = planned(sql)
    some = random.Random(seed).sample(sorted(SCHEMAS), 2)
    full, *partial = (
        bind(
            statement,
            lambda table, known=known: SCHEMAS[table.name] if table.name in known else None,
        )
        for known in (SCHEMAS, some, some[:1], ())
    )

    def fault(text):
        findings.faults.append(f"seed {seed}: {text}: {sql}")

    counts["unresolved"] += bool(full.unresolved) and "NATURAL" not in sql
    if full.columns not in (None, tuple(before)):
        fault(f"the columns are not {full.columns}")
    for result in partial:
        if _direct(result) - _direct(full):
            fault(f"without schemas, {_direct(result) - _direct(full)} is guessed")
    for table, column in COLUMNS:
        if f" {table} " not in sql:
            continue
        without = database.run(sql, f"no_{table}_{column}")
        afters = [database.run(sql, f"other_{table}_{column}_{n}") for n in database.changes]
        changed = {name for after in afters for name in before if after[name] != before[name]}
        for result in (full, *partial):
            if result is not full and any(each.name == table for each in result.unresolved):
                continue
            targets = {link.target for link in _links(result, table, column)}
            if without is None and not targets:
                fault(f"dropping {table}.{column} breaks it")
            if changed - targets and WHOLE_TABLE not in targets:
                fault(f"{table}.{column} changes {changed - targets}")
        if without is None and _is_called_unused(statement, table, column, seed):
            fault(f"a stale schema hides {table}.{column}")
        if not any(before.values()):
            continue  # a result with no rows cannot show that a link is real
        links = _links(full, table, column)
        direct = {link.target for link in links if link.kind == "direct"}
        counts["direct links"] += len(direct)
        counts["direct links seen"] += len(direct & changed)
        counts["used columns"] += bool(links)
        counts["used columns seen"] += bool(links) and (without != before or bool(changed))
        counts["unused columns"] += not links


def _is_called_unused(statement, table, column, seed) -> bool:
    """Under schemas that each lack another column, and have one that is gone."""
    rng = random.Random(seed)
    stale = {}
    for name, columns in SCHEMAS.items():
        lacking = rng.choice([c for c in columns if (name, c) != (table, column)])
        gone = rng.choice([c for _, c in COLUMNS if c not in columns])
        stale[name] = [*(c for c in columns if c != lacking), gone]
    result = bind(statement, lambda dataset: stale[dataset.name])
    return not _links(result, table, column) and all(d.name != table for d in result.unresolved)


def _links(result, table, column):
    inputs = [each for each in result.inputs if each.source.name == table]
    return [link for each in inputs for link in each.links if link.source == column]


def _direct(result):
    return {
        (each.source.name, link.source, link.target)
        for each in result.inputs
        for link in each.links
        if link.kind == "direct"
    }


@pytest.fixture(scope="module")
def database():
    return Database(changes=1)


def test_a_column_changes_and_breaks_only_what_it_is_linked_to(database):
    findings = Findings()
    for seed in range(30):
        check(database, seed, findings)
    assert findings.faults == []
    counts = findings.counts
    # Linking everything, or resolving nothing, would also give no fault.
    assert counts["queries"] == 30 and counts["unresolved"] == 0
    assert counts["direct links seen"] >= 0.8 * counts["direct links"]
    assert counts["used columns seen"] >= 0.95 * counts["used columns"]


@pytest.mark.parametrize(
    ("owner", "name", "mistake"),
    [
        (Planner, "_conditions", lambda *_: ()),
        (expressions.Expressions, "_named_window_keys", lambda *_: ()),
    ],
    ids=["filters are left out", "named windows are left out"],
)
def test_a_known_mistake_is_found(database, monkeypatch, owner, name, mistake):
    monkeypatch.setattr(owner, name, mistake)
    findings = Findings()
    seeds = iter(range(40))
    while not findings.faults:
        check(database, next(seeds), findings)
    assert "breaks it" in findings.faults[0] or "changes" in findings.faults[0]


if __name__ == "__main__":
    found, many = Findings(), Database(changes=3)
    for number in range(int(sys.argv[1])):
        check(many, number, found)
    print(*dict.fromkeys(found.faults), dict(found.counts), sep="\n")
    sys.exit(bool(found.faults))
