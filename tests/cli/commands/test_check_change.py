"""`streamproc check --changed` and `--since REF`, in a real Git repository."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from streamproc.cli.commands.check_change import read_change
from streamproc.config.settings import Config
from tests.support.broker import free_port
from tests.support.commands import streamproc
from tests.support.paths import CHECKOUT
from tests.support.serving import serving

TABLES = "create table orders (id int, amount int, note text);\n"
PAID = "create view paid as select id, amount from orders;\n"
BREAKING = "-- tidy up\nalter table orders drop column amount;\n"
HARMLESS = "alter table orders drop column note;\n"
HOSTILE = "a|b`c<img src=x>@all [x](y) %0A,:\n::error::\x1b[2J"


def git(*arguments):
    identity = ["-c", "user.name=t", "-c", "user.email=t@example.com", "-c", "commit.gpgsign=false"]
    return subprocess.check_output(["git", *identity, *arguments], text=True).strip()


def commit(**files):
    for name, text in files.items():
        Path(f"sql/{name}.sql").write_text(text)
    git("add", "-A")
    git("commit", "-qm", "change")


def learn(*paths):
    done = streamproc("run", *paths, "--dialect=postgres", "--state", os.environ["GRAPH"])
    assert done.exit_code == 0, done.output


@pytest.fixture(autouse=True)
def repository(tmp_path, monkeypatch):
    (tmp_path / "shop/sql").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "shop")
    monkeypatch.setenv("GRAPH", str(tmp_path / "state"))
    git("init", "-qb", "main")
    commit(orders=TABLES, paid=PAID)
    git("checkout", "-qb", "work")
    learn("sql")


def check(*arguments, **options):
    place = ("--dialect=postgres", "--state", os.environ["GRAPH"])
    return streamproc("check", *arguments, *place, **options)


def answer(*arguments):
    done = check(*arguments, "--json")
    found = json.loads(done.stdout)
    assert done.exit_code == {"safe": 0, "breaks": 1, "unknown": 3}[found["verdict"]]
    return found


def places(found):
    return {(each["outcome"], each["file"], each["line"]) for each in found["consequences"]}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_several_files_are_judged_as_people_save_them(encoding):
    Path("a.sql").write_text(HARMLESS)
    Path("b.SQL").write_text(f"-- é\n{BREAKING}", encoding, newline="\r\n")
    assert answer("--changed", "a.sql")["verdict"] == "safe"
    assert places(answer("--changed", "a.sql", "b.SQL")) == {("will fail", "b.SQL", 3)}


def test_a_folder_standard_input_and_the_settings(tmp_path):
    Path("new/deep").mkdir(parents=True)
    Path("new/deep/a.sql").write_text(BREAKING)
    (tmp_path / "c.toml").write_text('[sql]\ndialect = "postgres"\n')
    options = ("--config", str(tmp_path / "c.toml"), "--state", os.environ["GRAPH"])
    done = streamproc("check", "--changed", "new", *options)
    assert done.exit_code == 1
    assert "in new/deep/a.sql:2  column dropped: public.orders.amount" in done.stdout
    assert check("--changed", "-", input=BREAKING).exit_code == 1


def test_what_was_not_judged_is_never_safe():
    Path("a.sql").write_text(HARMLESS)
    Path("empty").mkdir()
    contents = {
        "binary.sql": b"\0\1\2",
        "other.json": b"{}",
        "notes.txt": b"these are some notes, and no SQL",
        "model.sql": b"select * from {{ ref('orders') }}",
    }
    for name, content in contents.items():
        Path(name).write_bytes(content)
    for name in ["missing.sql", "empty", *contents]:
        assert places(answer("--changed", "a.sql", name)) == {("unknown", name, 1)}
    Path("1_x.down.sql").write_text(BREAKING)
    assert answer("--changed", "1_x.down.sql")["verdict"] == "unknown"
    assert answer("--changed", "a.sql", "1_x.down.sql")["files"] == ["a.sql"]
    assert check("--changed", "-", input="").exit_code == 3
    nowhere = f"http://127.0.0.1:{free_port()}"
    assert streamproc("check", "--changed", "a.sql", "--url", nowhere).exit_code == 3


def test_a_ref_finds_what_changed_since_the_merge_base(monkeypatch):
    assert "no SQL has changed" in check("--since", "main").stdout
    git("checkout", "-q", "main")
    commit(only_on_main=BREAKING)
    git("checkout", "-q", "work")
    git("mv", "sql/paid.sql", "sql/moved é.sql")
    commit(added=HARMLESS)
    Path("sql/orders.sql").unlink()
    Path("untracked.sql").write_text(HARMLESS)
    Path("README.md").write_text("words")
    monkeypatch.chdir("sql")
    in_folder = ["sql/added.sql", "sql/moved é.sql", "sql/orders.sql", "sql/paid.sql"]
    assert answer("--since", "main")["files"] == [*in_folder, "untracked.sql"]
    assert answer("--changed", ".", "--since", "main")["files"] == in_folder


def test_the_judge_is_given_the_old_text():
    git("mv", "sql/paid.sql", "sql/moved.sql")
    commit(orders=TABLES + HARMLESS, added=HARMLESS)
    files = read_change(Config(), [], "main", None).change.files
    assert {each.path: (each.old_text, each.text) for each in files} == {
        "sql/added.sql": ("", HARMLESS),
        "sql/moved.sql": (PAID, PAID),
        "sql/orders.sql": (TABLES, TABLES + HARMLESS),
        "sql/paid.sql": (PAID, ""),
    }


def test_since_is_a_time_or_a_ref_and_never_an_option():
    commit(drop=BREAKING)
    git("tag", "1234567d", "main")
    found = answer("--since", "1234567d", "--since", "30d")
    assert found["verdict"] == "breaks" and found["since"]
    assert answer("--changed", "sql/drop.sql", "--since", "30d")["verdict"] == "breaks"
    for wrong in "--output=written", "-h", "nowhere", "", "30d", "main..work":
        assert check(f"--since={wrong}").exit_code == 2
    assert check("orders", "--since", "main").exit_code == 2
    assert git("status", "--porcelain") == ""


def test_a_file_of_a_dbt_project_needs_a_manifest_that_is_newer():
    shutil.copytree(CHECKOUT / "streamproc/demo/examples/dbt-target", "dbt/target")
    Path("dbt/dbt_project.yml").write_text("name: finance\n")
    commit()
    Path("dbt/model.sql").write_text("select 1")

    def doubts(*arguments):
        found = answer("--since", "HEAD", *arguments)["consequences"]
        return [each["reason"] for each in found if each["file"] == "dbt/model.sql"]

    assert "give the project to --changed" in doubts()[0]
    os.utime("dbt/target/manifest.json", (0, 0))
    assert "newer than manifest.json" in doubts("--changed", "dbt")[0]
    os.utime("dbt/target/manifest.json")
    assert doubts("--changed", "dbt") == []
    for given in "dbt", "dbt/target", "dbt/target/manifest.json":
        assert answer("--changed", given)["files"] == ["dbt/target/manifest.json"]


def entry_for(each, reason="The view goes next week."):
    fields = {
        "file": each["file"],
        "change": each["change"],
        "of": f"{each['changed']['name']}.{each['changed_column']}",
        "affects": ".".join(filter(None, [each["dataset"]["name"], each["column"]])),
        "job": each["job"]["name"],
        "reason": reason,
    }
    return "[[accept]]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in fields.items())


def test_an_entry_accepts_only_its_own_break():
    Path("sql/big.sql").write_text("create view big as select amount from orders;")
    learn("sql/big.sql")
    Path("a.sql").write_text(BREAKING)
    one, other = answer("--changed", "a.sql")["consequences"]
    accepted = Path("accepted-breaks.toml")
    accepted.write_text(entry_for(one))
    assert answer("--changed", "a.sql")["consequences"] == [other]

    accepted.write_text(entry_for(one) + entry_for(other) + entry_for(one | {"file": "old.sql"}))
    for output in "", "--json", "--markdown", "--annotations=github", "--annotations=gitlab":
        done = check("--changed", "a.sql", *output.split())
        assert done.exit_code == 0
        assert done.stdout.count("The view goes next week.") >= 2 and "old.sql" in done.stdout

    for wrong in entry_for(one, " "), entry_for(one).rpartition("reason")[0], "[[acept]]", "=":
        accepted.write_text(wrong)
        done = check("--changed", "a.sql")
        assert done.exit_code == 2 and "accepted-breaks.toml" in done.stderr


def test_names_stay_text_in_every_format():
    Path("sql/odd.sql").write_text(f'create view "{HOSTILE}" as select amount from orders;')
    learn("sql/odd.sql")
    name = f"{HOSTILE}.sql"
    Path(name).write_text(BREAKING)

    text = check("--changed", name).stdout
    assert "\x1b" not in text and not re.search(r"(?m)^\s*::", text)

    html = MarkdownIt().enable("table").render(check("--changed", name, "--markdown").stdout)
    assert html.count("<tr>") == 3 and html.count("<td><code>") == 12
    assert not re.search("<img|<a |@all", re.sub("<code>.*?</code>", "", html))

    *commands, last = check("--changed", name, "--annotations=github").stdout.splitlines()
    file = "a|b`c<img src=x>@all [x](y) %250A%2C%3A%0A%3A%3Aerror%3A%3A\x1b[2J.sql"
    start = f"::error file={file},line=2,title=Lineage check%3A will fail::column dropped"
    printed = check("--changed", name, "--annotations=github", color=True).stdout
    assert printed.count(start) == len(commands) == 2 and last.startswith("Lineage check")
    assert "%0A" not in "".join(each.split("::", 2)[2] for each in commands)

    report = json.loads(check("--changed", name, "--annotations=gitlab").stdout)
    assert len({each["fingerprint"] for each in report}) == 2
    for each in report:
        assert each["location"] == {"path": name, "lines": {"begin": 2}}
        assert each["severity"] == "critical" and each["description"].isprintable()


def test_a_server_answers_as_its_state_does(tmp_path):
    Path("a.sql").write_text(f"{BREAKING}-- {'x' * 2**20}")
    expected = answer("--changed", "a.sql")
    body = {"files": [{"path": "a.sql", "text": BREAKING}], "dialect": "postgres"}
    with serving(tmp_path) as server:
        options = ("--dialect=postgres", "--json", "--url", server.url)
        assert json.loads(streamproc("check", "--changed", "a.sql", *options).stdout) == expected

        def post(content):
            return server.request("POST", "/api/v1/check-change", content)

        assert json.loads(post(json.dumps(body))[2]) == expected
        for wrong in b"\xff", "{", '{"files": []}', json.dumps(body | {"since": "main"}):
            assert post(wrong)[0] == 400
        assert post(b" " * (4 * 2**20 + 1))[0] == 413


def test_a_named_file_is_compared_with_the_main_branch():
    Path("reader.sql").write_text("create view big as select amount from paid;")
    learn("reader.sql")
    commit(paid=PAID.replace("select", "-- why\nSELECT"))
    assert answer("--changed", "sql/paid.sql")["verdict"] == "safe"
    commit(paid=PAID.replace("amount", "amount * 2 as amount"))
    Path("sql/paid.sql").write_text(PAID.replace("amount", "amount*2 AS amount"))
    assert answer("--changed", "sql/paid.sql")["verdict"] == "breaks"


def test_a_migration_that_replaces_a_view_is_compared_with_the_one_that_made_it():
    view = "create or replace view half as select amount / 2 as h from orders where id > 0;"
    reader = "create table report as select h from half;"
    commit(V1__half=view.replace("/ 2", "/ 3"), V2__half=view, V3__report=reader)
    learn("sql")

    def verdict(old, new):
        Path("sql/V10__half.sql").write_text(view.replace(old, new))
        found = answer("--since", "HEAD")
        assert found["files"] == ["sql/V10__half.sql"]
        return found["verdict"]

    assert verdict(" from", ", note from") == "safe"
    assert verdict("/ 2", "/ 3") == "breaks"
    Path("sql/V10__half.sql").unlink()
    commit(R__half=view.replace("/ 2", "/ 4"))
    assert verdict(" from", ", note from") == "unknown"
