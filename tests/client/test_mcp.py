"""`streamproc mcp`, through the official SDK's client."""

import json
import os
import subprocess
import sys

import pytest
from mcp import Client, StdioServerParameters

from streamproc.client.mcp import MAX_BYTES
from tests.support.commands import streamproc
from tests.support.paths import CHECKOUT

CUSTOMERS = "shop.analytics.raw_customers"

NEW_ENDPOINTS = '''
from msgspec import Struct
from streamproc.queries.endpoint import Deployment, Paged, Parameters, endpoint
from streamproc.queries.responses import PagedResponse, PartialResponse, coverage, paging

class WordsParameters(Parameters, kw_only=True):
    count: int

class Words(PartialResponse):
    words: list[str]

class Lines(PagedResponse):
    lines: list[str]

@endpoint("many-words", "Some words")
async def get_words(deployment: Deployment, parameters: WordsParameters) -> Words:
    """As many as asked for."""
    print("stray output", flush=True)
    return Words(["word"] * parameters.count, **coverage({}))

@endpoint("lines", "Long lines")
async def get_lines(deployment: Deployment, parameters: Paged) -> Lines:
    start = parameters.start(int, 0)
    stop = min(start + parameters.limit, 90)
    lines = [f"{number:1000}" for number in range(start, stop)]
    return Lines(lines, **paging(stop if stop < 90 else None))

@endpoint("erase", "A change", scope="admin", max_body_mib=1)
async def post_erase(deployment: Deployment, parameters: Parameters) -> Words:
    raise AssertionError
'''


def session(*arguments, start=("-m", "streamproc"), mode="auto", **variables):
    server = StdioServerParameters(
        command=sys.executable,
        args=[*start, "mcp", *map(str, arguments)],
        env=variables,
        cwd=CHECKOUT,
    )
    return Client(server, mode=mode)


async def call(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    (content,) = result.content
    assert not result.is_error, content.text
    assert len(content.text.encode()) <= MAX_BYTES
    return json.loads(content.text)


async def error_of(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error
    return result.content[0].text


@pytest.mark.parametrize(("place", "mode"), [("state", "auto"), ("url", "legacy")])
async def test_an_assistant_can_ask_and_can_only_read(shop, place, mode):
    arguments = (f"--{place}", getattr(shop, place))
    async with session(*arguments, mode=mode, STREAMPROC_TOKEN=shop.admin_token) as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert all(each.annotations.read_only_hint and each.description for each in tools.values())
        assert tools["downstream"].input_schema["required"] == ["dataset"]
        assert "format" not in tools["downstream"].input_schema["properties"]

        trace = await call(client, "downstream", dataset=CUSTOMERS, column=["email"])
        assert trace["complete"] and len(trace["nodes"]) > 1
        assert (await call(client, "check", dataset=CUSTOMERS))["verdict"] == "breaks"
        page = await call(client, "edges", limit=2)
        assert (len(page["edges"]), page["complete"], bool(page["next"])) == (2, False, True)

        assert CUSTOMERS in await error_of(
            client, "upstream", dataset="shop.analytics.raw_custmers"
        )
        assert "`dataset`" in await error_of(client, "upstream")
        assert "takes only" in await error_of(client, "edges", format="csv")
        assert "limit: " in await error_of(client, "edges", limit=10**6)

        letters = await call(client, "dead_letters")
        assert "hunter2" not in str(letters) and "dead_letter" not in tools
        letter = letters["letters"][0]["id"]
        assert "no such tool" in await error_of(client, "dead_letter", id=letter)


async def test_a_new_endpoint_is_a_method_and_a_bounded_tool(shop, tmp_path):
    (tmp_path / "words.py").write_text(NEW_ENDPOINTS)
    add = f"import streamproc.queries as q; q.__path__.append({str(tmp_path)!r}); "
    ask = (
        f"import streamproc; c = streamproc.connect({str(shop.state)!r}); "
        "print(c.many_words(2).words, len(c.lines().lines), hasattr(c, 'erase'))"
    )
    printed = subprocess.check_output([sys.executable, "-c", add + ask], text=True)
    assert printed.endswith("['word', 'word'] 90 False\n")

    start = ("-c", f"{add}from streamproc.cli import main; main()")
    async with session("--state", shop.state, start=start) as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert tools["many_words"].description == "Some words.\n\nAs many as asked for."
        assert "erase" not in tools
        assert (await call(client, "many_words", count=2))["words"] == ["word", "word"]

        cut = await call(client, "many_words", count=50_000)
        assert (cut["complete"], cut["cut"]["full_lengths"]) == (False, {"words": 50_000})

        page, numbers = {"next": ""}, []
        while page["next"] is not None:
            page = await call(client, "lines", cursor=page["next"])
            assert not page["complete"] and "cut" not in page
            numbers += map(int, page["lines"])
        assert numbers == list(range(90))


def test_without_the_extra_it_says_how_to_install_it(shop, monkeypatch):
    monkeypatch.delitem(sys.modules, "streamproc.client.mcp")
    monkeypatch.setitem(sys.modules, "mcp", None)
    result = streamproc("mcp", "--state", os.fspath(shop.state))
    assert (result.exit_code, result.stdout) == (1, "")
    assert 'pip install ".[mcp]"' in result.stderr
