"""Seeded random queries for DuckDB, whose results do not depend on the order of rows."""

import random
from itertools import count
from typing import NamedTuple

SCHEMAS = {"t": ["k", "a", "b", "c"], "u": ["k", "d", "e", "f"], "v": ["g", "a", "h", "i"]}


class Query(NamedTuple):
    sql: str
    columns: list[str]


class RandomQueries:
    """Every column is an integer, so any of them fits anywhere."""

    def __init__(self, seed: int) -> None:
        self._random = random.Random(seed)
        self._numbers = count()

    def query(self, depth: int = 2, tables: dict[str, list[str]] = SCHEMAS) -> Query:
        kinds = [self._select] * 4 + [self._grouped, self._star]
        if depth:
            kinds += [self._with] * 3 + [self._combined] * 2 + [self._recursive, self._unpivot]
        return self._random.choice(kinds)(depth, tables)

    def _chance(self, share):
        return self._random.random() < share

    def _pick(self, *choices):
        return self._random.choice(choices)

    def _name(self, prefix):
        return f"{prefix}{next(self._numbers)}"

    def _output_names(self, number):
        """Some hide a table's column of the same name."""
        return self._random.sample(["k", "a", "d", *(self._name("x") for _ in range(6))], number)

    def _item(self, depth, tables):
        alias = self._name("s")
        if depth and self._chance(0.3):
            inner = self.query(depth - 1, tables)
            text, columns = f"({inner.sql})", inner.columns
        else:
            text = self._pick(*tables, list(tables)[-1])
            columns = tables[text]
        if self._chance(0.1):
            first = self._name("r")
            return f"{text} AS {alias}({first})", alias, [first, *columns[1:]]
        return f"{text} AS {alias}", alias, columns

    def _from(self, depth, tables):
        """The clause, the ways to name its columns, and each source's columns."""
        text, alias, columns = self._item(depth, tables)
        sources, visible = {alias: columns}, list(columns)
        for _ in range(self._pick(0, 0, 1, 1, 2)):
            earlier = [f"{a}.{c}" for a, cs in sources.items() for c in cs]
            item, alias, columns = self._item(depth, tables)
            shared = [c for c in columns if c in visible]
            join = self._pick("JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN")
            on = f"ON {self._pick(*earlier)} = {alias}.{self._pick(*columns)}"
            how = self._pick("on", "on", "using", "using", "natural", "semi", "unnest", "lateral")
            merged = []
            if how in ("using", "natural") and shared and len(set(visible)) == len(visible):
                merged = shared if how == "natural" else [self._pick(*shared)]
                using = f" {join} {item} USING ({merged[0]})"
                text += f" NATURAL {join} {item}" if how == "natural" else using
            elif how == "semi":
                text += f" {self._pick('SEMI', 'ANTI')} JOIN {item} {on}"
                continue
            elif how in ("unnest", "lateral"):
                one, other, columns = self._pick(*earlier), self._pick(*earlier), [self._name("n")]
                lateral = f"{self._pick('LATERAL', '')} (SELECT {one} + {other})"
                item = f"unnest([{one}, {other}])" if how == "unnest" else lateral
                text += f" CROSS JOIN {item} AS {alias}({columns[0]})"
            else:
                text += f" {join} {item} {on}"
            sources[alias] = columns
            visible += [c for c in columns if c not in merged]
        names = [f"{a}.{c}" for a, cs in sources.items() for c in cs]
        return text, names + [c for c in visible if visible.count(c) == 1], sources, visible

    def _subquery(self, names, tables, template):
        table, alias = self._pick(*tables), self._name("s")
        own = [*tables[table], *(f"{alias}.{c}" for c in tables[table])]
        where = f" WHERE {self._pick(*own)} <= {self._pick(*names)}" if self._chance(0.7) else ""
        return f"(SELECT {template.format(self._pick(*own))} FROM {table} AS {alias}{where})"

    def _value(self, names, tables):
        a, b, c = (self._pick(*names) for _ in range(3))
        if self._chance(0.08):
            return self._subquery(names, tables, "max({})")
        return self._pick(
            *[a] * 6,
            f"{a} + {b}",
            f"coalesce({a}, {b})",
            f"CASE WHEN {a} > 1 THEN {b} ELSE {c} END",
            f"(hash({a}) % 5)::INT",
            f"list_sum(list_transform([{a}, {b}], lambda z: z + 1))::INT",
            f"list_sum([z * 2 FOR z IN [{a}, {b}]])::INT",
            f"struct_pack(p := {a}, q := {b}).p",
        )

    def _where(self, names, tables):
        a, b = self._pick(*names), self._pick(*names)
        return self._pick(
            *[""] * 5,
            f" WHERE {a} > 0",
            f" WHERE {a} <= {b} OR {a} = 2",
            f" WHERE {a} IN {self._subquery(names, tables, '{}')}",
            f" WHERE EXISTS {self._subquery(names, tables, self._pick('*', '{}'))}",
        )

    def _select(self, depth, tables, width=None):
        source, names, _, _ = self._from(depth, tables)
        outputs = self._output_names(width or self._pick(1, 2, 3))
        values, window = [], ""
        for at in range(len(outputs)):
            a, b, c = (self._pick(*names) for _ in range(3))
            keys = f"PARTITION BY {b} ORDER BY {c}"
            if self._chance(0.12):
                values.append(f"sum({a}) OVER {'w' if not window else f'({keys})'}")
                window = window or f" WINDOW w AS ({keys})"
            elif at and not window and "SELECT" not in "".join(values) and self._chance(0.15):
                values.append(f"{outputs[at - 1]} + 1")
            else:
                values.append(self._value(names, tables))
        listed = ", ".join(f"{value} AS {n}" for value, n in zip(values, outputs, strict=True))
        ranked = f"rank() OVER (PARTITION BY {self._pick(*names)} ORDER BY {self._pick(*names)})"
        every = ", ".join(self._pick(name, str(at + 1)) for at, name in enumerate(outputs))
        before, after = self._pick(
            *[("", "")] * 6,
            ("DISTINCT ", ""),
            ("", f" QUALIFY {ranked} = 1"),
            ("", f" ORDER BY {self._pick(*names)}, {every} LIMIT 4"),
            ("", " ORDER BY ALL LIMIT 4"),
            (f"DISTINCT ON ({outputs[0]}) ", f" ORDER BY {every}"),
        )
        where = self._where(names, tables)
        return Query(f"SELECT {before}{listed} FROM {source}{where}{window}{after}", outputs)

    def _grouped(self, depth, tables):
        source, names, _, _ = self._from(depth, tables)
        key, a, b = (self._pick(*names) for _ in range(3))
        first, second = self._output_names(2)
        total = self._pick(
            f"sum({a})", "count(*)", f"count(DISTINCT {a})", f"max({a}) FILTER (WHERE {b} > 1)"
        )
        group = self._pick("1", first, key, "ALL", f"ROLLUP ({key})", f"{key}, {b}")
        having = self._pick("", "", f" HAVING {second} > 1", f" HAVING min({b}) < 2")
        return Query(
            f"SELECT {key} AS {first}, {total} AS {second} FROM {source}"
            f"{self._where(names, tables)} GROUP BY {group}{having}",
            [first, second],
        )

    def _star(self, depth, tables):
        source, names, sources, columns = self._from(depth, tables)
        star = "*"
        if len(set(columns)) < len(columns) or self._chance(0.2):
            alias = self._pick(*sources)
            star, columns = f"{alias}.*", sources[alias]
        one, new = self._pick(*columns), self._name("y")
        change, columns = self._pick(
            ("", columns),
            (f", {self._value(names, tables)} AS {new}", [*columns, new]),
            (f" EXCLUDE ({one}), 1 AS {new}", [*(c for c in columns if c != one), new]),
            (f" REPLACE ({self._value(names, tables)} AS {one})", columns),
            (f" RENAME ({one} AS {new})", [new if c == one else c for c in columns]),
        )
        return Query(f"SELECT {star}{change} FROM {source}{self._where(names, tables)}", columns)

    def _with(self, depth, tables):
        inner = self.query(depth - 1, tables)
        name, columns, listed = self._pick("u", self._name("w"), self._name("w")), inner.columns, ""
        if self._chance(0.25):
            columns = self._output_names(1) + [self._name("x") for _ in columns[1:]]
            listed = f"({', '.join(columns)})"
        others = {table: known for table, known in tables.items() if table != name}
        kind = self._pick(self._select, self._select, self._grouped, self._star)
        body = kind(depth - 1, {**others, name: columns})
        return Query(f"WITH {name}{listed} AS ({inner.sql}) {body.sql}", body.columns)

    def _combined(self, depth, tables):
        left = self.query(depth - 1, tables)
        operator = self._pick("UNION ALL", "UNION", "EXCEPT", "INTERSECT", "UNION ALL BY NAME")
        right = self._select(depth - 1, tables, len(left.columns))
        added = [c for c in right.columns if c not in left.columns and "NAME" in operator]
        return Query(f"({left.sql}) {operator} ({right.sql})", left.columns + added)

    def _recursive(self, depth, tables):
        anchor, name = self._select(0, tables, 3), self._name("w")
        table = self._pick(*SCHEMAS)
        key, added = self._pick(*tables[table]), self._pick(*tables[table])
        return Query(
            f"WITH RECURSIVE {name}(m, p, q, r) AS (SELECT 0, * FROM ({anchor.sql}) UNION ALL"
            f" SELECT m + 1, q, r, z.{added} FROM {name} JOIN {table} AS z ON z.{key} = m"
            f" WHERE m < 3) SELECT m, p FROM {name}",
            ["m", "p"],
        )

    def _unpivot(self, depth, tables):
        table = self._pick(*SCHEMAS)
        if len(tables[table]) < 3:
            return self._select(depth, tables)
        a, b, kept = self._random.sample(tables[table], 3)
        new = self._name("y")
        turned = self._pick(
            f"UNPIVOT ({new} FOR label IN ({a}, {b}))", f"PIVOT (sum({a}) FOR {b} IN (1 AS {new}))"
        )
        return Query(f"SELECT {kept}, {new} FROM {table} {turned}", [kept, new])
