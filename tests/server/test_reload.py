"""SIGHUP and --bind, on a real `serve`."""

import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from threading import Event

import pytest

from streamproc.config.changes import changed_keys, with_bind, with_tables_of
from streamproc.config.loading import ConfigError, load_config
from streamproc.config.settings import Config
from tests.support.alerting import brief, rule, run_at
from tests.support.catalogs.marquez_server import Marquez
from tests.support.catalogs.rig import sink_toml
from tests.support.commands import streamproc
from tests.support.deployment import PATIENCE_SECONDS
from tests.support.paths import CHECKOUT
from tests.support.serving import ONE, event_into, serving
from tests.support.webhook import webhook


def wait_for(condition, server):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline and server.process.poll() is None, server.log
        time.sleep(0.02)


def reload(server, text):
    def reloads():
        return server.log.count("Reloaded ") + server.log.count("The reload failed")

    before = reloads()
    server.config.write_text(text)
    server.process.send_signal(signal.SIGHUP)
    wait_for(lambda: reloads() > before, server)


def get(server, path):
    status, _, body = server.request("GET", f"/api/v1/{path}")
    assert status == 200, body
    return json.loads(body)


def targets(server):
    return {edge["target"]["name"] for edge in get(server, "edges?limit=1000")["edges"]}


def test_rules_change_while_no_request_or_event_is_dropped(tmp_path):
    done, sent = Event(), []

    def send(server):
        for n in count():
            if done.wait(0.01) or n == 900:
                return
            assert server.request("POST", ONE, event_into(f"db.t{n}"))[0] == 200
            sent.append(n)
            get(server, "datasets")

    with serving(tmp_path) as server, ThreadPoolExecutor() as threads:
        sender = threads.submit(send, server)
        try:
            for name in ("one", "two", "three"):
                wait_for(lambda had=len(sent): len(sent) > had or sender.done(), server)  # noqa: B008
                reload(server, f"naming.rewrites = [{{ match = '^db', to = '{name}' }}]")
        finally:
            done.set()
        sender.result()
        wait_for(lambda: targets(server) == {f"three.t{n}" for n in sent}, server)

        reload(server, "naming.ignore = 3")
        assert "so the old rules stay" in server.log
        status = streamproc("status", "--url", server.url).stdout
        assert "failed, so the old rules stay" in status and "naming.ignore: expected" in status
        server.request("POST", ONE, event_into("db.last"))
        assert "three.last" in targets(server)

        reload(server, "name = 'other'\nweb.log_format = 'json'\nlimits.json_depth = 1")
        status = streamproc("status", "--url", server.url).stdout
        assert "need a restart: name, web.log_format, limits.json_depth" in status
        assert "old rules" not in status
        assert server.request("POST", ONE, event_into("db.deep"))[0] == 200


def test_each_kind_of_rule_is_reloaded(tmp_path):
    token = tmp_path / "token"
    rules = """
        jobs.rewrites = [{ match = "^load$", to = "renamed" }]
        datasets = [{ match = "db.b", owners = ["data-team"] }]
        health.rhythms = [{ dataset = "db.c", every = "7h" }]
        scopes.only_b = { datasets = ["db.b"] }
        alerts.group_wait = "0s"
    """
    with webhook() as hook, serving(tmp_path) as server:
        server.request("POST", ONE, event_into("db.b"))
        reload(server, rules + rule("new", hook.url))
        assert "restart" not in server.log and "failed" not in server.log
        assert "data-team" in json.dumps(get(server, "describe?dataset=db.b"))
        assert [each["name"] for each in get(server, "datasets?scope=only_b")["datasets"]] == [
            "db.b"
        ]

        for outcome in ("COMPLETE", "FAIL"):
            event = run_at(time.time(), "load", ["db.raw"], ["db.c"], outcome)
            server.request("POST", ONE, json.dumps(event).encode())
        health = json.dumps(get(server, "health?dataset=db.c"))
        assert "renamed" in health and "every 7h" in health
        wait_for(lambda: hook.bodies, server)
        assert brief(hook.bodies) == [("failed", "db.c")]

        def status_with(text):
            return server.request("GET", "/api/v1/edges", Authorization=f"Bearer {text}")[0]

        for old, new in (("none", "first"), ("first", "second")):
            token.write_text(new)
            reload(server, f"web.read_token = {{ file = '{token}' }}")
            assert (status_with(old), status_with(new)) == (401, 200)

        server.config.unlink()
        server.config.symlink_to("/dev/null")
        reload(server, "")
        assert "only a regular file" in server.log and status_with("none") == 401


@pytest.mark.parametrize("command", ["serve", "worker"])
def test_bind_beyond_loopback_needs_a_token(tmp_path, command):
    result = streamproc(command, "--state", str(tmp_path / "state"), "--bind", "0.0.0.0")
    assert result.exit_code == 2 and "is not loopback, so it needs" in result.stderr
    assert not (tmp_path / "state").exists()


def test_a_reload_cannot_remove_the_tokens_of_a_server_beyond_loopback(tmp_path):
    (path := tmp_path / "a.toml").write_text("web.read_token = 'secret'")
    running = with_bind(load_config(path), "0.0.0.0")
    with pytest.raises(ConfigError, match="is not loopback"):
        with_tables_of(running, Config(), ())


def test_a_file_that_is_read_twice_has_no_changes():
    path = CHECKOUT / "config" / "streamproc.toml"
    assert changed_keys(load_config(path), load_config(path)) == []


def test_a_running_sink_sends_the_new_owners(tmp_path):
    with Marquez() as catalog, serving(tmp_path, sink_toml(catalog)) as server:
        server.request("POST", ONE, event_into("db.b"))
        wait_for(catalog.edges, server)
        reload(server, "datasets = [{ match = 'db.b', owners = ['us'] }]\n" + sink_toml(catalog))
        wait_for(lambda: any('"us"' in each.text for each in catalog.requests), server)
        assert "restart" not in server.log


@pytest.mark.parametrize("command", ["serve", "worker"])
def test_a_hangup_while_the_configuration_is_first_read_kills_nothing(tmp_path, command):
    os.mkfifo(config := tmp_path / "config.toml")
    arguments = [command, "--config", config, "--state", tmp_path / "state"]
    with subprocess.Popen(
        [sys.executable, "-m", "streamproc", *arguments], stderr=subprocess.PIPE, text=True
    ) as process:
        with config.open("wb", buffering=0) as file:  # it opens once the process reads
            file.write(b"no_such_key = 1")
            process.send_signal(signal.SIGHUP)
        _, errors = process.communicate(timeout=PATIENCE_SECONDS)
    assert process.returncode == 2 and "no_such_key" in errors
