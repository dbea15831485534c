"""Scopes, on the shop with a staging host that runs the same jobs later, and fails in some."""

import gzip
import json
import re
from urllib.parse import urlencode

import click
import pytest

from streamproc.cli.discovery import find_commands
from streamproc.queries.endpoint import Endpoint
from streamproc.web.discovery import declarations
from tests.support.commands import json_lines, streamproc, write_lines
from tests.support.events import raw_dataset, run_event
from tests.support.paths import SHOP
from tests.support.serving import serving

PROD, STAGING = "postgres://warehouse:5432", "postgres://staging-db:5432"
STAGING_RUN = "5eedface"
OF_STAGING = re.compile(f"staging-db|{STAGING_RUN}|trial")
ORDERS, CUSTOMERS = "shop.analytics.fct_orders", "shop.analytics.dim_customers"
NOW = "2026-12-28T14:00Z"
SCOPES = f"""
[scopes.prod]
default = true
exclude_datasets = ["{STAGING}/*", "shop.dbt_dev.*"]
[scopes.staging]
datasets = ["{STAGING}/*"]
"""


def shop_events(pattern):
    return "".join(gzip.open(path, "rt").read() for path in sorted(SHOP.glob(f"events/{pattern}")))


def a_day_later(text):
    text = re.sub(r'("runId": ?")\w{8}', rf"\g<1>{STAGING_RUN}", text)
    return re.sub(r'("eventTime": ?")2026-12-27', r"\g<1>2026-12-28", text)


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scopes")
    staging = a_day_later(shop_events("0[1-58]*")).replace(PROD, STAGING)
    staging = staging.replace("customer_export", "trial_export")
    (folder / "events.jsonl").write_text(shop_events("0[1-4]*") + staging)
    (folder / "scopes.toml").write_text(SCOPES)
    (folder / "drop.sql").write_text(f"alter table {ORDERS} drop column order_total")
    options = ("--state", str(folder / "state"), "--config", str(folder / "scopes.toml"))
    assert streamproc("run", str(folder / "events.jsonl"), *options).exit_code == 0
    return folder


@pytest.fixture(scope="module")
def server(shop):
    with serving(shop, SCOPES) as server:
        yield server


DROP = {"path": "drop.sql", "text": f"alter table {ORDERS} drop column order_total"}
ROUTES = {
    "audit": {"column": "*email*"},
    "changes": {},
    "check": {"dataset": ORDERS},
    "check-change": {"files": [DROP], "dialect": "postgres"},
    "dataset": {"dataset": ORDERS},
    "datasets": {},
    "describe": {"dataset": ORDERS, "now": NOW},
    "diff": {"from": "2026-12-01"},
    "downstream": {"dataset": ORDERS, "at": NOW},
    "edge": {"source": ORDERS, "target": CUSTOMERS},
    "edges": {},
    "health": {"dataset": CUSTOMERS, "now": NOW},
    "incidents": {"now": NOW},
    "job": {"name": "shop_load"},
    "jobs": {},
    "runs": {"namespace": "dbt-shop", "job": "shop.fct_orders"},
    "search": {"q": "export"},
    "statuses": {"dataset": "/exports/daily_sales.csv", "namespace": "file", "now": NOW},
    "unused": {},
    "upstream": {"dataset": "/exports/daily_sales.csv"},
}
ROUTES_ABOUT_THE_DEPLOYMENT = re.compile(
    "chunks|dead-letters|goal|lanes|records|refused|scopes|sinks|status$|watermark|workers|jobs/retire"
)
COMMANDS = [
    ("audit", "--column", "*email*"),
    ("check", ORDERS),
    ("check", "--changed", "{shop}/drop.sql", "--dialect", "postgres"),
    ("describe", ORDERS),
    ("diff", "2026-12-01"),
    ("downstream", ORDERS, "--at", NOW),
    ("edges",),
    ("explain", ORDERS, CUSTOMERS),
    ("health", "--now", NOW),
    ("job", "shop_load"),
    ("jobs",),
    ("search", "export"),
    ("unused",),
    ("upstream", "/exports/daily_sales.csv"),
]
COMMANDS_ABOUT_THE_DEPLOYMENT = {
    *(
        "dead-letters",
        "goals",
        "mcp",
        "refused",
        "resolve",
        "rewind",
        "send",
        "sinks",
        "state",
        "status",
    )
}


def test_every_question_is_tried_here():
    paths = {each.path for each in declarations() if isinstance(each, Endpoint)}
    assert {path for path in paths if not ROUTES_ABOUT_THE_DEPLOYMENT.match(path)} == set(ROUTES)

    def takes_url(command):
        inner = command.commands.values() if isinstance(command, click.Group) else ()
        return any(each.name == "url" for each in command.params) or any(map(takes_url, inner))

    asking = {name for name, source in find_commands().items() if takes_url(source.load())}
    assert asking - COMMANDS_ABOUT_THE_DEPLOYMENT == {each[0] for each in COMMANDS}


def of_staging(question, answer):
    """A run that names no dataset, such as a DAG's, is in every scope."""
    found = OF_STAGING.findall(json.dumps(answer))
    return [each for each in found if each != STAGING_RUN or question not in ("job", "jobs")]


def test_the_last_run_of_a_job_is_that_of_the_scope(server):
    def last_runs(scope):
        jobs = ask(server, "jobs", scope=scope, text="shop.fct_orders")[1]["jobs"]
        return [each["last_run"]["run"].startswith(STAGING_RUN) for each in jobs]

    assert (last_runs("prod"), last_runs("staging")) == ([False, False], [True, True])


def ask(server, path, **more):
    if path == "check-change":
        body = json.dumps(ROUTES[path])
        status, _, reply = server.request("POST", f"/api/v1/{path}?{urlencode(more)}", body)
    else:
        status, _, reply = server.request("GET", f"/api/v1/{path}?{urlencode(ROUTES[path] | more)}")
    return status, json.loads(reply)


@pytest.mark.parametrize("path", ROUTES)
def test_a_route_keeps_to_the_scope(server, path):
    status, answer = ask(server, path)
    assert status == 200, answer
    assert answer.pop("scope")["name"] == "prod"
    assert of_staging(path, answer) == []
    _, everything = ask(server, path, scope="all")
    assert "scope" not in everything and everything != answer
    status, refusal = ask(server, path, scope="nope")
    assert status == 400 and "give prod, staging, all" in refusal["error"]


@pytest.mark.parametrize("arguments", COMMANDS, ids=" ".join)
def test_a_command_keeps_to_the_scope_with_no_configuration(shop, server, arguments):
    arguments = [*(each.format(shop=shop) for each in arguments), "--json"]
    result = streamproc(*arguments, "--state", str(server.state))
    assert "The scope prod left" in result.stderr
    answers = json_lines(result.stdout)
    assert answers and (arguments[0] == "edges" or answers[0].pop("scope")["name"] == "prod")
    assert of_staging(arguments[0], answers) == []
    remote = streamproc(*arguments, "--url", server.url)
    assert (remote.stderr, remote.exit_code) == (result.stderr, result.exit_code)
    wrong = streamproc(*arguments, "--url", server.url, env={"STREAMPROC_SCOPE": "nope"})
    assert wrong.exit_code == 2 and "no such scope" in wrong.stderr


def test_an_export_says_what_it_left_out(server):
    _, headers, body = server.request("GET", "/api/v1/edges?format=csv&scope=staging")
    assert json.loads(headers["Streamproc-Scope"])["datasets_left_out"] > 10
    assert not json.loads(headers["Streamproc-Scope"])["more"]
    assert b"staging-db" in body and b"warehouse" not in body


def test_staging_does_not_erase_the_edge_to_a_file_that_both_write(server):
    for past in ({}, {"at": NOW}):
        _, trace = ask(server, "upstream", scope="all", depth=1, **past)
        assert PROD in json.dumps(trace) and STAGING in json.dumps(trace)


def table(name):
    """A name that begins with "staging:" is on that host."""
    host, _, name = name.rpartition(":")
    return raw_dataset(f"db.{name}", STAGING if host else PROD)


def run(job, inputs="", outputs="", at=0, state="COMPLETE"):
    ends = ([table(name) for name in each.split()] for each in (inputs, outputs))
    return run_event(*ends, job=job, run=f"{job}-{at}", at=at, state=state)


def load(*events, config=""):
    path = write_lines("events.jsonl", *(json.dumps(each).encode() for each in events))
    options = ("--state", "state", "--config", write_lines("c.toml", config.encode()))
    assert streamproc("run", path, *options).exit_code == 0


def answer(*arguments):
    return json.loads(streamproc(*arguments, "--state", "state", "--json").stdout)


def edges(*options):
    found = json_lines(streamproc("edges", "--state", "state", *options).stdout)
    return {f"{each['source']['name']} {each['target']['name']}" for each in found}


@pytest.mark.usefixtures("in_empty_folder")
class TestSmallGraphs:
    def test_safe_counts_the_dependants_outside(self):
        load(run("a", "p.raw", "p.a"), run("b", "p.a", "dev.b"), run("c", "dev.b", "dev.c"))
        result = streamproc("check", "db.p.a", "--state", "state", "--scope", "!*.dev.*")
        assert result.exit_code == 0 and "2 dependants are outside the scope" in result.stdout
        write_lines("drop.sql", b"drop table db.p.a")
        changed = answer("check", "--changed", "drop.sql", "--dialect=postgres", "--scope=!*.dev.*")
        assert [each["job"]["name"] for each in changed["consequences"]] == ["a"]
        assert changed["outside_scope"] == 1

    @pytest.mark.parametrize("run_prefix", ["00000000", "ffffffff"])
    def test_a_copy_of_a_dbt_invocation_on_another_host_hides_no_run(self, run_prefix):
        own = shop_events("02*").splitlines()
        own = "\n".join(each for each in own if "shop.fct_orders.build" in each)
        copy = re.sub(r'("runId": ?")\w{8}', rf"\g<1>{run_prefix}", own).replace(PROD, STAGING)
        load(*json_lines(own), *json_lines(copy))
        for host in (PROD, STAGING):
            options = ("--state", "state", "--scope", host, "--now", "2026-12-27T13:00:00Z")
            assert streamproc("health", ORDERS, *options).stdout.startswith("OK")
        runs = answer("job", "shop.fct_orders.test")["runs"]
        assert len(runs) == 2

    def test_a_job_namespace_keeps_apart_hosts_whose_names_do_not(self):
        blue = run_event([raw_dataset("db.b", "postgres://blue:5432")], [table("out")], at=9)
        blue["job"] |= {"namespace": "blue", "name": "export"}
        load(run("export", "a", "out"), blue)
        assert edges() == {"db.a db.out", "db.b db.out"}

    def test_a_path_that_leaves_and_comes_back_breaks(self):
        load(run("b", "p.a", "dev.b dev.x"), run("c", "dev.b", "dev.c"), run("d", "dev.c", "p.d"))
        (finding,) = answer("check", "db.p.a", "--scope", "db.p.*")["findings"]
        assert finding["verdict"] == "breaks"
        assert [each["name"] for each in finding["dependants"]] == ["db.p.d"]
        assert finding["outside_scope"] == 3

    def test_a_scope_leaves_out_jobs(self):
        config = "[scopes.live]\ndefault = true\nexclude_jobs = ['fill']"
        load(run("etl", "p.a", "p.b"), run("fill", "p.x", "p.b"), run("fill", "p.a"), config=config)
        assert edges() == {"db.p.a db.p.b"}
        assert len(edges("--scope", "all")) == 2
        assert [each["name"] for each in answer("jobs")["jobs"]] == ["etl"]
        assert [each["name"] for each in answer("describe", "db.p.b")["writers"]] == ["etl"]
        (finding,) = answer("check", "db.p.b")["findings"]
        assert [each["name"] for each in finding["writers"]] == ["etl"]

    def test_a_job_with_no_lineage_is_where_its_runs_or_its_tasks_are(self):
        def under(parent, event):
            job = {"namespace": event["job"]["namespace"], "name": parent}
            event["run"]["facets"] = {"parent": {"run": {"runId": parent}, "job": job}}
            return event

        load(
            run("test", "staging:p.a", state="FAIL"),
            run("first", "p.a", "staging:p.c", state="FAIL"),
            run("trial"),
            under("trial", run("group")),
            under("group", run("copy", "staging:p.a", "staging:p.b")),
            run("both"),
            under("both", run("here", "p.a", "p.b")),
            under("both", run("there", "staging:p.a", "staging:p.d")),
            run("idle"),
            config=SCOPES,
        )
        found = answer("jobs")
        unplaced = {each["name"]: each["last_run"]["in_any_scope"] for each in found["jobs"]}
        assert unplaced.keys() == {"both", "here", "idle"}
        assert unplaced == {"both": True, "here": False, "idle": True}
        assert found["scope"]["jobs_left_out"] == 6
        staging = {each["name"] for each in answer("jobs", "--scope", "staging")["jobs"]}
        assert staging == {"test", "first", "trial", "group", "copy", "both", "there", "idle"}
        assert "(in any scope)" in streamproc("job", "both", "--state", "state").stdout
        assert not answer("job", "both", "--scope", "all")["job"]["last_run"]["in_any_scope"]

    def test_a_run_with_no_configuration_cannot_drop_the_scopes(self):
        load(run("etl", "p.a", "p.b"), config=SCOPES)
        result = streamproc("run", "events.jsonl", "--state", "state")
        assert result.exit_code == 2 and "[scopes]" in result.stderr

    def test_scopes_that_the_state_lacks_are_warned_of(self):
        load(run("etl", "p.a", "p.b"))
        options = ("--state", "state", "--config", write_lines("new.toml", SCOPES.encode()))
        assert "does not have these scopes" in streamproc("edges", *options).stderr

    def test_ignoring_a_job_removes_what_is_stored_until_the_rule_goes(self):
        failed = run("fill", "p.x", "p.b", at=9, state="FAIL")
        load(run("etl", "p.a", "p.b"), run("fill", "p.x", "p.b"), run("spy", "p.b"), failed)
        assert answer("check", "db.p.b")["verdict"] == "breaks"
        assert answer("health", "db.p.b")["status"] == "failed"
        load(config="[naming]\nignore_jobs = ['fill', 'spy']")
        assert edges() == edges("--at", "1s") == {"db.p.a db.p.b"}
        assert answer("check", "db.p.b")["verdict"] == "safe"
        assert answer("health", "db.p.b")["status"] != "failed"
        load()
        assert len(edges()) == 2

    def test_replace_whole_replaces_within_an_environment(self):
        events = run("etl", "p.a", "p.old"), run("etl", "p.a", "p.b", at=1)
        others = run("etl", "staging:p.a", "staging:p.c", at=2), run("etl", "p.a", "dev.d", at=3)
        load(*events, *others, config="[jobs]\nreplace_whole = ['etl']")
        assert edges() == {"db.p.a db.p.b", "db.p.a db.p.c", "db.p.a db.dev.d"}

    @pytest.mark.parametrize(
        ("reads", "last", "statuses"),
        [
            ("staging:p.a", "prod", ("ok", "failed")),
            ("p.a", "staging", ("failed", "ok")),
            ("", "prod", ("unknown", "unknown")),
        ],
    )
    def test_a_failure_that_names_no_output_is_of_its_own_environment(self, reads, last, statuses):
        prod = run("etl", "p.a", "p.b", at=2 if last == "prod" else 0)
        failure = (run("etl", reads, at=3, state=state) for state in ("START", "FAIL"))
        load(prod, run("etl", "staging:p.a", "staging:p.b", at=1), *failure)
        now = run("etl", at=4)["eventTime"]
        found = (answer("health", "db.p.b", "--scope", s, "--now", now) for s in (PROD, STAGING))
        assert tuple(each["status"] for each in found) == statuses

    def test_a_first_run_in_staging_does_not_fail_production(self):
        failure = (run("etl", "staging:p.a", at=3, state=state) for state in ("START", "FAIL"))
        load(run("etl", "p.a", "p.b"), *failure)
        assert answer("health", "db.p.b", "--now", run("etl", at=4)["eventTime"])["status"] == "ok"
