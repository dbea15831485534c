"""Our parser and stages in Faust as it is usually written: an event at a time, on its tables."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

from faust_app import RAW, ROCKSDB, app, name, run, source, target
from msgspec import msgpack
from sortedcontainers import SortedSet

from streamproc.config.settings import Config
from streamproc.formats.parser import Parser
from streamproc.model.messages import Admitted, GraphMessage, JobsMessage
from streamproc.model.records import Origin
from streamproc.model.times import wall_clock_ms
from streamproc.stages.graph.stage import GraphStage
from streamproc.stages.jobs.stage import JobsStage
from streamproc.state.keys import text_key
from streamproc.state.tables import State

config = Config()
to_jobs = app.topic(f"{name}-jobs", internal=True, **RAW)
to_graph = app.topic(f"{name}-graph", internal=True, partitions=1, **RAW)
edges = app.topic(target, **RAW)


class TableStore:
    """One partition of a table. Faust cannot scan a range, so the keys are in memory too."""

    def __init__(self, table: Any) -> None:
        self._table = table
        self._keys = SortedSet()

    def get(self, key: bytes) -> bytes | None:
        return self._table[key] if key in self._keys else None

    def scan(
        self, start: bytes, stop: bytes, reverse: bool = False
    ) -> Iterator[tuple[bytes, bytes]]:
        keys = self._keys.irange(start, stop, (True, False), reverse)
        return ((key, self._table[key]) for key in keys)

    def process(self, stage: JobsStage | GraphStage, message: Any) -> list[Any]:
        output = stage.process([message], state := State(self), wall_clock_ms())
        for key, value in state.changes().items():
            if value is not None:
                self._keys.add(key)
                self._table[key] = value
            elif key in self._keys:
                self._keys.remove(key)
                del self._table[key]
        return output.messages


def raw_table(stage: str, **options: int) -> Any:
    return app.Table(stage, key_type=bytes, value_type=bytes, options=ROCKSDB, **options)


jobs_stores = defaultdict(partial(TableStore, raw_table("jobs")))
graph_store = TableStore(raw_table("graph", partitions=1))


@app.agent(app.topic(source, **RAW))
async def ingest(stream: Any) -> None:
    parser = Parser(config.hive.namespace, config.limits)
    async for event in stream.events():
        origin = Origin(source, event.message.partition, event.message.offset)
        for report in parser.parse(event.value).reports:
            owner = text_key("job", report.job_namespace, report.job_name)
            await to_jobs.send(key=owner, value=msgpack.encode(Admitted(owner, report, origin, "")))


@app.agent(to_jobs)
async def jobs(stream: Any) -> None:
    stage, decode = JobsStage(config), msgpack.Decoder(JobsMessage).decode
    async for event in stream.events():
        for message in jobs_stores[event.message.partition].process(stage, decode(event.value)):
            await to_graph.send(value=msgpack.encode(message))


@app.agent(to_graph)
async def graph(stream: Any) -> None:
    stage, decode = GraphStage(config), msgpack.Decoder(GraphMessage).decode
    async for value in stream:
        for change in graph_store.process(stage, decode(value)):
            await edges.send(key=change.key(), value=change.value())


run()
