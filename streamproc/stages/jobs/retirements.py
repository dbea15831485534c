"""Passes retirements on to the graph, and tells it when a retired job has run again.

The graph ends claims and reads by their own times. It knows uses only by the day, so it cannot
tell by itself that a run came later on the day of the retirement.
"""

from collections.abc import Iterator, Sequence
from itertools import chain, islice

from streamproc.model.messages import Admitted, JobsMessage, Retired
from streamproc.stages.jobs.run_history import RunHistory, history_of
from streamproc.stages.jobs.runs import RUNS
from streamproc.state.tables import State, Table

_LATEST = Table("job-retired", Retired, on_rebuild="keep", partition_by="claimant")
"""By claimant: its latest retirement, as the graph was last told of it."""


def split_retirements(batch: Sequence[JobsMessage]) -> tuple[Sequence[JobsMessage], list[Admitted]]:
    """The other messages, and the retirements, which are no runs."""
    retiring = [each for each in batch if isinstance(each, Admitted) and each.report.retires]
    if retiring:
        batch = [each for each in batch if not (isinstance(each, Admitted) and each.report.retires)]
    return batch, retiring


def retirement_messages(
    state: State, retiring: list[Admitted], batch: Sequence[JobsMessage], history: RunHistory
) -> Iterator[Retired]:
    """Call it once the batch's runs are stored."""
    rows = state[_LATEST]
    for each in retiring:
        time_us = each.report.time_us or 0
        has_run = _last_run_us(state, each.claimant) > time_us
        retired = Retired(each.claimant, time_us, each.report.retires, has_run)
        rows.put(each.claimant, max(retired, rows.get(each.claimant) or retired))
        yield retired
    if not (retiring or any(islice(rows.scan(), 1))):
        return
    events = (
        (each.claimant, each.report.time_us or 0)
        for each in batch
        if isinstance(each, Admitted) and each.report.phase != "whole"
    )
    ended = ((each.claimant, each.after.time_us) for each in history.changed if each.after)
    for claimant, time_us in chain(events, ended):
        latest = rows.get(claimant)
        if latest and not latest.has_run_since and time_us > latest.time_us:
            latest = Retired(claimant, latest.time_us, latest.reason, has_run_since=True)
            rows.put(claimant, latest)
            yield latest


def _last_run_us(state: State, claimant: bytes) -> int:
    times = [run.time_us for _, run in islice(history_of(state, claimant, 0), 1)]
    for _, run in state[RUNS].scan(claimant):
        times += (each.time_us or 0 for each in (run.latest, run.failure) if each)
    return max(times, default=0)
