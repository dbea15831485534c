"""Keeping the credentials in names that formats 1 and 2 stored out of a backup."""

from collections.abc import Iterator

from more_itertools import chunked

from streamproc.model.datasets import Dataset
from streamproc.model.lanes import GRAPH_LANE, is_ingest, is_jobs
from streamproc.naming.stored_names import is_scrubbed
from streamproc.operations.lanes.folder import Lanes
from streamproc.sinks.delivery.deletion_limit import DeletionLimit
from streamproc.sinks.delivery.state import SinkState, has_old_name
from streamproc.stages import scrub
from streamproc.stages.graph import sink_tables
from streamproc.stages.graph.scrub import has_old_names
from streamproc.stages.ingest.last_seen import old_producers
from streamproc.stages.jobs.rebuild import has_credentials
from streamproc.state.keys import text_parts
from streamproc.state.store import StateError
from streamproc.state.tables import State

_TARGETS_PER_COMMIT = 500


def require_scrubbed(lanes: Lanes) -> None:
    """A scrubbed copy will not do: the fleet that imported it would send no tombstones."""
    if (
        has_old_names(State(lanes.store(GRAPH_LANE)))
        or any(has_credentials(lanes.store(name)) for name in lanes.names if is_jobs(name))
        or any(old_producers(State(lanes.store(name))) for name in lanes.names if is_ingest(name))
    ):
        raise StateError(
            "an earlier release stored names with credentials here. Process the state once, with "
            "`streamproc run --state` or the workers, which removes them, and then export"
        )


def has_old_sink_rows(lanes: Lanes) -> bool:
    return any(_old_targets(State(lanes.store(GRAPH_LANE))))


async def forget_old_sink_rows(copy: Lanes) -> int:
    """Forget the items with old names that the sinks have still to replace, and count them."""
    count = 0
    for targets in chunked(_old_targets(State(copy.store(GRAPH_LANE))), _TARGETS_PER_COMMIT):
        state = State(copy.store(GRAPH_LANE))
        for name, target in targets:
            count += _forget(SinkState(state, name), target)
        await copy.commit(GRAPH_LANE, state.changes())
    return count


def _old_targets(state: State) -> Iterator[tuple[str, Dataset]]:
    """Each sink and target that has a row with an old name. A pair may come more than once."""
    if not scrub.is_old(state):
        return
    for key, (target, items) in state[sink_tables.SENT].scan():
        name = text_parts(key)[0]
        sent = items or SinkState(state, name).sent(target)
        if any(has_old_name(target, item) for item in sent.values()):
            yield name, target
    for table in (sink_tables.PENDING, sink_tables.HELD):
        for key, entry in state[table].scan():
            if not is_scrubbed(entry):
                yield text_parts(key)[0], entry.target
    for key in state.keys(sink_tables.REVISIT_AT):
        name, *parts = text_parts(key)
        if not is_scrubbed(Dataset(*parts)):
            yield name, Dataset(*parts)


def _forget(sink: SinkState, target: Dataset) -> int:
    old = [key for key, item in sink.sent(target).items() if has_old_name(target, item)]
    sink.update_sent(target, dict.fromkeys(old))
    if sink.lane[sink_tables.PENDING].get(sink.key(target)):
        sink.dequeue(target)
    DeletionLimit(sink).set_held(sink_tables.PendingTarget(target), 0, sink.progress.held_since_ms)
    sink.clear_refusal(target)
    sink.cancel_revisit(target)
    sink.start_full_sweep()  # which queues the target again, if its own name is clean
    sink.save()
    return len(old)
