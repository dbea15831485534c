"""The tables that are written and that nothing reads: the query, its JSON and its endpoint."""

from collections.abc import Iterator, Sequence

from msgspec import Struct, field
from msgspec.structs import asdict, replace

from streamproc.config.settings import Config
from streamproc.model.datasets import Dataset
from streamproc.model.times import format_time
from streamproc.queries.endpoint import (
    NO_GRAPH,
    Deployment,
    Paged,
    TimeText,
    ask_graph,
    endpoint,
    time_parameter,
)
from streamproc.queries.graph.base import GraphQuery
from streamproc.queries.graph.dead_ends import DeadEnds
from streamproc.queries.graph.other_uses import current_reads, other_uses, why_not_watched
from streamproc.queries.graph.own_tests import TableTests, UnreadTests
from streamproc.queries.graph.split_tables import split_reason
from streamproc.queries.graph.view import GraphView, KnownView, Unsettled
from streamproc.queries.responses import (
    Complete,
    DatasetJson,
    NextCursor,
    ScopedResponse,
    Unavailable,
    paging,
)
from streamproc.stages.graph.corrections import Corrections
from streamproc.stages.graph.observed_span import ObservedSpan
from streamproc.stages.graph.tables import node_key
from streamproc.state.lost_rows import lost_rows

_MAX_SEARCHED_PER_PAGE = 5_000
_UNREAD_TESTS = "tables that a dbt test of unknown SQL may read are left out; load dbt's manifest"
_SPLIT = (
    "tables that may also be in use under another namespace are left out, since some sources "
    "name no server or database; set hive.namespace or naming.aliases, as `check` says of each"
)


class UnusedDataset(Struct):
    """A dataset that nothing has read lately, with the times of its last write and read."""

    dataset: Dataset
    written_ms: int | None
    read_ms: int | None


class UnusedPage(Struct):
    datasets: list[UnusedDataset]
    next: bytes | None
    """Where the following page starts, or None if this is the last."""
    observed: ObservedSpan | None
    unsettled: Unsettled | None
    reasons: list[str] = field(default_factory=list)
    """Why some of these may be in use all the same."""


class UnusedQuery(GraphQuery[UnusedPage], frozen=True):
    """Lists a page of the datasets that no job or query has read since a time, or ever."""

    view_type = KnownView

    since_ms: int | None = None
    start: bytes = b""
    limit: int = 1_000

    def read(self, graph: GraphView, config: Config) -> UnusedPage:
        page = UnusedPage([], None, graph.observed_span(), graph.unsettled())
        if loss := lost_rows(graph.state()):
            page.reasons.append(loss.reason)
            if loss.has_holes:
                return page
        if reason := why_not_watched(graph, self.since_ms):
            page.reasons.append(reason)
        rules = Corrections(graph.rules())
        unread_tests = UnreadTests(graph, self.since_ms)
        for searched, dataset in enumerate(graph.datasets(self.start)):
            if searched >= _MAX_SEARCHED_PER_PAGE or len(page.datasets) >= self.limit:
                page.next = node_key(dataset)
                break
            if rules.ignores(dataset):
                continue
            if unused := self._if_unused(graph, dataset):
                doubt = _SPLIT if split_reason(graph, dataset) else None
                if unread_tests.reason(dataset):
                    doubt = doubt or _UNREAD_TESTS
                if not doubt:
                    page.datasets.append(unused)
                elif doubt not in page.reasons:
                    page.reasons.append(doubt)
        return page

    def _if_unused(self, graph: GraphView, dataset: Dataset) -> UnusedDataset | None:
        write = graph.latest_claim(dataset)
        if write is None or write.dropped or graph.patterns_of(dataset) or graph.is_view(dataset):
            return None
        tests, dead_ends = TableTests(graph, dataset), DeadEnds(graph, self.since_ms)
        reads = current_reads(graph, dataset, self.since_ms)
        if any(read.is_since(self.since_ms) and not tests.is_own(read.reader) for read in reads):
            return None
        read_times = [r.last_ms for r in graph.reads(dataset) if not tests.is_own(r.reader)]
        for edge in graph.edges_out_of(dataset):
            if edge.target == dataset:
                continue  # a job that only merges a table into itself is no reason to keep it
            jobs = graph.edge_jobs(edge)
            is_active = not jobs or any(job.is_active_since(self.since_ms) for job in jobs)
            if is_active and edge.target not in dead_ends:
                return None
            read_times += [job.last_run_ms or 0 for job in jobs]
        uses = other_uses(graph, dataset, None, self.since_ms, dead_ends)
        if not all(use.feeds_itself or tests.is_own(use.job) for use in uses):
            return None
        if any(tests.of_other_tables(self.since_ms)):
            return None
        written_us = write.run_info.time_us
        return UnusedDataset(
            dataset,
            written_ms=None if written_us is None else written_us // 1000,
            read_ms=max(read_times, default=None),
        )


class UnusedDatasetJson(DatasetJson):
    """A dataset that is written and not read."""

    last_written: str | None
    last_read: str | None


class UnusedReport(ScopedResponse):
    """The unused datasets, and whether reads were watched fully enough to be sure."""

    since: str | None
    watching_since: str | None
    latest_run: str | None
    watched_throughout: bool
    datasets: list[UnusedDatasetJson]
    reasons: list[str]

    def csv_rows(self) -> Iterator[Sequence[object]]:
        yield "kind", "namespace", "name", "last_written", "last_read", "reason"
        for each in self.datasets:
            yield "unused", each.namespace, each.name, each.last_written, each.last_read, None
        yield from (("incomplete", None, None, None, None, reason) for reason in self.reasons)


def unused_report(page: UnusedPage, since_ms: int | None) -> UnusedReport:
    span = page.observed
    return UnusedReport(
        since=format_time(since_ms),
        watching_since=format_time(span.first_ms if span else None),
        latest_run=format_time(span.last_ms if span else None),
        reasons=page.reasons,
        watched_throughout=not page.reasons,
        datasets=[
            UnusedDatasetJson(
                namespace=each.dataset.namespace,
                name=each.dataset.name,
                last_written=format_time(each.written_ms),
                last_read=format_time(each.read_ms),
            )
            for each in page.datasets
        ],
    )


async def ask_unused(deployment: Deployment, query: UnusedQuery, *, whole: bool) -> UnusedPage:
    """A page, or with `whole` all from it on. A dataset that a dead letter names is left out."""
    backlog = await deployment.await_backlog()
    page = await ask_graph(deployment, query)
    while whole and page.next is not None:
        following = await ask_graph(deployment, replace(query, start=page.next))
        page.datasets += following.datasets
        page.next = following.next
    naming = await deployment.dead_letters_naming([each.dataset for each in page.datasets])
    pairs = zip(page.datasets, naming.counts, strict=True)
    page.datasets = [dataset for dataset, count in pairs if not count]
    page.reasons += [*backlog, *naming.unread]
    return page


class UnusedParameters(Paged, kw_only=True):
    since: TimeText = ""


class UnusedResponse(UnusedReport):
    """One page of the unused datasets."""

    unsettled: Unsettled | None
    next: NextCursor
    complete: Complete
    unavailable: Unavailable


@endpoint("unused", "The datasets that are written and not read", NO_GRAPH)
async def get_unused(deployment: Deployment, parameters: UnusedParameters) -> UnusedResponse:
    """Use it to find tables to drop. `reasons` says why the list may be wrong."""
    since_ms = time_parameter("since", parameters.since)
    query = UnusedQuery(since_ms, parameters.start(bytes, b""), parameters.limit)
    page = await ask_unused(deployment, query, whole=False)
    report = unused_report(page, since_ms)
    return UnusedResponse(**asdict(report), unsettled=page.unsettled, **paging(page.next))
