"""The real stages in memory with the alerts' scanner beside them, on a clock that tests move."""

import time
from types import SimpleNamespace

from msgspec import json

from streamproc.alerts.outbox import Outbox
from streamproc.alerts.tasks import Scanner
from streamproc.config.loading import load_config
from streamproc.model.lanes import GRAPH_LANE, jobs_lane
from streamproc.queries.base import ask_lanes
from streamproc.sinks.clock import Clock
from tests.support.driver import Pipeline
from tests.support.events import START_S, run_event


def rule(name="all", url=None, more=""):
    url = url or f"http://127.0.0.1:1/{name}"
    return f'[[alerts.rules]]\nname = "{name}"\nurl = "{url}"\n{more}\n'


def run_at(seconds, job, inputs, outputs, state="COMPLETE"):
    """The last event of a run, at a time in seconds since the epoch."""
    run = f"{job}-{seconds}"
    event = run_event(inputs, outputs, job=job, run=run, at=seconds - START_S, state=state)
    if state == "FAIL":
        event["run"]["facets"] = {"errorMessage": {"message": "disk full"}}
    return event


class Alerting(Clock):
    """It is the scanner's clock, its `Deployment` and its `LaneWriter`."""

    def __init__(self, folder, toml):
        self._file = folder / "streamproc.toml"
        self._file.write_text(toml)
        self.config = load_config(self._file)
        self.pipeline = Pipeline(self.config, jobs_lanes=2)
        self.pipeline.now_ms = (int(time.time()) // 3600 + 1) * 3_600_000
        self.backlog = []

    def now_ms(self):
        return self.pipeline.now_ms

    async def ask(self, query):
        lanes = {jobs_lane(n): lane for n, lane in enumerate(self.pipeline.jobs)}
        lanes[GRAPH_LANE] = self.pipeline.graph
        database = SimpleNamespace(lane=lambda name: lanes[name].store)
        return ask_lanes(query, lanes, database, self.config)

    async def await_backlog(self):
        return list(self.backlog)

    def view(self):
        return self.pipeline.graph.state

    async def commit(self, work, letters=()):
        state = self.view()
        result = work(state)
        self.pipeline.graph.store.commit(state.changes())
        return result

    async def start(self, toml=None):
        """Start, or start again, perhaps with another configuration."""
        if toml is not None:
            self._file.write_text(toml)
            self.config = load_config(self._file)
            self.pipeline.reconfigure(self.config)
        self._scanner = Scanner(self, self, self)
        await self._scanner.start()
        if self.config.alerts.rules:
            await self._scanner.step()

    def run(self, job, inputs, outputs, state="COMPLETE", ago=0):
        self.pipeline.send(run_at(self.now_ms() // 1000 - ago, job, inputs, outputs, state))

    def sleep_through(self, seconds):
        """Let time pass with no scan, as in an outage."""
        self.pipeline.now_ms += seconds * 1000

    async def wait(self, seconds=60):
        """Let time pass, with scans."""
        step = 20 if seconds <= 60 else 60
        for _ in range(seconds // step):
            self.sleep_through(step)
            await self._scanner.step()

    async def sent(self, name="all", after=60):
        """Wait, and then empty a rule's outbox."""
        await self.wait(after)

        def take(state):
            outbox, alerts = Outbox(state, name), []
            while queued := outbox.oldest():
                alerts.append(json.decode(queued.json))
                outbox.record_sent(queued)
            return alerts

        return await self.commit(take)


def brief(alerts):
    return [(each["kind"], each["dataset"]["name"]) for each in alerts]


def reach(alert):
    return sorted(each["name"] for each in alert["reach"])
