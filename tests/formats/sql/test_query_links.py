"""The links of each construct of a query. `described` explains how they are written."""

from pathlib import Path

import msgspec
import pytest

from streamproc.model.binding import bind
from streamproc.model.plans import Statement
from tests.support.sql_queries import bound, described, planned

SCHEMAS = {"t": ["k", "a", "b"], "u": ["k", "c", "d"], "nested": ["id", "s", "items"]}

# Each line is a dialect, a query and its links. The tables x and y have no schema.
CASES = Path(__file__).with_name("query_links.txt").read_text()


@pytest.mark.parametrize("case", CASES.strip().splitlines())
def test_links(case):
    dialect, _, rest = case.partition(" | ")
    sql, _, expected = rest.rpartition(" |")
    found = described(bound(sql, SCHEMAS, "" if dialect == "ansi" else dialect))
    assert {link.replace(" ", "_") for link in found} == set(expected.split())


def test_no_schema_is_asked_for_when_the_text_settles_every_name():
    sql = "with w as (select * from x) select w.a, y.b from w join y using (k) where y.c > 0"
    asked = []
    assert bind(planned(sql), asked.append).columns == ("a", "b")
    assert asked == []


@pytest.mark.parametrize(
    ("dialect", "columns"), [("postgres", "kcdab"), ("duckdb", "cdkab")], ids=["first", "in place"]
)
def test_where_a_star_lists_a_using_column(dialect, columns):
    schemas = {"u": ["c", "d", "k"], "t": ["k", "a", "b"]}
    assert bound("select * from u join t using (k)", schemas, dialect).columns == tuple(columns)


def test_a_stored_plan_comes_back_equal_and_holds_no_literal():
    statement = planned(
        "select 'secret', a = 'secret', s['secret'], (select 4242), {'secret': a} from t"
        " pivot (sum(a) for b in ('secret', 4242)) where k in (values ('secret'))"
    )
    stored = msgspec.json.encode(statement)
    assert {msgspec.json.decode(stored, type=Statement)} == {statement}
    assert b"secret" not in stored and b"4242" not in stored


def test_a_cte_is_bound_once_however_often_it_is_used():
    ctes = [f"w{n + 1} as (select p.a + q.a as a from w{n} p, w{n} q)" for n in range(300)]
    sql = f"with w0 as (select a from x), {', '.join(ctes)} select a from w300"
    assert described(bound(sql, {})) == {"x.a>a"}


def test_long_chains_of_operators_are_not_too_deep():
    assert described(bound(" union all ".join(["select a from x"] * 1200), {})) == {"x.a>a"}
    assert described(bound(f"select {' + '.join(['a'] * 1200)} as n from x", {})) == {"x.a>n"}


def test_a_star_that_doubles_at_each_step_is_left_unresolved():
    ctes = [f"w{n + 1} as (select * from w{n} p, w{n} q)" for n in range(60)]
    sql = f"with w0 as (select a from x), {', '.join(ctes)} select * from w60"
    assert described(bound(sql, {})) == {"x?"}
