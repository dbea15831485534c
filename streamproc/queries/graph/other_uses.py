"""The uses of a dataset that no live edge or read accounts for. `check` and `unused` share them."""

from collections import defaultdict
from collections.abc import Container, Iterator
from functools import partial
from itertools import pairwise

from streamproc.model.dataset_facts import DAYS_KEPT, Used
from streamproc.model.datasets import Dataset, Job, columns_overlap
from streamproc.model.times import DAY_MS, day_of, format_time
from streamproc.naming.jobs import is_interactive
from streamproc.queries.graph.edge_jobs import EdgeJob
from streamproc.queries.graph.view import GraphView
from streamproc.stages.graph.input_uses import last_day_beside, last_day_of, uses_of
from streamproc.stages.graph.observed_span import MONTH_DAYS, has_runs_without_uses, span_of_uses
from streamproc.stages.graph.retirements import retirement_of
from streamproc.stages.graph.usage import ReadRecord

_JobName = tuple[str, str]
"""A namespace and a name. Not every event of a run tells its engine."""


def other_uses(
    graph: GraphView,
    dataset: Dataset,
    column: str | None,
    since_ms: int | None,
    dead_ends: Container[Dataset] = (),
) -> Iterator[Used]:
    """Give each use that still counts, and may be of the column. `graph` must have every edge.

    An edge to one of `dead_ends` accounts for nothing if its job has run on since the drop.
    """
    by_job = _uses_by_job(graph, dataset)
    if not by_job:
        return
    shares: dict[_JobName, list[EdgeJob]] = defaultdict(list)
    # An edge accounts for a use even if it leads out of the scope.
    for edge in graph.unscoped.edges_out_of(dataset):
        for share in graph.unscoped.edge_jobs(edge):
            if not (edge.target in dead_ends and _has_outlived(graph, share.job, edge.target)):
                shares[_name(share.job)].append(share)
    reads = {_name(read.reader): read for read in graph.reads(dataset)}

    for job, uses in by_job.items():
        if job not in reads and _is_retired(graph, uses[0].job):
            continue
        counting = [use for use in uses if _counts(graph, use, uses, since_ms)]
        for use in counting:
            if column and not _may_use(use, column, counting):
                continue
            has_edge = any(_edge_accounts_for(share, use, column) for share in shares[job])
            if not (has_edge or _read_accounts_for(reads.get(job), use, column)):
                yield use


def current_reads(graph: GraphView, dataset: Dataset, since_ms: int | None) -> list[ReadRecord]:
    """The reads of a dataset, less those that `without_replaced` leaves out."""
    return without_replaced(graph, dataset, graph.reads(dataset), since_ms)


def without_replaced(
    graph: GraphView, dataset: Dataset, reads: list[ReadRecord], since_ms: int | None
) -> list[ReadRecord]:
    """Leave out what a job read in runs whose uses no longer count.

    A read that no use stands for, such as a person's query, stays. With a time, that alone decides.
    """
    if since_ms is not None or not reads:
        return reads
    by_job = _uses_by_job(graph, dataset)
    # A job's runs in another environment, which has a table of this name too, replace nothing.
    for twin in graph.unscoped.known().datasets_named(dataset.name):
        for job in _uses_by_job(graph.unscoped, twin) if twin != dataset else ():
            by_job.pop(job, None)
    left = (
        read if read.ongoing else read.without(partial(_is_over, graph, by_job[_name(read.reader)]))
        for read in reads
    )
    return list(filter(None, left))


def _is_over(graph: GraphView, of_job: list[Used], column: str | None, read_ms: int) -> bool:
    uses = [use for use in of_job if column is None or _may_use(use, column, of_job)]
    is_covered = any(use.days[-1] >= day_of(read_ms) for use in uses)
    return is_covered and not any(_counts(graph, use, of_job, None) for use in uses)


def _uses_by_job(graph: GraphView, dataset: Dataset) -> dict[_JobName, list[Used]]:
    by_job: dict[_JobName, list[Used]] = defaultdict(list)
    for use in uses_of(graph.state(), dataset):
        if graph.counts_job(use.job):
            by_job[_name(use.job)].append(use)
    return by_job


def _is_retired(graph: GraphView, job: Job) -> bool:
    """Once it runs again, all its uses are back, so that a rare one is still protected."""
    retired = retirement_of(graph.state(), job)
    last_day = last_day_of(graph.state(), job) or 0
    return retired is not None and last_day <= day_of(retired.time_us // 1000)


def _has_outlived(graph: GraphView, job: Job, dropped: Dataset) -> bool:
    drop = graph.latest_claim(dropped)
    dropped_us = (drop.run_info.time_us or 0) if drop else 0
    return (last_day_of(graph.state(), job) or 0) > day_of(dropped_us // 1000)


def why_not_watched(graph: GraphView, since_ms: int | None) -> str | None:
    """Say why the absence of a use since then proves nothing, if it does not."""
    span = span_of_uses(graph.state())
    if span is None:
        return "no run has been seen by a release that keeps every use"
    first = format_time(span.first_ms)
    if since_ms is None:
        is_short = span.last_ms - span.first_ms < MONTH_DAYS * DAY_MS
        if is_short and has_runs_without_uses(graph.state()):
            return (
                f"an earlier release kept only each job's newest run, and all are kept only since "
                f"{first}; give a --since after that"
            )
    elif span.last_ms < since_ms:
        last = format_time(span.last_ms)
        return f"no run has been seen since {last}, except on stray days, so all look idle"
    elif span.first_ms > since_ms:
        return f"runs have been watched only since {first}, which is less than --since covers"
    return None


def _name(job: Job) -> _JobName:
    return job.namespace, job.name


def _counts(graph: GraphView, use: Used, of_job: list[Used], since_ms: int | None) -> bool:
    last_day = use.days[-1]
    if since_ms is not None:
        if last_day >= day_of(since_ms):
            return True
        # A streaming run may read long after its last event, unless a later one has ended.
        ended = any(each.kind == "completed" and each.days[-1] > last_day for each in of_job)
        if use.kind != "streaming" or ended:
            return False
    if use.kind == "query" or is_interactive(use.job.name):
        return True  # a person's other queries do not replace this one
    longest_pause = max((later - earlier for earlier, later in pairwise(use.days)), default=0)
    days_without = last_day_beside(graph.state(), use) - last_day
    return days_without <= max(MONTH_DAYS, 2 * longest_pause)


def _may_use(use: Used, column: str, of_job: list[Used]) -> bool:
    if use.columns is not None:
        return any(columns_overlap(column, named) for named in use.columns)
    if use.statement:
        return True
    # Often only one event of a run has the column lineage, and it says more than the others.
    listed = [each for each in of_job if each.columns is not None]
    if use.kind == "started":
        return not any(each.kind == "completed" or _is_on_day_of(each, use) for each in listed)
    if use.kind == "failed":
        return not any(_is_on_day_of(each, use) for each in listed)
    return not any(use.run_id and each.run_id == use.run_id for each in listed)


def _is_on_day_of(one: Used, other: Used) -> bool:
    day = other.days[-1]
    return day in one.days or (len(one.days) == DAYS_KEPT and day < one.days[0])


def _edge_accounts_for(share: EdgeJob, use: Used, column: str | None) -> bool:
    """Whether the edge says as much as the use, so that its exact time decides."""
    if share.last_run_ms is not None and day_of(share.last_run_ms) < use.days[-1]:
        return False
    if column is None or share.may_use_any_column or share.selected_only:
        return use.feeds_itself or share.target not in share.sources
    named = [*(link.source for link in share.links), *share.unexplained]
    is_same_run = use.columns is None and bool(use.run_id) and use.run_id == share.run_info.run_id
    return is_same_run or any(columns_overlap(column, each) for each in named)


def _read_accounts_for(read: ReadRecord | None, use: Used, column: str | None) -> bool:
    if read is None:
        return False
    if column is None:
        times = [read.last_ms]
    else:
        times = [ms for named, ms in read.columns.items() if columns_overlap(column, named)]
        if use.columns is None and read.unlisted_ms is not None:
            times.append(read.unlisted_ms)
    return any(day_of(time_ms) >= use.days[-1] for time_ms in times)
