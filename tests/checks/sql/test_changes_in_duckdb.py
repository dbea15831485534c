"""Random changes to a DuckDB warehouse are judged, and then applied and rebuilt.

A change broke something if a statement fails, or if one that was not edited has other values in a
column that it had, or no longer has the column.
"""

import random
import re
from collections import Counter
from contextlib import closing

import duckdb
import pytest

from streamproc.checks.sql import evaluation
from streamproc.checks.sql.change import Change, ChangedFile
from streamproc.checks.sql.query import judge
from streamproc.config.settings import Sql
from tests.support.driver import Pipeline

PLACE = {"dialect": "duckdb", "namespace": "duckdb://w", "database": "memory", "schema": "main"}
CHANGES_EACH = 20


class Warehouse:
    """Four loaded tables, and on them views, tables, inserts and queries, each in a file."""

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.database = duckdb.connect(config={"threads": 1})
        self.columns = {f"t{n}": ["id", *(f"{letter}{n}" for letter in "abcd")] for n in range(4)}
        self.tables = list(self.columns)
        self.files = {}
        declared = [self._declare(name) for name in self.tables]
        for name in self.tables:
            rows = ((n, *(rng.randrange(100) for _ in range(4))) for n in rng.sample(range(40), 30))
            self.database.execute(f"insert into {name} values {', '.join(map(str, rows))}")
        for number in range(10):
            name, (query, columns) = f"m{number}", self._query(number)
            kind = rng.choice(["view", "view", "table", "insert", "reader"])
            if kind != "reader":
                self.columns[name] = columns
            if kind == "insert":
                declared.append(self._declare(name))
                listed = rng.choice(["", f"({', '.join(columns)}) "])
                query = f"insert into {name} {listed}{query}"
            self.files[name] = (
                f"create {kind} {name} as {query}" if kind in ("view", "table") else query
            )
        self.pipeline = Pipeline()
        records = [{"sql": text} for text in declared]
        for name, text in self.files.items():
            job = {"job": f"repo/{name}.sql", "job_namespace": "sql-files", "whole_job": True}
            records.append({"sql": text, **job})
        self.pipeline.send(*({**r, **PLACE, "time": 1.74e9 + n} for n, r in enumerate(records)))
        assert not self.pipeline.dead_letters
        self.results = self.built("", self.files)

    def _declare(self, name):
        text = f"create table {name} ({', '.join(f'{c} int' for c in self.columns[name])})"
        self.database.execute(text)
        return text

    def _query(self, number):
        rng = self.rng
        one, other = rng.sample(list(self.columns), 2)
        ours, theirs = (self.columns[name][1:] for name in (one, other))
        a, b, c = rng.choice(ours), rng.choice(ours), rng.choice(theirs)
        x, y = f"x{number}", f"y{number}"
        left, right = (a, c) if a not in theirs and c not in ours else (f"l.{a}", f"r.{c}")
        on = rng.choice(["on l.id = r.id", "using (id)"])
        queries = [
            (f"select * from {one}", self.columns[one]),
            (f"select * from {one} where {a} > 20", self.columns[one]),
            (f"select id, {a} + 7 as {x}, {b} as {y} from {one}", ["id", x, y]),
            (
                f"with w as (select * from {one}) select id, {a} as {x} from w where {b} > 20",
                ["id", x],
            ),
            (
                f"select id % 7 as id, sum({a}) as {x}, count(*) as {y} from {one} group by 1",
                ["id", x, y],
            ),
            (
                f"select l.id, {left} as {x}, {right} as {y} from {one} l join {other} r {on}",
                ["id", x, y],
            ),
            (f"select id, {a} as {x} from {one} union all select id, {c} from {other}", ["id", x]),
        ]
        if len(ours) == len(theirs):
            queries += [
                (f"select * from {one} union all select * from {other}", self.columns[one])
            ] * 2
        return rng.choice(queries)

    def change(self):
        """A migration, and the files that are edited with it."""
        rng = self.rng
        table = rng.choice([*self.tables, *(n for n, t in self.files.items() if t[0] == "i")])
        column = rng.choice(self.columns[table])
        if rng.random() < 0.5:
            taken = rng.choice(self.columns[rng.choice(self.tables)][1:])
            taken = "z" if taken in self.columns[table] else taken
            migrations = [
                f"alter table {table} drop column {column}",
                f"alter table {table} add column fresh int",
                f"alter table {table} add column {taken} int",
                f"alter table {table} rename column {column} to renamed",
                rng.choice([f"alter table {table} rename to moved", f"drop table {table}"]),
            ]
            if table in self.tables:
                migrations += [
                    f"alter table {table} alter column {column} type varchar",
                    f"update {table} set {column} = {column} + 13",
                    rng.choice([f"truncate {table}", f"delete from {table} where id % 2 = 0"]),
                ]
            return rng.choice(migrations), {}
        if rng.random() < 0.2 and table in self.tables and column != "id":
            users = [name for name, text in self.files.items() if column in text]
            mended = {
                name: self.files[name].replace(column, "renamed")
                for name in users[rng.random() < 0.3 :]
            }
            return f"alter table {table} rename column {column} to renamed", mended
        name = rng.choice(list(self.files))
        edits = [
            (r" from ", "\n  -- laid out anew\n  FROM "),
            (r" from (\w+)$", r" from (select * from \1) inner_"),
            (r" from (?!.*union)", ", 1 as fresh from "),
            (r", [\w.(*)]+ as y\d", ""),
            (r" as x\d", " as renamed"),
            (r", ([^,]+ as x\d), ([^,]+ as y\d)", r", \2, \1"),
            (r"\+ 7", rng.choice(["+ 8", "- 7"])),
            (r"sum\(", "max("),
            (r"> 20", rng.choice(["> 60", "< 20"])),
            (r" join ", " left join "),
            (r"(from \w+)$", r"\1 where id > 3"),
            (r"\b[abcd](\d)\b", rng.choice([r"a\1", r"b\1", "missing"])),
        ]
        texts = {re.sub(*edit, self.files[name], count=1) for edit in edits} - {self.files[name]}
        return "", {name: rng.choice(sorted(texts))}

    def built(self, migration, files):
        """The columns and rows of each file's result, or None if a statement fails."""
        results = {}
        self.database.begin()
        try:
            self.database.execute(migration)
            for name, text in files.items():
                cursor = self.database.execute(text)
                if text.startswith(("create", "insert")):
                    cursor = self.database.execute(f"select * from {name}")
                results[name] = [each[0] for each in cursor.description], cursor.fetchall()
        except duckdb.Error:
            return None
        finally:
            self.database.rollback()
        return results

    def breaks(self, migration, edited):
        results = self.built(migration, self.files | edited)
        if results is None:
            return True
        for name in self.files.keys() - edited.keys():
            (old, old_rows), (new, rows) = self.results[name], results[name]
            # A view of `*` passes a new name on, and a migration may give one to its own table.
            if "rename column" in migration or "renamed" in "".join(edited.values()):
                is_own = f" {name} " in migration
                new = old if is_own or self.files[name].startswith("create view") else new
            if not set(old) <= set(new):
                return True
            kept = Counter(tuple(row[new.index(column)] for column in old) for row in rows)
            if kept != Counter(old_rows):
                return True
        return False

    def verdict(self, migration, edited):
        files = [
            ChangedFile(f"{name}.sql", text, self.files[name]) for name, text in edited.items()
        ]
        change = Change((*files, ChangedFile("V2__change.sql", migration, "")), Sql(**PLACE))
        return judge(self.pipeline.graph.store, self.pipeline.config, change).verdict


def trials(seeds):
    """For each change: whether it broke something, its verdict, and the change."""
    for seed in seeds:
        warehouse = Warehouse(seed)
        with closing(warehouse.database):
            for _ in range(CHANGES_EACH):
                change = warehouse.change()
                verdict = warehouse.verdict(*change)
                yield warehouse.breaks(*change), verdict, (seed, *change)


def missed(results):
    return (change for broke, verdict, change in results if broke and verdict == "safe")


def test_no_change_that_broke_something_is_safe_and_most_others_are():
    results = list(trials(range(10)))
    assert list(missed(results)) == []
    harmless = [verdict for broke, verdict, _ in results if not broke]
    assert 50 <= len(harmless) <= len(results) - 50
    assert harmless.count("safe") >= 0.9 * len(harmless)


@pytest.mark.parametrize("blinded", ["_need_width", "_need"])
def test_a_planted_mistake_is_caught(monkeypatch, blinded):
    monkeypatch.setattr(evaluation._Evaluator, blinded, lambda *_, **__: None)
    assert next(missed(trials(range(10))), None)
