"""Following an email address, by command and over HTTP."""

import csv
import json

import pytest

from streamproc.state.rocks import Database
from tests.support.commands import streamproc
from tests.support.runtime_events import event, load
from tests.support.serving import serving

AUDIT = ("downstream", "users", "--column", "email")
VIEW = "/api/v1/downstream?dataset=users&column=email"


def masking(*arguments):
    return event(*arguments).replace(b'"DIRECT"', b'"DIRECT", "masking": true')


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("audit")
    with Database(folder / "state") as database:
        load(
            database,
            masking("users", "hashed", "email>hash"),
            event("hashed", "stats", "hash>key"),
            event("users", "copy", "email>email"),
            masking("users", "mixed", "email>contact"),
            event("copy", "mixed", "email>contact"),
            event("mixed", "dump"),
            event("users", "counts", "email~n"),
        )
    return folder


@pytest.fixture(scope="module")
def ask(folder):
    return lambda *arguments: streamproc(*arguments, "--state", str(folder / "state"))


@pytest.fixture(scope="module")
def server(folder):
    with serving(folder) as running:
        yield running


def rows(text):
    return [*csv.DictReader(text.splitlines())]


def routes(result):
    return {
        " ".join(step["name"] for step in path["steps"]): (path["masked"], path["ending"])
        for path in json.loads(result.stdout)["paths"]
    }


def test_every_path_is_marked(ask):
    assert routes(ask(*AUDIT, "--paths", "--json")) == {
        "copy mixed dump": (False, "column lineage ends"),
        "mixed dump": (True, "column lineage ends"),
        "hashed stats": (True, "end"),
        "counts": (False, "end"),
    }


def test_a_masked_path_stops_though_a_clear_one_goes_on_from_there(ask):
    assert routes(ask(*AUDIT, "--paths", "--json", "--stop-at-masking", "--direct")) == {
        "copy mixed dump": (False, "column lineage ends"),
        "mixed": (True, "masking"),
        "hashed": (True, "masking"),
    }


def test_one_clear_path_keeps_a_column_from_counting_as_masked(ask):
    nodes = json.loads(ask(*AUDIT, "--json").stdout)["nodes"]
    assert {node["name"] for node in nodes if node.get("masked")} == {"hashed", "stats"}
    table = rows(ask(*AUDIT, "--format", "csv").stdout)
    masked = {row["target_name"] for row in table if row["masked_on_every_path"] == "true"}
    assert masked == {"hashed", "stats"}
    [lost] = [row for row in table if row["column_lineage_ends"] == "true"]
    assert (lost["source_column"], lost["target_name"], lost["depth"]) == ("contact", "dump", "2")


def test_the_text_sums_up_the_audit(ask):
    text = ask(*AUDIT, "--paths").stdout.replace(" shop://db", "")
    assert "email of users\n  → hash of hashed  (masked)  users-to-hashed\n  → key of" in text
    assert "2 columns in the clear and 2 masked; it bears on 1 more" in text
    assert "Lost from sight: contact of mixed → dump  (in the clear)" in text


def test_upstream_rows_run_from_source_to_target(ask):
    table = rows(ask("upstream", "stats", "--format", "csv").stdout)
    found = [(row["source_name"], row["target_name"], row["depth"]) for row in table]
    assert found == [("hashed", "stats", "1"), ("users", "hashed", "2")]


def test_edges_have_a_row_a_link_or_one_with_no_columns(ask):
    lines = ask("edges", "--format", "csv").stdout.replace("shop://db,", "").splitlines()
    assert "users,email,hashed,hash,direct,true,users-to-hashed" in lines
    assert "mixed,,dump,,,,mixed-to-dump" in lines
    assert len(lines) - 1 == len(ask("edges", "--format", "text").stdout.splitlines()) == 7


def test_a_truncated_export_says_so(ask, tmp_path):
    limit = "[limits]\ntraversal_nodes = 1"
    (config := tmp_path / "c.toml").write_text(limit)
    result = ask(*AUDIT, "--format", "dot", "--config", str(config))
    assert "Truncated" in result.stderr and "Truncated" in result.stdout
    with Database(tmp_path / "state") as database:
        load(database, event("a", "b"), event("a", "c"))
    with serving(tmp_path, limit) as server:
        for options in "", "&paths=true":
            _, headers, body = server.request(
                "GET", f"/api/v1/downstream?dataset=a&format=csv{options}"
            )
            assert headers["Streamproc-Truncated"] == "true"
            assert {row["truncated"] for row in rows(body.decode())} == {"true"}
    assert {row["truncated"] for row in rows(ask(*AUDIT, "--format", "csv").stdout)} == {"false"}


@pytest.mark.parametrize("options", ["--json --format csv", "--paths --format dot", "--direct"])
def test_options_that_do_not_go_together_are_refused(ask, options):
    assert ask("downstream", "users", *options.split()).exit_code == 2


@pytest.mark.parametrize(
    ("query", "options", "media_type"),
    [
        ("format=mermaid", "--format mermaid", "text/vnd.mermaid"),
        ("format=dot&direct=true", "--format dot --direct", "text/vnd.graphviz"),
        (
            "format=csv&paths=true&stop_at_masking=true",
            "--format csv --paths --stop-at-masking",
            "text/csv",
        ),
    ],
)
def test_http_exports_what_the_command_does(ask, server, query, options, media_type):
    _, headers, body = server.request("GET", f"{VIEW}&{query}")
    assert body.decode() == ask(*AUDIT, *options.split()).stdout
    assert headers["Content-Type"] == f"{media_type}; charset=utf-8"
    assert "Streamproc-Truncated" not in headers


def test_http_pages_paths(server):
    answer = json.loads(server.request("GET", f"{VIEW}&paths=true&limit=3")[2])
    assert len(answer["paths"]) == 3 and answer["next"]


def test_links_lead_through_every_page_of_edges(ask, server):
    pages, link = [], "<edges?format=csv&limit=3>"
    while link:
        _, headers, body = server.request("GET", "/api/v1/" + link[1 : link.index(">")])
        pages.append(rows(body.decode()))
        link = headers["Link"]
    assert [len(page) for page in pages] == [3, 3, 1]
    assert [row for page in pages for row in page] == rows(ask("edges", "--format", "csv").stdout)
