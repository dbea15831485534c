"""Opening a state directory for queries, which must not show the credentials in old names."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from more_itertools import constrained_batches
from msgspec.structs import replace

from streamproc.config.settings import MIB, Config
from streamproc.model.lanes import EMBEDDED_JOBS_LANE, GRAPH_LANE
from streamproc.model.times import Duration, wall_clock_ms
from streamproc.operations.lanes.folder import Lanes, row_bytes
from streamproc.stages.graph.resolver import stored_rules
from streamproc.stages.graph.scrub import has_old_names
from streamproc.stages.graph.stage import GraphStage
from streamproc.stages.jobs.stage import JobsStage, stored_job_rules
from streamproc.state.folder import open_database
from streamproc.state.rocks import Database
from streamproc.state.tables import State

_COPY_BYTES = 4 * MIB
_FOR_EVER = dict.fromkeys(("run_memory", "history", "reads", "writes"), Duration("9999w"))


@contextmanager
def open_reader(folder: Path, config: Config) -> Iterator[Database]:
    """Open it read-only. If it has still to be scrubbed, give a scrubbed, temporary copy.

    A worker's folder may lack the lanes that this takes. There `ask_lanes` withholds old names.
    """
    with Database(folder, read_only=True) as database:
        if database.is_replica() or not has_old_names(State(database.lane(GRAPH_LANE))):
            yield database
            return
        with temporary_copy(Lanes(database)) as copy:
            _scrub(copy, config)
            yield copy


def lanes_to_ask(database: Database) -> list[str]:
    """An empty graph is an answer too, except in the folder of a worker, which may not hold it."""
    return sorted({*database.lane_names(), *([] if database.is_replica() else [GRAPH_LANE])})


@contextmanager
def temporary_copy(lanes: Lanes) -> Iterator[Database]:
    with open_database() as copy:
        for lane in lanes.names:
            rows = lanes.store(lane).scan(b"", b"\xff")  # a key starts with UTF-8 text
            for batch in constrained_batches(rows, _COPY_BYTES, get_len=row_bytes, strict=False):
                copy.write({lane: dict(batch)})
        yield copy


def _scrub(copy: Database, config: Config) -> None:
    """Run the stages with no input. A reader may lack --config, so its rules are not applied."""
    config = replace(
        config,
        naming=stored_rules(State(copy.lane(GRAPH_LANE))),
        jobs=stored_job_rules(State(copy.lane(EMBEDDED_JOBS_LANE))),
        limits=replace(config.limits, **_FOR_EVER),
    )
    jobs, graph = JobsStage(config), GraphStage(config)
    now_ms = wall_clock_ms()
    more = True
    while more:
        of_jobs, of_graph = State(copy.lane(EMBEDDED_JOBS_LANE)), State(copy.lane(GRAPH_LANE))
        sent = jobs.process((), of_jobs, now_ms)
        more = graph.process(sent.messages, of_graph, now_ms).more or sent.more
        copy.write({EMBEDDED_JOBS_LANE: of_jobs.changes(), GRAPH_LANE: of_graph.changes()})
