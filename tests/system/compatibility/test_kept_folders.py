"""Every release opens the folders and exports of earlier ones, and goes on from them.

Each test sets the clock, so the day on which it runs does not matter.
"""

import json
import tarfile
from collections import Counter
from pathlib import Path

import pytest

from streamproc.config.loading import load_config
from streamproc.embedded import Runtime, open_database
from streamproc.state.store import FORMAT_VERSION
from tests.support.commands import streamproc
from tests.support.paths import FIXTURES
from tests.system.compatibility.kept import CONFIG, HERE, Kept, ask, clock_at, keep_everything
from tests.system.compatibility.rows import NEEDED, read_every_row

STATE = Path("state")
HOUR_MS = 3_600_000
DECADES_MS = 30 * 365 * 24 * HOUR_MS


class Old:
    """A kept state, in the working folder."""

    def __init__(self, kept):
        self.kept = kept
        self.now_ms = kept.made_ms + HOUR_MS

    def take(self, follow_up=None):
        """Gives the edge changes. With no follow-up, it does only what is due."""
        results = []
        with open_database(STATE) as database:
            config = load_config(Path(CONFIG))
            runtime = Runtime(database, config, results.append, lambda: self.now_ms)
            runtime.run(self.kept.follow_up(follow_up) if follow_up else [])
            runtime.end_input(of_files=False)
        self.totals = runtime.totals
        changes = [json.loads(change.value()) for result in results for change in result.changes]
        return [(c["op"], c["version"], c["source"]["name"], c["target"]["name"]) for c in changes]

    def ask(self, *question):
        return ask([*question], self.now_ms)["answer"]

    def deliver(self):
        """What a run sends to the sink."""
        with clock_at(self.now_ms):
            done = streamproc("run", *HERE)
        assert (done.exit_code, done.stdout) == (0, ""), done.output
        sent = Path("datahub.json")
        text = sent.read_text() if sent.exists() else ""
        sent.unlink(missing_ok=True)
        return text

    def deliver_upgrade(self):
        """Stored items that lack their datasets' keys are sent again, and none is removed."""
        sent = json.loads(self.deliver() or "[]")
        statuses = {each["aspect"]["value"] for each in sent if each["aspectName"] == "status"}
        assert statuses <= {'{"removed":false}'}
        return {each["entityUrn"] for each in sent if each["aspectName"] == "datasetKey"}


@pytest.fixture(params=["folder", "export"])
def old(request, kept):
    if request.param == "folder":
        with tarfile.open(kept.folder / "state.tar.gz") as archive:
            archive.extractall(filter="data")
    else:
        with clock_at(kept.made_ms):
            done = streamproc("state", "import", str(kept.folder / "state.export"), "--yes", *HERE)
        assert done.exit_code == 0, done.output
    old = Old(kept)
    assert old.take() == []  # where a migration would run
    return old


@pytest.fixture(params=["an hour later", "decades later, with limits that keep everything"])
def waiting(request, old):
    if request.param != "an hour later":
        keep_everything()
        old.now_ms += DECADES_MS
        assert old.take() == []
    return old


@pytest.fixture
def aged(old):
    """Past every default limit."""
    old.now_ms += DECADES_MS
    assert old.take() == []
    return old


def known_part(new, old):
    """An answer without the fields that were added since."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: known_part(new[key], old[key]) for key in old if key in new}
    if isinstance(old, list) and isinstance(new, list) and len(new) == len(old):
        return [*map(known_part, new, old)]
    return new


def test_the_present_format_has_a_set():
    assert (FIXTURES / f"format-{FORMAT_VERSION}" / "about.json").exists(), (
        "make it with: python -m tests.system.compatibility.make"
    )


def test_every_row_is_read(old):
    assert read_every_row(STATE) >= {*NEEDED, "dead-letter", "goal-mark"}


def test_the_answers_are_those_that_were_kept(old, kept):
    for then in kept.answers():
        if then["question"][0] == "unused" and "reasons" not in then["answer"][0]:
            # Before format 3, no use was kept but those of each job's newest run.
            then["exit_code"] = 3
            then["answer"][0]["watched_throughout"] = False
        if then["question"][0] == "diff" and then["answer"][0]["clock"] == "processing":
            # Only the times of arrival were kept, which say nothing of the events' own.
            then["exit_code"] = 3
            then["answer"][0] |= {"clock": "event", "complete": False, "changes": []}
            del then["answer"][0]["lost_until"]
        assert known_part(ask(then["question"], kept.made_ms), then) == then


@pytest.mark.parametrize("kept", [Kept(FIXTURES / "format-2")], ids=["format-2"], indirect=True)
def test_health_is_unknown_in_state_from_before_runs_were_kept(old):
    for target in {tuple(edge["target"].values()) for edge in old.ask("edges")}:
        asked = ask(["health", target[1], "--namespace", target[0], "--json"], old.now_ms)
        (answer,) = asked["answer"]
        assert (asked["exit_code"], answer["status"], answer["causes"]) == (3, "unknown", [])
    assert old.ask("health", "--json")[0]["incidents"] == []


def test_replays_are_dropped(waiting):
    assert waiting.take("replays") == []
    assert (waiting.totals.outcomes, waiting.totals.forwarded) == (Counter(replay=3), 0)


@pytest.mark.parametrize(
    ("follow_up", "change"),
    [
        ("last-slice", ("add", 1, "raw.sliced", "mart.sliced")),
        ("manifest", ("add", 1, "raw.chunked", "mart.chunked")),
        ("run-end", ("add", 1, "raw.waiting", "mart.waiting")),  # only its start had the input
        ("edge-returns", ("add", 3, "sales.orders", "mart.vips")),
        ("key-deleted", ("remove", 2, "raw.live", "mart.live")),
    ],
)
def test_it_goes_on(waiting, follow_up, change):
    assert waiting.take(follow_up) == [change]


def test_the_sink_gets_only_what_is_new(waiting, kept):
    keys = waiting.deliver_upgrade()
    if kept.name == "format2":
        assert any("mart.revenue" in urn for urn in keys)
    assert waiting.deliver() == ""
    waiting.take("run-end")
    sent = waiting.deliver()
    assert "mart.waiting" in sent and "mart.revenue" not in sent


def test_age_takes_what_has_a_limit(aged):
    assert set(aged.totals.dead_letters) == {"unfinished chunks"}
    (listed,) = aged.ask("dead-letters", "list", "--json")
    assert listed["causes"] == aged.totals.dead_letters  # the old ones have gone
    limited = {"run", "facts", "unfinished", "chunk", "change", "reading", "partition-write"}
    assert not limited & read_every_row(STATE)
    for follow_up in ("last-slice", "manifest", "run-end"):
        assert aged.take(follow_up) == []


def test_age_leaves_edges_versions_and_watermarks(aged, kept):
    (then,) = [each["answer"] for each in kept.answers() if each["question"] == ["edges"]]
    assert known_part(aged.ask("edges"), then) == then
    aged.deliver_upgrade()
    assert aged.deliver() == ""
    assert aged.take("replays") == []
    assert aged.totals.outcomes == Counter(replay=3)
    assert aged.take("edge-returns") == [("add", 3, "sales.orders", "mart.vips")]


def test_expiry_that_is_turned_on_reaches_the_old_claims(aged):
    before = {edge["target"]["name"] for edge in aged.ask("edges")}
    Path(CONFIG).write_text(f'expire_after = "365d"\n{Path(CONFIG).read_text()}')
    changes = aged.take()
    assert {op for op, *_ in changes} == {"remove"}
    route = f"{aged.kept.name}-forwarded"  # is claimed once, and never expires
    assert {target for *_, target in changes} == before - {route}
