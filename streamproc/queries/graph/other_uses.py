"""The uses of a dataset that no live edge or read accounts for. `check` and `unused` share them."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from streamproc.model.dataset_facts import DAYS_KEPT, Used
from streamproc.model.datasets import Dataset, Job, columns_overlap
from streamproc.model.times import DAY_MS, day_of, format_time
from streamproc.queries.graph.edge_jobs import EdgeJob
from streamproc.queries.graph.view import GraphView
from streamproc.stages.graph.input_uses import last_day_of, uses_of
from streamproc.stages.graph.observed_span import MONTH_DAYS, has_runs_without_uses, span_of_uses
from streamproc.stages.graph.usage import ReadRecord

_JobName = tuple[str, str]
"""A namespace and a name. Not every event of a run tells its engine."""


def other_uses(
    graph: GraphView, dataset: Dataset, column: str | None, since_ms: int | None
) -> Iterator[Used]:
    """Give each use that still counts, and may be of the column. `graph` must have every edge."""
    by_job: dict[_JobName, list[Used]] = defaultdict(list)
    for use in uses_of(graph.state(), dataset):
        if graph.counts_job(use.job):
            by_job[_name(use.job)].append(use)
    if not by_job:
        return
    shares: dict[_JobName, list[EdgeJob]] = defaultdict(list)
    # An edge accounts for a use even if it leads out of the scope.
    for edge in graph.unscoped.edges_out_of(dataset):
        for share in graph.unscoped.edge_jobs(edge):
            shares[_name(share.job)].append(share)
    reads = {_name(read.reader): read for read in graph.reads(dataset)}

    for job, uses in by_job.items():
        counting = [use for use in uses if _counts(graph, use, uses, since_ms)]
        for use in counting:
            if column and not _may_use(use, column, counting):
                continue
            has_edge = any(_edge_accounts_for(share, use, column) for share in shares[job])
            if not (has_edge or _read_accounts_for(reads.get(job), use, column)):
                yield use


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
        return f"no run of any job has been seen since {last}, so all look idle"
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
    if use.kind == "query":
        return True  # a person's other queries do not replace this one
    longest_pause = max((later - earlier for earlier, later in pairwise(use.days)), default=0)
    days_without = (last_day_of(graph.state(), use.job) or last_day) - last_day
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
