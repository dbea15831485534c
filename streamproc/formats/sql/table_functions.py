"""The columns of UNNEST, lateral views, other table functions and pivots."""

import re

from sqlglot import exp

from streamproc.formats.sql.expressions import Expressions, Place
from streamproc.model.plans import (
    Name,
    Output,
    Outputs,
    Role,
    Select,
    Selected,
    Source,
    Star,
    Terms,
    Unclear,
)

_FLATTEN_COLUMNS = ("SEQ", "KEY", "PATH", "INDEX", "VALUE", "THIS")
_SPLIT_COLUMNS = ("SEQ", "INDEX", "VALUE")
_BUILT_IN = re.compile(
    r"(?:json|bson|xml|regexp?_|generate|string_|str_?tok|array_|pg_|svv_|stv_|ts_|read_|parquet_"
    r"|duckdb_|pragma_|variant_|unnest|explode|posexplode|inline|numbers|zeros)\w*|\w*split\w*"
    r"|\w+_(?:scan|history)|each|[sa](?:keys|vals)|aclexplode|range|sequence|stack|flatten|values"
    r"|repeat|glob|nodes|tumble|hop|cumulate|session|parse_url_tuple|file|url|s3|infer_schema",
    re.IGNORECASE,
)
"""The engines' own table functions that sqlglot does not know. None reads a user's table."""
_SYSTEM_SCHEMAS = ("pg_catalog", "information_schema", "sys", "ml")


def calls_own_table_function(query: exp.Expr) -> bool:
    """Whether it takes rows from a function that a user wrote, which may read any table."""
    for node in query.find_all(exp.Table, exp.Lateral, exp.TableFromRows):
        call, schema = node.this, node.text("db")
        while isinstance(call, exp.Dot):
            call, schema = call.expression, call.this.name
        if not isinstance(call, exp.Anonymous) or node.args.get("view"):
            continue
        # One in a schema is a user's, whatever its name. `nodes` follows a column in T-SQL.
        is_built_in = _BUILT_IN.fullmatch(call.name) and (not schema or call.name == "nodes")
        if not (is_built_in or schema.lower() in _SYSTEM_SCHEMAS):
            return True
    return False


def function_outputs(
    node: exp.Expr,
    alias: tuple[str, ...],
    names: tuple[str, ...],
    reader: Expressions,
) -> tuple[tuple[Selected, ...], Terms]:
    """A table function's columns, and what decides how many rows it has."""
    call = node.this if isinstance(node, exp.Lateral | exp.Table | exp.TableFromRows) else node
    place, spelling = Place(Role.COMPUTED), reader.spelling
    if isinstance(call, exp.Unnest):
        arguments = [reader.terms(array, place) for array in call.expressions]
    else:
        calls = [call] if call else node.args.get("rows_from") or ()
        arguments = [reader.terms(each, place) for each in calls]
    terms = tuple(dict.fromkeys(term for argument in arguments for term in argument))
    closed = bool(names) and spelling.family != "bigquery"
    if spelling.family == "snowflake" and call is not None:
        if isinstance(call, exp.Explode):
            names, closed = names or _FLATTEN_COLUMNS, True
        elif call.name.upper().endswith("SPLIT_TO_TABLE"):
            names, closed = names or _SPLIT_COLUMNS, True
    if not names and spelling.family in ("postgres", "redshift", "bigquery"):
        # A function of one column gives it the name of its alias.
        closed = isinstance(call, exp.Unnest | exp.GenerateSeries) and spelling.family != "bigquery"
        names = alias
        closed &= bool(names)
    paired = len(arguments) == len(names)
    outputs: list[Selected] = [
        Output(name, arguments[at] if paired else terms) for at, name in enumerate(names)
    ]
    if not closed:
        outputs.append(Outputs(terms))
    if isinstance(call, exp.Unnest) and isinstance(offset := call.args.get("offset"), exp.Expr):
        outputs.append(Output(spelling.name(offset), terms))
    return tuple(outputs), terms


def pivot_select(pivot: exp.Pivot, sources: tuple[Source, ...], reader: Expressions) -> Select:
    """A PIVOT or UNPIVOT, as a SELECT from what it applies to."""
    if pivot.args.get("unpivot"):
        return _unpivot(pivot, sources, reader)
    spelling = reader.spelling
    standalone = pivot.this is not None
    aggregates = (pivot.args.get("using") or []) if standalone else pivot.expressions
    fields = pivot.expressions if standalone else pivot.fields
    keys = tuple(
        term
        for field in fields
        for term in reader.terms(
            field.this if isinstance(field, exp.In) else field, Place(Role.INDIRECT)
        )
    )
    values = [reader.terms(aggregate, Place(Role.COMPUTED)) for aggregate in aggregates]
    every = tuple(term for value in values for term in value)
    outputs: list[Selected]
    if group := pivot.args.get("group"):
        outputs = [
            Output(spelling.name(key), reader.terms(key, Place(Role.COPIED)), is_key=True)
            for key in group.expressions
        ]
    else:
        consumed = dict.fromkeys(t.parts[-1] for t in (*every, *keys) if isinstance(t, Name))
        outputs = [Star(excluded=tuple(consumed), is_key=True)]
    listed = fields[0].expressions if len(fields) == 1 and isinstance(fields[0], exp.In) else []
    if len(values) == 1 and not aggregates[0].alias and listed and all(v.alias for v in listed):
        outputs += [Output(spelling.name(v.args["alias"]), every + keys) for v in listed]
    elif len(values) <= 1:
        # The other columns are named after literals, which are not kept.
        outputs.append(Outputs(every + keys))
    else:
        outputs.append(Outputs((Unclear(),)))
        keys += every
    for value in listed:
        if value.find(exp.Query):
            keys += reader.terms(value, Place(Role.INDIRECT))
    return Select(tuple(outputs), sources, keys)


def _unpivot(pivot: exp.Pivot, sources: tuple[Source, ...], reader: Expressions) -> Select:
    spelling = reader.spelling
    labels: list[exp.Expr]
    if pivot.this is None:
        values, labels = _members(pivot.expressions[0]), _members(pivot.fields[0].this)
        groups = pivot.fields[0].expressions
    elif into := pivot.args.get("into"):
        values, labels, groups = into.expressions, [into.this], pivot.expressions
    else:
        values, labels = [exp.to_identifier("value")], [exp.to_identifier("name")]
        groups = pivot.expressions
    rows = [
        [reader.terms(member, Place(Role.COMPUTED)) for member in _members(group.unalias())]
        for group in groups
    ]
    every = tuple(term for row in rows for terms in row for term in terms)
    if any(len(row) != len(values) for row in rows) or Unclear() in every:
        return Select((Outputs((Unclear(),)),), sources)
    made = [Output(spelling.name(label), ()) for label in labels]
    taken = [
        Output(spelling.name(value), tuple(term for row in rows for term in row[at]))
        for at, value in enumerate(values)
    ]
    star = Star(excluded=tuple(dict.fromkeys(t.parts[-1] for t in every if isinstance(t, Name))))
    added = taken + made if spelling.family in ("bigquery", "tsql") else made + taken
    # A row whose value is null is left out.
    return Select((star, *added), sources, () if pivot.args.get("include_nulls") else every)


def _members(node: exp.Expr) -> list[exp.Expr]:
    return list(node.expressions) if isinstance(node, exp.Tuple) else [node.unnest()]
