"""A tag follows direct links, and the answer says wherever it may have missed a column."""

import pytest

from tests.support.events import raw_dataset, run_event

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


def ask(folder, *events, exit_code=0, settings=PII):
    folder.configure(settings)
    folder.run(*events)
    found = folder.json("tagged", "pii", exit_code=exit_code)
    assert found["complete"] == (exit_code == 0)
    return {f"{c['dataset']['name']}.{c['column']}": c["masking"] for c in found["columns"]}, found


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
    assert "there may be more" in folder("tagged", "pii").stdout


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
    found = folder.json("tagged", "pii", exit_code=3)
    assert [reason for _, reason, _ in gaps(found)] == ["unresolved SQL"]


def test_a_datasets_tag_covers_every_column_and_can_undo_a_mask(folder):
    settings = PII + '[[datasets]]\nmatch = "p"\ntags = ["class=PII"]\n'
    event = copies("b", "x a.email masked", "x p.ssn", "y p.name")
    masking, found = ask(folder, event, settings=settings)
    assert masking["b.x"] == "some"
    by_dataset = {each["column"] for each in found["columns"] if each["by_dataset_tag"]}
    assert by_dataset == {"ssn", "name", "y"}


def test_a_facet_tags_a_field_and_so_its_struct(folder):
    tags = {"tags": [{"key": "pii", "value": "email", "field": "user.email"}]}
    events = copies("b", "user a.u", tags=tags), copies("c", "all b.user", "id b.user.id")
    assert ask(folder, *events, settings="")[0].keys() == {"b.user.email", "c.all"}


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
