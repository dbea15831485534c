"""The outbox, the requests to a webhook, Slack's form and the test command."""

import html
import logging

import pytest
from click.testing import CliRunner
from msgspec import json

from streamproc.alerts.alert import Alert
from streamproc.alerts.delivery import MAX_REFUSALS, Delivery
from streamproc.alerts.outbox import MAX_QUEUED, Outbox
from streamproc.alerts.slack import slack_message
from streamproc.cli import main
from streamproc.config.loading import ConfigError
from streamproc.queries.status.alerts import alerts_status
from streamproc.stages.graph.alert_tables import QueuedAlert
from tests.support.alerting import Alerting, rule
from tests.support.webhook import SECRET, webhook


@pytest.fixture
def hook():
    with webhook() as hook:
        yield hook


@pytest.fixture
async def world(tmp_path, hook):
    world = Alerting(tmp_path, rule(url=hook.url, more='timeout = "300ms"'))
    await world.start()
    world.delivery = Delivery(world.config.alerts.rules[0], world, world)
    return world


def alert(id="1", summary="db.a has failed."):
    return Alert(id=id, kind="failed", deployment="d", time=None, summary=summary)


async def queue(world, *ids):
    def add(state):
        for each in ids:
            Outbox(state, "all").add(QueuedAlert(each, world.now_ms(), json.encode(alert(each))))

    await world.commit(add)


def status(world):
    (row,) = alerts_status(world.view()).rules
    return row.queued, row.sent, row.dropped, row.error


async def test_it_retries_with_the_same_id_and_never_shows_the_url(world, hook, caplog):
    caplog.set_level(logging.DEBUG)
    await queue(world, "1", "2")
    hook.status = 404
    assert [await world.delivery.step() for _ in range(3)] == [1, 2, 4]
    assert status(world) == (2, 0, 0, "the webhook answered 404")
    hook.status, hook.reply_headers = 429, {"Retry-After": "90"}
    assert await world.delivery.step() == 90
    hook.answering.clear()
    await world.delivery.step()
    assert status(world) == (2, 0, 0, "the webhook did not answer within 300ms")
    hook.status = 200
    hook.answering.set()
    while status(world)[0]:
        await world.delivery.step()
    assert status(world) == (0, 2, 0, None)
    ids = [body["id"] for body in hook.bodies]
    assert ids == sorted(ids) == [headers["Idempotency-Key"] for _, headers in hook.requests]
    assert all(hook.url.endswith(path) and "?" in path for path, _ in hook.requests)
    assert SECRET not in caplog.text + repr(world.config)
    assert not any(SECRET.encode() in row for row in world.pipeline.graph.store.rows.values())


async def test_the_outbox_is_bounded_by_count_age_and_refusals(world, hook):
    await queue(world, *map(str, range(MAX_QUEUED + 2)))
    assert status(world) == (MAX_QUEUED, 0, 2, None)
    hook.status = 400
    for _ in range(MAX_REFUSALS + 2):
        await world.delivery.step()
    assert [body["id"] for body in hook.bodies] == ["2"] * MAX_REFUSALS + ["3"]
    world.sleep_through(25 * 3600)
    while status(world)[0]:
        await world.delivery.step()
    assert status(world)[:3] == (0, 0, MAX_QUEUED + 2)


async def test_one_start_without_the_configuration_loses_nothing(world):
    await queue(world, "1")
    await world.start("")
    assert status(world)[0] == 1
    await world.start(rule("other"))
    assert world.pipeline.graph.store.tables()["alert-outbox"] == 0


@pytest.mark.parametrize("text", ["<!channel> <https://a.example|b> *c* &amp;", "a" + "<🔥" * 4000])
def test_slack_shows_text_as_text_within_its_limit(text):
    message = slack_message(alert(summary=text))
    shown = message["blocks"][0]["text"]
    assert (shown["type"], shown["emoji"], message["mrkdwn"]) == ("plain_text", False, False)
    for each in (shown["text"], message["text"]):
        assert not {"<", ">"} & set(each)
        assert len(each.encode("utf-16-le")) <= 6000
        assert text.startswith(html.unescape(each).removesuffix("…"))


@pytest.mark.parametrize("url", [f"ftp://a/{SECRET}", f"http://a:{SECRET}/", SECRET])
def test_a_bad_url_is_refused_unquoted(tmp_path, url):
    with pytest.raises(ConfigError, match=r"alerts.rules\[0\]: url must be") as raised:
        Alerting(tmp_path, rule(url=url))
    assert SECRET not in str(raised.value)


def test_the_test_command_tries_each_webhook(tmp_path, hook):
    with webhook() as refusing:
        refusing.status = 403
        config = tmp_path / "streamproc.toml"
        config.write_text(rule("no", refusing.url) + rule("yes", "${HOOK}", 'format = "slack"'))
        arguments = ["alerts", "test", "--config", str(config)]
        done = CliRunner().invoke(main, arguments, env={"HOOK": hook.url})
    assert (done.exit_code, done.output) == (1, "no: the webhook answered 403\nyes: sent\n")
    assert [body["text"] for body in hook.bodies] == ["This is a test of the alert rule yes."]
