"""The verdict on each kind of change to a small warehouse."""

import pytest

from streamproc.checks.sql.change import Change, ChangedFile
from streamproc.checks.sql.query import judge
from streamproc.config.settings import Sql
from tests.support.driver import Pipeline

STAGED = "create view staged as select id, upper(name) as name, amount - fee as net, note from raw"
WAREHOUSE = [
    "create table raw (id int, name text, amount int, fee int, kind text, note text, spare int)",
    "create table people (id int, city text, zip text)",
    "create table log (id int, what text)",
    "create table a (x int, y int)",
    "create table b (x int, y int)",
    "create table copy (x int, y int)",
    "create table c (x int, y int)",
    STAGED,
    "create table totals as select name, sum(net) as net from staged group by 1",
    "create table near as select city from raw join people on raw.id = people.id where kind = 'a'",
    "insert into log select id, city from people",
    "create view all_a as select * from a",
    "create view both_ as select * from all_a union all select x, y from b",
    "insert into copy select * from c",
    "select net from totals",
]
FAILS, DIFFERS = "will fail", "values will change"


def warehouse(dialect="duckdb", more=(), events=()):
    pipeline = Pipeline()
    place = {"dialect": dialect, "namespace": f"{dialect}://db", "database": "d", "schema": "s"}
    for second, text in enumerate([*WAREHOUSE, *more]):
        pipeline.send({"sql": text, "time": 1_740_000_000 + second, **place})
    pipeline.send(*events)
    assert not pipeline.dead_letters

    def judged(*files, **elsewhere):
        change = Change(tuple(ChangedFile(*each) for each in files), Sql(**place | elsewhere))
        return judge(pipeline.graph.store, pipeline.config, change)

    judged.store = pipeline.graph.store
    return judged


@pytest.fixture(scope="module")
def judged():
    return warehouse()


def said(judgement):
    """Each outcome, with the table that it is of."""
    assert not judgement.reasons
    return {
        (each.outcome, each.dataset and each.dataset.name.removeprefix("d.s."))
        for each in judgement.consequences
    }


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("alter table raw drop column spare", set()),
        ("alter table raw rename column spare to other", set()),
        ("alter table raw add column other int", set()),
        ("alter table raw alter column spare type bigint", set()),
        (
            "alter table raw add n int; update raw set n = spare; alter table raw drop spare",
            set(),
        ),
        (
            "create index i on raw (id); comment on table raw is 'x'; grant select on raw to u",
            set(),
        ),
        ("alter table raw rename to r; alter table r rename to raw", set()),
        ("create table fresh (n int); insert into fresh select id from raw", set()),
        ("drop table near", set()),
        ("alter table raw drop column kind", {(FAILS, "near")}),
        ("alter table people rename column id to n", {(FAILS, "near"), (FAILS, "log")}),
        ("alter table raw add column city text", {(FAILS, "near")}),
        ("alter table log add column n int", {(FAILS, "log")}),
        ("alter table c add column z int", {(FAILS, "copy")}),
        ("alter table a add column z int", {(FAILS, "both_")}),
        ("alter table b drop column y", {(FAILS, "both_")}),
        ("drop view staged", {(FAILS, "totals")}),
        ("alter table c rename to e", {(FAILS, "copy")}),
        ("create table n as select nope from raw", {(FAILS, "n")}),
        ("create table n as select nope from raw, people", {(FAILS, "n")}),
        ("create table n as with w as (select id from raw) select w.fee from w", {(FAILS, "n")}),
        ("insert into near (nope) select id from raw", {(FAILS, "near")}),
        ("truncate table c", {(DIFFERS, "copy")}),
        ("delete from c where x = 1", {(DIFFERS, "copy")}),
        ("update raw set kind = 'b'", {(DIFFERS, "near")}),
        (
            "alter table raw alter column fee type double",
            {(DIFFERS, "staged"), (DIFFERS, "totals")},
        ),
        ("alter table log alter column what set not null", {("unknown", "log")}),
        ("alter table log_ drop column what", {("unknown", None)}),
        ("drop table d.z.raw; create table d.z.raw (id int)", {("unknown", None)}),
        ("select tidy()", {("unknown", None)}),
        ("alter table raw rename spare to other", set()),
        ("call tidy()", {("unknown", None)}),
        ("do $$ begin execute 'drop table raw'; end $$", {("unknown", None)}),
        ("execute immediate 'drop table raw'", {("unknown", None)}),
        ("drop schema s cascade", {("unknown", None)}),
        ("create or replace macro upper(x) as x", {("unknown", None)}),
    ],
)
def test_a_migration(judged, sql, expected):
    assert said(judged(("V2__change.sql", sql, ""))) == expected


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("", "", set()),
        ("select id, upper(name)", "SELECT -- why\n raw.id,\n UPPER( name )", set()),
        ("from raw", "from (select * from raw) r", set()),
        (", note", "", set()),
        (", note", ", note, fee * 2 as twice", set()),
        (", note", ", lower(note) as note", set()),
        ("as net", "as gross", {(FAILS, "totals")}),
        ("amount - fee", "amount + fee", {(DIFFERS, "totals")}),
        ("amount - fee", "fee - amount", {(DIFFERS, "totals")}),
        ("from raw", "from raw where kind = 'a'", {(DIFFERS, "totals")}),
        ("from raw", "from raw limit 5", {(DIFFERS, "totals")}),
    ],
)
def test_a_view_that_is_defined_again(judged, old, new, expected):
    assert said(judged(("staged.sql", STAGED.replace(old, new), STAGED))) == expected


def test_without_the_old_text_a_literal_or_an_operator_is_not_ruled_out(judged):
    assert said(judged(("staged.sql", STAGED.replace(" - ", " + ")))) == {("unknown", "totals")}
    assert (DIFFERS, "totals") in said(judged(("staged.sql", STAGED.replace("fee", "spare"))))
    assert said(judged(("all_a.sql", "create view all_a as select x, y from a"))) == set()


def test_a_new_order_matters_only_to_what_goes_by_position(judged):
    def reordered(name):
        old = f"create table {name} (x int, y int)"
        return said(judged(("t.sql", f"create table {name} (y int, x int)", old)))

    assert reordered("b") == set()
    assert reordered("c") == {(DIFFERS, "copy")}
    assert reordered("a") == {(DIFFERS, "both_")}


def test_a_rename_that_mends_all_its_readers_is_safe_in_any_order(judged):
    rename = ("V2__rename.sql", "\nalter table raw rename column fee to cost", "")
    mended = ("staged.sql", STAGED.replace("fee", "cost"), STAGED)
    assert said(judged(rename, mended)) == said(judged(mended, rename)) == set()
    assert said(judged(mended)) == {(FAILS, "staged")}
    (found,) = judged(rename).consequences
    assert (found.file, found.line, found.kind) == ("V2__rename.sql", 2, "column renamed")
    assert [each.name for each in found.path] == ["d.s.raw", "d.s.staged"]
    assert (found.changed_column, found.last_run_ms) == ("fee", 1_740_000_007_000)


def test_migrations_run_by_version(judged):
    use, add = "update raw set n = 1", "alter table raw add column n int"
    assert judged(("V10__a.sql", use, ""), ("V9__b.sql", add, "")).verdict == "safe"
    assert judged(("V9__a.sql", use, ""), ("V10__b.sql", add, "")).verdict == "breaks"


def test_postgresql_keeps_what_a_view_depends_on():
    judged = warehouse("postgres")
    again = "drop view all_a cascade; create view all_a as select * from a"
    assert said(judged(("V2__a.sql", again, ""))) == {(FAILS, "both_")}
    assert said(judged(("V2__a.sql", "alter table log add column n int", ""))) == set()
    narrower = STAGED.replace(", note", "").replace("create", "create or replace")
    assert (FAILS, "staged") in said(judged(("V2__a.sql", narrower, "")))


@pytest.mark.parametrize(
    ("query", "old", "new"),
    [
        ("select l.x as v from a l join a r on l.y = r.x", "l.x as", "r.x as"),
        ("select a.x as v from a left join b on a.y = b.y", "a left join b", "b left join a"),
        ("select a.x as v from a join b on a.y = b.y", "a.y = b.y", "a.y < b.y"),
        ("select x as v from a union all select x from b", "union all", "union"),
        ("select x as v from a except select x from b", "except", "intersect"),
        ("select x as v from a", "select", "select distinct"),
        ("select count(*) as v from a", "from a", "from b"),
        ("select 1 as v from a", "1", "2"),
        ("select 'a' as v from a", "'a'", "'A'"),
        ("select x::int as v from a", "::int", "::text"),
        ("select x as v from a where y in (1, 2)", "2", "3"),
        ("select x as v from a where y in (select y from b)", " in ", " not in "),
        ("select x as v from a where exists (select 1 from b where b.y = a.y)", "b.y", "b.x"),
        ("select x as v from a order by y limit 3", "by y", "by y desc"),
        ("select x as v, y from a order by 1 limit 3", "by 1", "by 2"),
        ("select rank() over (order by x) as v from a", "by x", "by x desc"),
        ("select sum(x) over w as v from a window w as (order by y)", "order", "partition"),
        ("select v from (values (1), (2)) t(v)", "(2)", "(1)"),
        ("select v from a, unnest([1, 2]) t(v)", "2", "3"),
        ("select * replace (x + 1 as x), x as w from a", "1", "2"),
        ("with w as (select x + 1 as v from a) select * from w", "1", "2"),
        ("select (select max(x) from b) as v from a", "max", "min"),
        ("select x as v from a using sample 10", "10", "20"),
        ("select {'f': x}.f as v from a", ": x", ": x + 1"),
    ],
)
def test_every_way_to_compute_otherwise_is_seen(query, old, new):
    before, after = (f"create view v as {each}" for each in (query, query.replace(old, new)))
    judged = warehouse(more=[before, "create table user_ as select * from v"])
    assert said(judged(("v.sql", before.replace(" from ", "\nFROM "), before))) == set()
    assert (DIFFERS, "user_") in said(judged(("v.sql", after, before)))
    assert judged(("v.sql", after)).verdict != "safe"


def test_a_job_whose_sql_is_not_known_is_judged_by_its_links():
    def event(name, **facets):
        return {
            "eventType": "COMPLETE",
            "eventTime": "2025-03-01T00:00:00Z",
            "run": {"runId": name},
            "job": {"namespace": "n", "name": name},
            "inputs": [{"namespace": "duckdb://db", "name": "d.s.people"}],
            "outputs": [{"namespace": "duckdb://db", "name": name, "facets": facets}],
        }

    source = {"namespace": "duckdb://db", "name": "d.s.people", "field": "zip"}
    links = {"fields": {"code": {"inputFields": [source]}}}
    judged = warehouse(events=[event("linked", columnLineage=links), event("opaque")])
    dropped = said(judged(("V2__a.sql", "alter table people drop column zip", "")))
    assert dropped >= {(FAILS, "linked"), ("unknown", "opaque")}
    assert (DIFFERS, "linked") in said(judged(("V2__a.sql", "update people set zip = ''", "")))


def test_what_is_read_does_not_grow_with_the_graph(monkeypatch):
    def rows_read(judged):
        rows, scan = [], judged.store.scan
        monkeypatch.setattr(
            judged.store, "scan", lambda *a, **k: (rows.append(r) or r for r in scan(*a, **k))
        )
        assert (
            judged(("V2__a.sql", "truncate raw; alter table a add z int", "")).verdict == "breaks"
        )
        return len(rows)

    others = [f"create table o{n + 1} as select id from o{n}" for n in range(50)]
    assert rows_read(warehouse(more=others)) == rows_read(warehouse()) > 0


def test_what_a_file_no_longer_does_or_newly_requires(judged):
    assert said(judged(("staged.sql", "", STAGED))) == {(DIFFERS, "totals")}
    assert said(judged(("staged.sql", ""))) == {("unknown", None)}
    log = "create table log (id int, what text)"
    assert said(judged(("log.sql", log.replace("text", "text not null"), log))) == {
        ("unknown", "log")
    }


def test_with_no_namespace_the_only_server_with_the_table_is_meant(judged):
    drop = ("V2__a.sql", "alter table raw drop column kind", "")
    assert said(judged(drop, namespace=None)) == {(FAILS, "near")}
    assert judged(drop, namespace="duckdb://other").verdict == "unknown"


def test_a_statement_with_many_breaks_is_cut_short_and_says_so(judged, monkeypatch):
    change = ("m.sql", "alter table raw alter column amount type text")
    whole = judged(change)
    monkeypatch.setattr("streamproc.checks.sql.rehearsal._MAX_BREAKS", 1)
    cut = judged(change)
    assert cut.verdict == "breaks"
    assert set(cut.consequences) < set(whole.consequences)
    assert cut.reasons == ["a statement breaks so much that only the nearest is listed"]


def test_a_column_that_keeps_its_name_is_only_retyped():
    judgement = warehouse("mysql")(("m.sql", "alter table raw change column fee fee text"))
    assert {each.kind for each in judgement.consequences} == {"column retyped"}


@pytest.mark.parametrize(
    "query",
    [
        "select x from a limit 3",
        "select x from a offset 3",
        "select x from a where 1 = 0",
        "select x from a using sample 10",
        "select x from a tablesample (10 percent)",
        "(select x from a) limit 3",
        "select x from (select x from a limit 3) t",
        "select distinct x from a",
        "select x::text as x from a",
        "select -x as x from a",
    ],
)
def test_without_the_old_text_a_query_that_becomes_plain_is_seen(query):
    judged = warehouse(more=[f"create view v as {query}", "create table user_ as select * from v"])
    assert (DIFFERS, "user_") in said(judged(("v.sql", "create view v as select x from a")))


@pytest.mark.parametrize(
    "sql",
    [
        "create index i on raw (id)",
        "comment on table raw is 'x'",
        "create table fresh (n int primary key)",
        "alter index i rename to j",
        "alter table raw set (fillfactor = 70)",
    ],
)
def test_without_the_old_text_everyday_changes_are_safe(sql):
    assert warehouse("postgres")(("x.sql", sql)).verdict == "safe"


def test_a_table_in_the_wrong_place_is_not_taken_for_a_new_one(judged):
    assert judged(("x.sql", "create table raw (id int)"), schema="z").verdict == "unknown"
    assert judged(("x.sql", "create table n (id int)"), namespace="duckdb://x").verdict == "unknown"
    assert judged(("x.sql", "-- create view staged as select 1")).verdict == "unknown"


def test_with_no_database_the_only_one_with_the_table_is_meant():
    judged = warehouse("postgres", more=["create table e.s.log (id int)"])

    def migrated(sql):
        return said(judged(("V2__a.sql", sql, ""), database=None, schema=None))

    assert migrated("alter table s.raw drop column kind") == {(FAILS, "near")}
    assert migrated("alter table s.raw drop column spare") == set()
    assert (DIFFERS, "both_") in migrated("create or replace view s.all_a as select * from d.s.c")
    assert migrated("alter table s.log drop column id") == {("unknown", None)}
