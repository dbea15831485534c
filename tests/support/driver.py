"""The real stages on a store in memory, with a clock that the test moves."""

import json
import random
from collections import Counter, defaultdict
from copy import copy

from msgspec import msgpack
from sortedcontainers import SortedDict

from streamproc.config.settings import Config
from streamproc.model.lanes import jobs_partition
from streamproc.model.messages import Barrier, GraphMessage, JobsMessage, Ranked, Reread
from streamproc.model.records import MAX_MESSAGE_BYTES, Record
from streamproc.runtime.venice_retry import with_answers
from streamproc.stages.graph.stage import GraphStage
from streamproc.stages.graph.tables import EDGES
from streamproc.stages.ingest.stage import IngestStage
from streamproc.stages.jobs.stage import JobsStage
from streamproc.state.tables import State
from tests.support.both_paths import as_fetched, could_be_one_fetch, require_same

NOW_MS = 1_790_000_000_000
HOUR_MS = 3_600_000
DAY_MS = 24 * HOUR_MS


class MemoryStore:
    """One lane's rows, open to inspection. It checks that each would fit in a Kafka message."""

    def __init__(self):
        self.rows = SortedDict()

    def get(self, key):
        return self.rows.get(key)

    def scan(self, start, stop, reverse=False):
        return ((k, self.rows[k]) for k in self.rows.irange(start, stop, (True, False), reverse))

    def commit(self, changes):
        for key, value in changes.items():
            assert len(key) + len(value or b"") < MAX_MESSAGE_BYTES
            if value is None:
                self.rows.pop(key, None)
            else:
                self.rows[key] = value

    def tables(self):
        """The number of rows in each table."""
        return Counter(key.partition(b"\0")[0].decode() for key in self.rows)


class Lane:
    """One stage with its store. `changed` is what its last batch wrote.

    A lane that forwards records runs each batch with the kernel too, and requires the same result.
    """

    compares_paths = True

    def __init__(self, stage):
        self.stage = stage
        self.store = MemoryStore()
        self.more = False
        self.changed = {}

    def process(self, batch, now_ms=NOW_MS):
        def work(state):
            twin = copy(self.stage)
            output = self.stage.process(batch, state, now_ms)
            forwards = isinstance(twin, IngestStage) and twin.source.records_topic
            if self.compares_paths and forwards and could_be_one_fetch(batch):
                other = State(self.store)
                kernel = twin.process(as_fetched(batch), other, now_ms), other
                require_same((output, state), kernel)
            return output

        return self.commit(work)

    def commit(self, work):
        def attempt():
            state = State(self.store)
            return state, work(state)

        state, output = with_answers(attempt, warn=print)
        self.changed = state.changes()
        self.store.commit(self.changed)
        self.more = output.more
        return output

    @property
    def state(self):
        return State(self.store)


class Pipeline:
    """All three stages. With `rng`, lanes take turns and batches at random, as in a fleet."""

    def __init__(self, config=None, jobs_lanes=1, rng=None):
        self.config = config or Config()
        self.rng = rng
        self.now_ms = NOW_MS
        self.ingest = {}
        self.jobs = [Lane(JobsStage(self.config)) for _ in range(jobs_lanes)]
        self.graph = Lane(GraphStage(self.config))
        self.queues = defaultdict(list)
        self.offsets = Counter()
        self.changes = []
        self.dead_letters = []
        self.forwarded = []
        self.admitted_records = []  # all that ingest lanes passed, before any was outranked
        self.alarms = []
        self.outcomes = Counter()
        self.notes = Counter()

    def send(self, *events, topic="lineage", partition=0):
        """Process events to the end, and return the edge changes that they caused."""
        for event in events:
            self.enqueue(event, topic, partition)
        return self.drain()

    def enqueue(self, event, topic="lineage", partition=0):
        if not isinstance(event, Record):
            value = json.dumps(event).encode()
            event = Record(topic, partition, self.offsets[topic, partition], None, None, value)
            self.offsets[topic, partition] += 1
        source = self.config.source_of(event.topic)
        key = (source.id, event.partition)
        if key not in self.ingest:
            self.ingest[key] = Lane(IngestStage(self.config, source))
        self.queues[self.ingest[key]].append(event)

    def reconfigure(self, config):
        """Start again with another configuration, and with whatever is still queued."""
        self.config = config
        for lane in self.ingest.values():
            lane.stage = IngestStage(config, config.source_of(lane.stage.source.topic))
        for lane in self.jobs:
            lane.stage = JobsStage(config)
        self.graph.stage = GraphStage(config)

    def step(self, count):
        """Leave work half done: give that many turns to lanes that have some."""
        for _ in range(count):
            self._step(self.rng.choice(self.lanes))

    def signal(self, source_id, partition, signal):
        """Tell a Venice lane what a worker would, once all that is queued has been processed."""
        seen = len(self.changes)
        self.drain()
        source = next(source for source in self.config.sources if source.id == source_id)
        lane = self.ingest.setdefault(
            (source_id, partition), Lane(IngestStage(self.config, source))
        )
        self._pass_on(
            lane, lane.commit(lambda state: lane.stage.signal(signal, state, self.now_ms))
        )
        self.drain()
        return self.changes[seen:]

    def advance(self, ms):
        """Move the clock, and return the edge changes that this causes."""
        self.now_ms += ms
        return self.drain()

    @property
    def lanes(self):
        return [*self.ingest.values(), *self.jobs, self.graph]

    def drain(self):
        """Run every lane until none has work left, and return the edge changes."""
        seen = len(self.changes)
        for lane in self.lanes:
            self._step(lane)
        while busy := [lane for lane in self.lanes if self.queues[lane] or lane.more]:
            self._step(self.rng.choice(busy) if self.rng else busy[0])
        return self.changes[seen:]

    def edges(self):
        return [edge.as_json() for _, edge in self.graph.state[EDGES].scan()]

    def pairs(self):
        """The names of each edge's source and target."""
        return {(edge["source"]["name"], edge["target"]["name"]) for edge in self.edges()}

    def _step(self, lane):
        queue = self.queues[lane]
        size = self.rng.choice([1, 1, 2, 5, 50]) if self.rng else len(queue)
        batch = queue[:size]
        del queue[:size]
        self._pass_on(lane, lane.process(batch, self.now_ms))

    def _pass_on(self, lane, output):
        self.dead_letters += output.dead_letters
        self.forwarded += output.forwarded
        if lane not in self.jobs:
            ranked = [each.record for each in output.messages if isinstance(each, Ranked)]
            self.admitted_records += output.forwarded + ranked
        self.alarms += output.alarms
        self.outcomes += output.outcomes
        self.notes += output.notes
        for message in output.rerouted:
            destination = self.jobs[jobs_partition(message.claimant, len(self.jobs))]
            self.queues[destination].append(_over_the_wire(message, JobsMessage))
        for message in output.messages:
            if lane is self.graph:
                self.changes.append(json.loads(message.value()))
            elif lane not in self.jobs and isinstance(message, Barrier | Reread):
                for destination in self.jobs:
                    self.queues[destination].append(_over_the_wire(message, JobsMessage))
            elif lane in self.jobs:
                self.queues[self.graph].append(_over_the_wire(message, GraphMessage))
            else:
                destination = self.jobs[jobs_partition(message.claimant, len(self.jobs))]
                self.queues[destination].append(_over_the_wire(message, JobsMessage))


def _over_the_wire(message, kind):
    return msgpack.decode(msgpack.encode(message), type=kind)


def shuffled_pipeline(seed, config=None):
    rng = random.Random(seed)
    return Pipeline(config, jobs_lanes=rng.choice([1, 2, 5]), rng=rng)


def fold(changes):
    """The graph that a reader of the changes ends with. Checks each edge's versions and ops."""
    last = {}
    for change in changes:
        ends = (change["target"], change["source"])
        key = tuple(end[part] for end in ends for part in ("namespace", "name"))
        before = last.get(key, {"op": "remove", "version": 0})
        assert change["version"] == before["version"] + 1, f"a gap in the versions of {key}"
        assert (change["op"] == "add") == (before["op"] == "remove"), f"a wrong op for {key}"
        assert _content(change) != _content(before), f"a change of nothing for {key}"
        last[key] = change
    return [
        {name: value for name, value in change.items() if name != "op"}
        for _, change in sorted(last.items())
        if change["op"] != "remove"
    ]


def _content(change):
    return change.get("columns", []), change.get("jobs", []), change.get("digest")
