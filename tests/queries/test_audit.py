"""An audit follows direct links, and says wherever it may have missed a column."""

import csv
import json
from datetime import UTC, datetime

import pytest

from tests.support.events import hive_record, raw_dataset, run_event

EMAIL = ("--column", "*EMAIL*")
PII = '[[datasets]]\nmatch = "a"\ncolumn_tags = { email = ["pii"] }\n'
KINDS = {
    "": {"type": "DIRECT"},
    "masked": {"type": "DIRECT", "masking": True},
    "filter": {"type": "INDIRECT"},
}


def copies(target, *links, job=None, **facets):
    """Each link is like "x a.email masked": a column, its source, and perhaps its kind."""
    fields, sources = {}, set()
    for column, source, kind in ([*link.split(), ""][:3] for link in links):
        table, name = source.split(".", 1)
        sources.add(table)
        used = {"namespace": "pg://db", "name": table, "field": name}
        inputs = fields.setdefault(column, {"inputFields": []})["inputFields"]
        inputs.append(used | {"transformations": [KINDS[kind]]})
    output = raw_dataset(target, columnLineage={"fields": fields}, **facets)
    return run_event(map(raw_dataset, sorted(sources)), [output], job=job or target)


def unlinked(source, target):
    return run_event([raw_dataset(source)], [raw_dataset(target)], job=f"{source}-{target}")


def ask(folder, *events, exit_code=0, settings=PII, by=("--tag", "pii")):
    folder.configure(settings)
    if events:
        folder.run(*events)
    found = folder.json("audit", *by, exit_code=exit_code)
    assert found["complete"] == (exit_code == 0)
    return {f"{c['dataset']['name']}.{c['column']}": c["masking"] for c in found["columns"]}, found


def run_sql(folder, text):
    (file := folder.path / "load.sql").write_text(text)
    assert folder("run", file).exit_code == 0


def of_sql(folder, text, exit_code=0, by=EMAIL):
    """Each row, by its table's own name and its column."""
    run_sql(folder, text)
    found = folder.json("audit", *by, exit_code=exit_code)
    return {f"{c['dataset']['name'].split('.')[-1]}.{c['column']}": c for c in found["columns"]}


def gaps(found):
    return [(gap["target"]["name"], gap["reason"], gap["columns"]) for gap in found["gaps"]]


def test_it_follows_values_through_masks_cycles_and_case_but_not_filters(folder):
    masking, _ = ask(
        folder,
        copies("b", "Mail a.email", "hash a.email masked", "n a.email filter", "id a.id"),
        copies("c", "both b.mail", "both b.hash", "h b.hash", "n b.n"),
        copies("d", "x c.both", "h c.h"),
        copies("b", "Mail d.x", job="back"),
    )
    assert masking == {
        "a.email": "none",
        "b.Mail": "some",
        "b.hash": "all",
        "c.both": "some",
        "c.h": "all",
        "d.x": "some",
        "d.h": "all",
    }


def test_a_job_with_no_column_lineage_is_a_gap_even_beside_one_that_has(folder):
    events = copies("b", "h a.email masked"), unlinked("a", "b"), unlinked("b", "c")
    masking, found = ask(folder, *events, copies("d", "x c.y"), exit_code=3)
    assert gaps(found) == [("b", "no column lineage", []), ("c", "no column lineage", [])]
    assert [each["name"] for each in found["beyond_gaps"]] == ["b", "c", "d"]
    assert masking["b.h"] == "some"
    assert "there may be more" in folder("audit", "--tag", "pii").stdout


def test_a_column_with_no_source_is_a_gap(folder):
    schema = {"fields": [{"name": "id"}, {"name": "udf"}]}
    reads_email = copies("z", "x a.email")
    _, found = ask(folder, copies("b", "id a.id", schema=schema), reads_email, exit_code=3)
    assert gaps(found) == [("b", "columns with no source", ["udf"])]


@pytest.mark.parametrize("query", ["select * from a", "select email from a, other"])
def test_unresolved_sql_is_a_gap(folder, query):
    (file := folder.path / "load.sql").write_text(
        f"create table z as select email from a; insert into b {query}"
    )
    assert folder("run", file).exit_code == 0
    folder.configure(PII.replace('"a"', '"*a"'))
    found = folder.json("audit", "--tag", "pii", exit_code=3)
    assert [reason for _, reason, _ in gaps(found)] == ["unresolved SQL"]


def test_a_datasets_tag_covers_every_column_and_can_undo_a_mask(folder):
    settings = PII + '[[datasets]]\nmatch = "p"\ntags = ["class=PII"]\n'
    event = copies("b", "x a.email masked", "x p.ssn", "y p.name")
    masking, found = ask(folder, event, settings=settings)
    assert masking["b.x"] == "some"
    by_dataset = {each["column"] for each in found["columns"] if each["found_by"] == "dataset tag"}
    assert by_dataset == {"ssn", "name"}
    assert masking["b.y"] == "none"


def test_a_facet_tags_a_field_and_so_its_struct(folder):
    tags = {"tags": [{"key": "pii", "value": "email", "field": "user.email"}]}
    events = copies("b", "user a.u", tags=tags), copies("c", "all b.user", "id b.user.id")
    assert ask(folder, *events, settings="")[0].keys() == {"a.u", "b.user.email", "c.all"}


def test_a_cut_answer_is_not_complete(folder):
    events = copies("b", "x a.email", "y a.email", "z a.email")
    _, found = ask(folder, events, settings=f"{PII}[limits]\ntraversal_nodes = 2", exit_code=3)
    assert found["truncated"]


def test_a_tag_that_nothing_has_is_unknown(folder):
    assert ask(folder, unlinked("a", "b"), settings="", exit_code=3)[0] == {}


def test_a_pattern_for_columns_cannot_clear_a_table_whose_columns_are_unknown(folder):
    settings = PII.replace('"a"', '"*"')
    _, found = ask(
        folder, copies("b", "x a.email"), unlinked("p", "q"), settings=settings, exit_code=3
    )
    assert "no schema" in found["reasons"][0]


def test_a_name_finds_renamed_columns_both_ways_and_only_whole_hashes_count(folder):
    rows = of_sql(
        folder,
        """create table raw (id int, contact text, other text);
        create table seed (backup_email text);
        create table a as select id, contact as email from raw;
        create table sibling as select contact as c from raw;
        create table b as select email as login, md5(email) as email_hash, sha2(email, 256) as s,
            concat(md5(email), left(email, 3)) as mixed, id from a;
        create table c as select email_hash as token, coalesce(s, login) as either from b;
        create table d as select coalesce(b.email_hash, raw.other) as email_key from b, raw;
        create table e as select md5(id) as email_id from raw""",
    )
    assert {name for name, row in rows.items() if row["hashed"]} == {
        *("b.email_hash", "b.s", "c.token", "e.email_id")
    }
    assert {name for name, row in rows.items() if not row["hashed"]} == {
        *("raw.contact", "raw.other", "seed.backup_email", "a.email", "sibling.c"),
        *("b.login", "b.mixed", "c.either", "d.email_key"),
    }
    assert rows["c.token"]["origin"]["column"] == "contact"
    assert [each["column"] for each in rows["c.either"]["sources"]] == ["login", "s"]
    found_by = [rows[name]["found_by"] for name in ("raw.contact", "a.email", "b.login")]
    assert found_by == ["upstream", "name", "downstream"]


def test_a_document_that_holds_the_data_is_listed_and_its_other_fields_are_not(folder):
    text = """create table raw (doc text); create table a as
        select get_json_object(doc, '$.e') as email, get_json_object(doc, '$.n') as n from raw"""
    assert of_sql(folder, text).keys() == {"raw.doc", "a.email"}


def test_a_named_column_that_an_unknown_path_also_fills_is_not_hashed(folder):
    events = copies("b", "email_hash a.email masked"), unlinked("p", "b")
    masking, found = ask(folder, *events, by=EMAIL, exit_code=3)
    assert masking["b.email_hash"] == "some"
    assert gaps(found) == [("b", "no column lineage", [])]


def test_named_columns_that_only_feed_each_other_are_listed(folder):
    events = copies("b", "email a.email"), copies("a", "email b.email")
    assert ask(folder, *events, by=EMAIL, exit_code=3)[0] == {"a.email": "none", "b.email": "none"}


def test_readers_include_those_that_write_nothing_and_the_csv_has_every_blind_spot(folder):
    events = [
        copies("b", "x a.email"),
        copies("ids", "id a.id"),
        run_event([raw_dataset("a")], [], job="report"),
        unlinked("b", "c"),
        unlinked("c", "d"),
    ]
    ask(folder, *events, by=EMAIL, exit_code=3)
    done = folder("audit", *EMAIL, "--format", "csv")
    assert done.exit_code == 3
    rows = list(csv.DictReader(done.stdout.splitlines()))
    assert [(row["dataset"], row["column"], row["readers"]) for row in rows[:2]] == [
        ("a", "email", "b; report (maybe)"),
        ("b", "x", "b-c (maybe)"),
    ]
    assert rows[1]["blind"] == "b -> c (no column lineage)"
    assert {(row["kind"], row["dataset"], row["blind"]) for row in rows} >= {
        ("blind", "c", "b -> c (no column lineage)"),
        ("blind", "d", "downstream of a blind spot"),
        ("blind", "ids", "no schema"),
        ("incomplete", "", "5 datasets have no schema, and may have more such columns"),
    }


def test_a_query_reads_only_the_columns_that_it_names(folder):
    rows = of_sql(folder, "create table a (email text, email2 text); select email from a")
    assert [each["certain"] for each in rows["a.email"]["readers"]] == [True]
    assert rows["a.email2"]["readers"] == []


@pytest.mark.parametrize(
    ("query", "hashed"),
    [
        ("create table db.b as select md5(email) x, concat(sha1(email), email) y from db.a", "x"),
        ("insert into db.b (y, x) select sha2(email, 256), email from db.a", "y"),
        ("insert into db.b select md5(email), upper(sha1(email)) from db.a", "xy"),
        # The names in a select list are not those of the columns that it fills.
        ("insert into db.b select md5(email) x, email y from db.a", ""),
        # A view may have the same column in the clear.
        ("create table db.b as select concat(md5(a.email), v.e) x, v.e y from db.a a, v", ""),
    ],
)
def test_a_hash_in_the_sql_counts_where_an_engine_declares_no_masking(folder, query, hashed):
    event = copies("b", "x a.email", "y a.email")
    event = json.loads(json.dumps(event).replace('"a"', '"db.a"').replace('"b"', '"db.b"'))
    event["job"]["facets"]["sql"] = {"query": query}
    masking, _ = ask(folder, event, by=EMAIL, exit_code=3)
    assert [masking[f"db.b.{name}"] for name in "xy"] == [
        "all" if name in hashed else "none" for name in "xy"
    ]


@pytest.mark.parametrize("count", ["count(email)", "count(distinct md5(email))"])
@pytest.mark.parametrize("is_reported", [False, True])
def test_a_count_does_not_hold_the_data(folder, count, is_reported):
    query = f"create table db.b as select md5(email) x, {count} y from db.a group by 1"
    if is_reported:
        event = copies("b", "x a.email", "y a.email")
        event = json.loads(json.dumps(event).replace('"a"', '"db.a"').replace('"b"', '"db.b"'))
        event["job"]["facets"]["sql"] = {"query": query}
        folder.run(event)
    else:
        run_sql(folder, query)
    rows = folder.json("audit", *EMAIL, exit_code=3)["columns"]
    assert {each["column"]: each["hashed"] for each in rows} == {"email": False, "x": True}


def test_a_hash_in_hives_expression_counts_and_does_not_rename_the_job(folder):
    expressions = {
        "md5(db.a.email)": "all",
        "upper(sha2(concat(trim(db.a.email), ')'), 256))": "all",
        "concat(md5(db.a.email), db.a.email)": "none",
        "concat(md5(db.a.email), _col1)": "none",
        "concat('md5(', db.a.email, ')')": "none",
        "my.md5(db.a.email)": "none",
    }
    links = [("db.a.email", f"db.b.c{n}") for n in range(len(expressions))]
    record = hive_record("insert into db.b select md5(email) from db.a", links)
    (before,) = folder.run(record)
    for edge, expression in zip(record["edges"], expressions, strict=True):
        edge["expression"] = expression
    (after,) = folder.run(record | {"timestamp": record["timestamp"] + 60})
    assert after["jobs"] == before["jobs"]
    masking, _ = ask(folder, by=EMAIL, exit_code=3)
    assert [masking[target] for _, target in links] == list(expressions.values())


def test_a_hashed_field_does_not_make_a_copy_of_its_whole_struct_hashed(folder):
    events = (
        copies("b", "user.email_hash a.email masked"),
        copies("c", "email b.user", "rest b.user"),
    )
    assert ask(folder, *events, by=EMAIL, exit_code=3)[0]["c.email"] == "some"


def test_a_datasets_tag_finds_the_clear_sources_and_their_copies_of_the_same_name(folder):
    events = (
        copies("p", "email raw.email", "total raw.amount", "token raw.key masked"),
        copies("sibling", "mail raw.email", "sum raw.amount"),
    )
    masking, _ = ask(folder, *events, settings='[[datasets]]\nmatch = "p"\ntags = ["pii"]\n')
    assert masking.keys() == {
        *("p.email", "p.total", "p.token", "raw.email", "raw.amount", "sibling.mail")
    }


def test_what_a_retired_job_wrote_may_hold_the_data_until_it_is_dropped(folder):
    events = copies("b", "x a.email"), copies("c", "y b.x"), copies("kept", "x a.email")
    ask(folder, *events, copies("q", "x p.id"))
    for job in "bq":
        assert folder("jobs", "retire", job, "--reason", "replaced", "--yes").exit_code == 0
    _, found = ask(folder, exit_code=3)
    assert gaps(found) == [("b", "retired job", [])]
    assert [each["name"] for each in found["beyond_gaps"]] == ["b", "c"]

    def drop(table):
        dropped = raw_dataset(table, lifecycleStateChange={"lifecycleStateChange": "DROP"})
        return run_event([], [dropped], job="drop") | {"eventTime": datetime.now(UTC).isoformat()}

    assert ask(folder, drop("b"), exit_code=3)[1]["beyond_gaps"] == found["beyond_gaps"]
    assert ask(folder, drop("c"))[0].keys() == {"a.email", "kept.x"}
