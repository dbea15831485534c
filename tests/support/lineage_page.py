"""Serves events to the page, and finds the parts of its Lineage view."""

import asyncio
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlencode

from playwright.sync_api import expect

from tests.support.commands import streamproc
from tests.support.deployment import PATIENCE_SECONDS
from tests.support.events import METASTORE
from tests.support.serving import serving


def load_events(folder, events):
    file = folder / "events.jsonl"
    file.write_text("".join(json.dumps(event) + "\n" for event in events))
    result = streamproc("run", str(file), "--state", str(folder / "state"))
    assert result.exit_code == 0, result.stderr


@contextmanager
def serving_events(folder, events, config=""):
    load_events(folder, events)
    with serving(folder, config) as server:
        yield server


def shell_variables(**variables):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return {**os.environ, "PATH": path, **variables}


def pasted(line, status=0, typed="", **variables):
    """What a shell prints for a line of the page. `typed` answers the question that it asks."""
    keyboard, terminal = os.openpty()
    with open(keyboard, "w") as keys, open(terminal) as stdin:
        print(typed, file=keys, flush=True)
        done = subprocess.run(
            ["sh", "-c", line],
            env=shell_variables(**variables),
            stdin=stdin,
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
        )
    assert done.returncode == status, done.stderr
    return done.stdout


def wait(coroutine):
    """Playwright has this thread's event loop."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, coroutine).result()


def printed_command(within):
    return within.locator(".command code").first.inner_text()


def region(within, name):
    return within.get_by_role("region", name=name, exact=True)


def visit(page, server, name, namespace=METASTORE):
    page.goto(f"{server.url}/#/lineage?{urlencode({'ns': namespace, 'name': name})}")
    expect(heading(panel(page), name)).to_be_visible()


def graph(page):
    return page.get_by_role("group", name="Lineage graph")


def panel(page):
    return page.get_by_role("complementary", name="Details")


def link(within, name):
    return within.get_by_role("link", name=name)


def heading(within, name):
    return within.get_by_role("heading", name=name, exact=True)


def card(page, name):
    return graph(page).locator(".card").filter(has=page.get_by_text(name, exact=True))


def expect_cards(page, names):
    drawn = graph(page).locator(".card .name")
    expect(drawn).to_have_count(len(names))
    for name in names:
        expect(drawn.get_by_text(name, exact=True)).to_have_count(1)
