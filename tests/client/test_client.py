"""`streamproc.connect`, on a state directory and on a server."""

import asyncio
import inspect
import json
import subprocess
import sys

import msgspec
import pytest

from streamproc import connect
from streamproc.client import Ambiguous, BadQuestion, NotFound, Refused, Unavailable, pages, stub
from streamproc.client.questions import questions
from tests.support.commands import streamproc, write_lines
from tests.support.events import run_event

CUSTOMERS, STAGED = "shop.analytics.raw_customers", "shop.analytics.stg_customers"
NOW = "2027-01-01T00:00:00Z"


@pytest.fixture(params=["folder", "url"])
def client(request, shop):
    return connect(shop.state) if request.param == "folder" else connect(shop.url, token=shop.token)


def feed(state, *events):
    lines = write_lines(state.parent / "events", *(json.dumps(each).encode() for each in events))
    assert streamproc("run", str(lines), "--state", str(state)).exit_code == 0


def test_a_folder_and_a_server_give_the_same_typed_answers(shop):
    local, remote = connect(shop.state), connect(shop.url, token=shop.admin_token)
    job = local.edges().edges[0].jobs[0]
    (letter,) = local.dead_letters().letters
    examples = {
        "dataset": CUSTOMERS,
        "now": NOW,
        "since": "2020-01-01T00:00:00Z",
        "from_": "2020-01-01T00:00:00Z",
        "to": NOW,
    }
    particular = {
        "audit": {"column": "*email*"},
        "check_change": {"files": [{"path": "a.sql", "text": f"drop table {CUSTOMERS}"}]},
        "dead_letter": {"id": letter.id},
        "edge": {"source": CUSTOMERS, "target": STAGED},
        "job": {"name": job.name, "namespace": job.namespace},
        "record": {"topic": "events", "partition": 0, "offset": 0},
        "runs": {"job": job.name, "namespace": job.namespace},
        "search": {"q": "email"},
        "statuses": {"namespace": "nowhere"},
        "watermark_grid": {"source": "none"},
    }
    compared = []
    for name, question in questions().items():
        msgspec.json.Decoder(question.response_type)  # it raises for a type that cannot be read
        given = {
            each.name: examples[each.name] for each in question.arguments if each.name in examples
        }
        given |= particular.get(name, {})
        if any(each.required and each.name not in given for each in question.arguments):
            continue
        answer = getattr(remote, name)(**given)
        assert type(answer) is inspect.signature(getattr(remote, name)).return_annotation
        if question.needs_server:
            with pytest.raises(BadQuestion, match="only a running server"):
                getattr(local, name)(**given)
        elif name not in ("status", "refused"):  # a server adds what only it knows
            assert getattr(local, name)(**given) == answer, name
            compared.append(name)
    assert {"edges", "upstream", "check_change", "dead_letter", "goals", "lanes"} <= set(compared)
    assert remote.refused().complete and not local.refused().complete
    assert local.status().graph.edges == remote.status().graph.edges > 0


@pytest.mark.parametrize(
    ("name", "arguments", "rows"),
    [("edges", [], "edges"), ("datasets", [], "datasets"), ("downstream", [CUSTOMERS], "nodes")],
)
def test_it_pages_by_itself_and_only_the_whole_is_complete(
    client, monkeypatch, name, arguments, rows
):
    ask = getattr(client, name)
    whole = ask(*arguments)
    assert whole.complete and whole.next is None and len(getattr(whole, rows)) > 3
    monkeypatch.setattr(pages, "MAX_PER_PAGE", 2)
    assert ask(*arguments) == whole
    first = ask(*arguments, limit=3)
    rest = ask(*arguments, cursor=first.next)
    assert (len(getattr(first, rows)), first.complete, rest.complete) == (3, False, False)
    assert getattr(first, rows) + getattr(rest, rows) == getattr(whole, rows)


def test_pages_that_lack_something_else_are_not_complete(tmp_path, monkeypatch):
    feed(tmp_path / "state", run_event(["db.a"], ["db.b", "db.c", "db.d"]))
    client, ask = connect(tmp_path / "state"), questions()["edges"].endpoint.function

    async def second_page_fails(deployment, parameters):
        page = await ask(deployment, parameters)
        if parameters.cursor and page.next:
            return msgspec.structs.replace(page, complete=False, unavailable={"jobs": "down"})
        return page

    endpoint = questions()["edges"].endpoint._replace(function=second_page_fails)
    monkeypatch.setattr(questions()["edges"], "endpoint", endpoint)
    monkeypatch.setattr(pages, "MAX_PER_PAGE", 1)
    answer = client.edges()
    assert (len(answer.edges), answer.complete, answer.unavailable) == (3, False, {"jobs": "down"})


def test_errors_say_what_to_try(client):
    with pytest.raises(NotFound, match=f"Try: {CUSTOMERS}") as error:
        client.upstream("shop.analytics.raw_custmers")
    assert error.value.suggestions[0]["name"] == CUSTOMERS
    with pytest.raises(NotFound, match="Try: email"):
        client.downstream(CUSTOMERS, column="emial")
    for wrong in ({"depth": 0}, {"at": "whenever"}, {"limit": 0}, {"cursor": "!"}):
        with pytest.raises(BadQuestion, match=f"^{next(iter(wrong))}: "):
            client.upstream(CUSTOMERS, **wrong)
    with pytest.raises(TypeError, match=r"upstream\(\).*'colum'.*column"):
        client.upstream(CUSTOMERS, colum="email")


def test_a_wrong_place_or_token_is_not_a_missing_dataset(shop, tmp_path):
    with pytest.raises(Unavailable, match="holds no state"):
        connect(tmp_path)
    with pytest.raises(Unavailable, match="check its URL"):
        connect(f"{shop.url}/elsewhere", token=shop.token).upstream(CUSTOMERS)
    with pytest.raises(Refused, match="`token`"):
        connect(shop.url, token="wrong").edges()
    with pytest.raises(Refused):
        connect(shop.url, token=shop.token).dead_letter("0" * 12)
    assert connect(shop.url, headers={"Authorization": f"Bearer {shop.token}"}).edges().edges


def test_a_scope_is_set_once_or_for_one_question(shop):
    for place in (shop.state, shop.url):
        client = connect(place, token=shop.token, scope="shop.analytics.*")
        inside, everything = client.datasets(), client.datasets(scope="all")
        assert 0 < len(inside.datasets) < len(everything.datasets)
        assert inside.scope.datasets_left_out


def test_a_folder_shows_new_commits_inside_a_running_loop(tmp_path):
    feed(tmp_path / "state", run_event(["db.a"], ["db.b"]))
    client = connect(tmp_path / "state")

    async def edges():
        return len(client.downstream("db.a").edges)

    assert asyncio.run(edges()) == 1
    other = run_event(["db.a"], ["db.c"], job="other", run="other")
    other["outputs"].append({"namespace": "hive://other:9083", "name": "db.b"})
    feed(tmp_path / "state", other)
    assert asyncio.run(edges()) == 3
    with pytest.raises(Ambiguous, match="namespace hive://other:9083"):
        client.upstream("db.b")


def test_importing_the_package_loads_nothing_else():
    program = "import sys, streamproc; print([m for m in sys.modules if 'streamproc' in m])"
    assert subprocess.check_output([sys.executable, "-c", program]) == b"['streamproc']\n"


def test_the_stub_is_up_to_date():
    assert stub.PATH.read_text("utf-8") == stub.stub_text(), "run: python -m streamproc.client.stub"
