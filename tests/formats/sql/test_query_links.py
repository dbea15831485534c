"""The links of each construct of a query. `described` explains how they are written."""

import msgspec
import pytest

from streamproc.model.binding import bind
from streamproc.model.plans import Statement
from tests.support.sql_queries import bound, described, planned

SCHEMAS = {"t": ["k", "a", "b"], "u": ["k", "c", "d"], "nested": ["id", "s", "items"]}

# The tables x and y have no schema.
CASES = """
ansi | select a, b + 1 as n, 1 as one from x where c > 0 order by d | x.a>a x.b>n x.c~ x.d~
ansi | select case when a > 0 then b end as n from x | x.a>n x.b>n
ansi | select md5(a) as h, sha256(a) || a as both, count(b) n from x | x.a#h x.a>both x.b#n
ansi | select count(*) as n from x |
ansi | select a from x, y | x? y?
ansi | select a, c from t, u | t.a>a u.c>c
ansi | select * from x | x?
ansi | with w as (select * from x) select a from w | x.a>a
ansi | with w as (select a, b from x) select a from w | x.a>a x.b~
ansi | with w as (select * from t) select a from w | t.a>a
ansi | with w as (select b from y) select a from x | x.a>a y.b~
ansi | with x as (select b as a from x) select a from x | x.b>a
ansi | with x as (select 1 as a) select a from db.x | x.a>a
ansi | with w(p, q) as (select a, b from x) select q from w | x.b>q x.a~
ansi | with w(p) as (select * from x) select p from w | x?
ansi | with recursive w(p, q) as (select a, b from x union all select q, y.c from w, y) select p from w | x.a>p x.b>p y.c>p
tsql | with w as (select a from x union all select y.b from y join w on w.a = y.c) select a from w | x.a>a y.b>a x.a~ y.b~ y.c~
ansi | select (select max(c) from u where u.k = t.k) as m from t | u.c>m u.k~m t.k~m
ansi | select a from x where exists (select * from y where y.k = x.k) | x.a>a x.k~ y.k~
ansi | select a from t where b in (select c from u where d = a) | t.a>a t.a~ t.b~ u.c~ u.d~
ansi | select a from x where b in (select c from y) | x.a>a x.b~ y.c~ x?
ansi | select a from t where b in (select z from y) | t.a>a t.b~ y.z~
ansi | select a from x union all select b from y order by 1 | x.a>a y.b>a x.a~ y.b~
ansi | select a from x union select b from y | x.a>a y.b>a x.a~ y.b~
ansi | select a from x except select b from y | x.a>a x.a~ y.b~
ansi | select a from (select * from t union all select * from u) s | t.a>a u.c>a t.k~ t.b~ u.k~ u.d~
ansi | select a from (select * from x union all select * from y) s | x.a>a x? y?
duckdb | select a, b from x union all by name select c as b, d from y | x.a>a x.b>b y.c>b y.d>d
ansi | select k from x join y using (k) | x.k>k x.k~ y.k~
ansi | select k from x right join y using (k) | y.k>k x.k~ y.k~
ansi | select k from x full join y using (k) | x.k>k y.k>k x.k~ y.k~
ansi | select a from t natural join u | t.a>a t.k~ u.k~
ansi | select t.a from t natural join y | t.a>a t? y?
ansi | select t.a from (t join u on t.k = u.k) join x on x.k = u.c | t.a>a t.k~ u.k~ u.c~ x.k~
ansi | select t.a from t join (u join x on x.z = u.d) using (c) | t.a>a u.d~ x.z~ t? u? x?
spark | select * from t left semi join u on t.k = u.k | t.k>k t.a>a t.b>b t.k~ u.k~
ansi | select db.s.x.a, s.x.b from s.x | x.a>a x.b>b
ansi | select a, sum(b) as n from x group by 1 having n > 0 | x.a>a x.b>n x.a~ x.b~
ansi | select a + 1 as n from x group by n | x.a>n x.a~
duckdb | select a, sum(b) as n from x group by all | x.a>a x.b>n x.a~
ansi | select sum(c) as n from x group by rollup (a), grouping sets ((b), ()) | x.c>n x.a~ x.b~
ansi | select b as a from x order by a | x.b>a x.b~
postgres | select distinct on (b) a from x | x.a>a x.b~
ansi | select distinct * from t | t.k>k t.a>a t.b>b t.k~ t.a~ t.b~
ansi | select sum(a) over (partition by b order by c) as n from x | x.a>n x.b~n x.c~n
ansi | select sum(a) over v as n from x window w as (partition by b), v as (w order by c) | x.a>n x.b~n x.c~n
snowflake | select a from x qualify row_number() over (order by b) = 1 | x.A>A x.B~
postgres | select sum(a) filter (where b) as n, string_agg(c, ',' order by d) as s from x | x.a>n x.b~n x.c>s x.d~s
postgres | select percentile_cont(0.5) within group (order by a) as n from x | x.a>n
snowflake | select listagg(a) within group (order by b) as n from x | x.A>N x.B~N
duckdb | select a + 1 as n, n * 2 as m from t | t.a>n t.a>m
duckdb | select a + 1 as b, b * 2 as m from t | t.a>b t.b>m
duckdb | select lower(a) as a, md5(a) as h from x | x.a>a x.a#h
duckdb | select a + 1 as n, n * 2 as m from x | x.a>n x?
postgres | select a + 1 as n, n * 2 as m from x | x.a>n x.n>m
bigquery | select * except (k) replace (a + b as a) from t | t.a>a t.b>a t.b>b t.k~
snowflake | select * exclude k rename a as z from t | t.A>Z t.b>b t.K~
duckdb | select z, b from (select * rename (a as z) from x) | x.a>z x.b>b
duckdb | select u.*, a from t, u | u.k>k u.c>c u.d>d t.a>a
duckdb | select columns('a.*') from t | t?
snowflake | select * ilike '%a%' from t | t?
postgres | select to_jsonb(r) as j from t r | t.k>j t.a>j t.b>j
postgres | select to_jsonb(r) as j from x r | x?
snowflake | select x from x | x.X>X
snowflake | select hash(*) as h from t | t.k#H t.a#H t.b#H
bigquery | select s.city, n.s.zip.code from nested n | nested.s.city>city nested.s.zip.code>code
postgres | select (s).city from nested | nested.s.city>city
duckdb | select p.city from (select s as p from nested) | nested.s.city>city
duckdb | select p.one from (select {'one': a, 'two': b} as p from x) | x.a>one x.b~
spark | select s.* from nested | nested.s~ nested?
snowflake | select s:city::string as c from x | x.S>C
spark | select transform(a, v -> v.f + b) as n from x | x.a>n x.b>n
duckdb | select [v + b for v in a if v > 0] as n from x | x.a>n x.b>n
hive | select id, v from x lateral view explode(items) e as v | x.id>id x.items>v x.items~
spark | select explode(m) as (p, q) from x | x.m>p x.m>q x.m~
trino | select p, q from x cross join unnest(a, b) as z(p, q) | x.a>p x.b>q x.a~ x.b~
postgres | select v from x, unnest(a) v | x.a>v x.a~
postgres | select e.value as v from x, jsonb_each(x.a) e | x.a>v x.a~
bigquery | select i.price, o from x, unnest(x.items) i with offset o | x.items>price x.items>o x.items~
bigquery | select id, price from nested, unnest(items) | nested.id>id nested.items>price nested.items~
bigquery | select i.price from nested n, n.items i | nested.items>price nested.items~
bigquery | select array(select v from unnest(items) v) as n from nested | nested.items>n nested.items~n
snowflake | select id, f.value:p as p from x, lateral flatten(input => items) f | x.ID>ID x.ITEMS>P x.ITEMS~
snowflake | select id, value from x, table(flatten(items)) | x.ID>ID x.ITEMS>VALUE x.ITEMS~
postgres | select n from t, lateral (select a + c as n from u) l | t.a>n u.c>n
tsql | select z.n from x cross apply (values (x.a), (x.b)) z(n) | x.a>n x.b>n
tsql | select n = a, [Mixed Case] from x | x.a>n x.mixed_case>mixed_case
ansi | select a, p from x, (values (1, 2)) v(p, q) | x.a>a
duckdb | select * from t pivot (sum(a) for b in (1 as one)) | t.k>k t.a>one t.b~one t.k~ t.b~
snowflake | select * from t pivot (sum(a) for b in ('p', 'q')) | t.k>k t.k~ t.A~ t.B~ t?
tsql | select k, [p] from t pivot (sum(a) for b in ([p], [q])) z | t.k>k t.a>p t.b~p t.k~ t.b~
duckdb | select * from t unpivot (v for n in (a, b)) | t.k>k t.a>v t.b>v t.a~ t.b~
duckdb | unpivot t on a, b into name n value v | t.k>k t.a>v t.b>v t.a~ t.b~
postgres | select "Id", Id, a::int, sum(b) from x | x.Id>Id x.id>id x.a>a x.b>sum
postgres | select a + 1 from x | x.a~ x?
oracle | select sysdate as d, rownum as n, q.nextval as i from x |
snowflake | select dateadd(day, 1, a) as d, date_trunc(month, b) as m from x | x.A>D x.B>M
bigquery | select date_diff(a, b, day) as d, date_trunc(c, week(monday)) w from x | x.a>d x.b>d x.c>w
snowflake | select $1 as a from x | x?
snowflake | select identifier('a') as n from x | x?
snowflake | select n from x match_recognize (order by a measures count(*) as n pattern (p) define p as b > 0) | x?
clickhouse | with a + 1 as n select n from x | x?
postgres | select coalesce(a -> 'p' ->> 'q', b) as n, f(c -> 0) as m from x | x.a>n x.b>n x.c>m
duckdb | select f(a -> 'p') as n, list_apply(b, v -> 2 * v) as m from x | x.a>n x.b>m
duckdb | select a.lower() as n from x | x?
tsql | select dbo.f(a) as n, b.value('p', 'int') as m from x | x.a>n x?
hive | select `(a|b)?+.+` from x | x?
hive | select transform(a) using 'cat' as (p, q) from x | x.a>p x.a>q
hive | select v from x lateral view explode(a) e as v join y on y.k = v | x.a>v x.a~ y.k~
duckdb | select z.c from t, (select c from u where d = a) z | u.c>c u.d~ t.a~
duckdb | select z.c from x, (select c, d from y) z | y.c>c y.d~
postgres | select count(x.*) as n from x |
ansi | select x.a, a + 1 as n from x, y | x.a>a x.a>n
ansi | select max_by(a, b) as n from x | x.a>n x.b~n
clickhouse | select v from x array join a as v | x.a>v x.a~
ansi | select gone from t, u | t? u?
ansi | select added from t | t.added>added
ansi | select a, z from t, y | t.a>a y.z>z t? y?
duckdb | select * exclude (added) from t | t.k>k t.a>a t.b>b t.added~ t?
ansi | select * from t union all select 1, 2, 3, z from y | t.k>k t.a>a t.b>b y.z~ t? y?
"""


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
        "select 'secret', a = 'secret', s['secret'], (select 4242) from t"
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
