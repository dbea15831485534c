"""Ranks the datasets, columns and jobs that match what someone typed."""

from collections import Counter
from collections.abc import Iterator, Sequence
from heapq import nsmallest
from typing import Annotated, Literal, NamedTuple, get_args

from msgspec import Meta, Struct, field
from msgspec.structs import astuple

from streamproc.config.settings import Config
from streamproc.model.datasets import Dataset
from streamproc.queries.endpoint import (
    NO_GRAPH,
    ApiError,
    Deployment,
    Name,
    Parameters,
    ask_graph,
    endpoint,
)
from streamproc.queries.graph.base import GraphQuery
from streamproc.queries.graph.search import datasets_called, full_name
from streamproc.queries.graph.view import GraphView, KnownView, Unsettled
from streamproc.queries.jobs.listing import JobsQuery, read_jobs
from streamproc.queries.ranking import CONTAINS, EXACT, HAS_WORDS, LAST_PART_STARTS, Typed
from streamproc.queries.responses import PartialResponse
from streamproc.stages.graph.columns import current_columns, possible_columns
from streamproc.stages.graph.corrections import Corrections

Kind = Literal["dataset", "column", "job"]
_KINDS: tuple[Kind, ...] = get_args(Kind)

_MAX_JOBS = 1_001
"""More than the greatest `limit`, so that a list that is cut is seen to be."""
_SPARE = 200
"""How many more than were asked for are looked at closely, as some are dropped or gone."""


class MatchJson(Struct):
    """A dataset, a column of one, or a job. `path` is set if only its storage path matched."""

    kind: Kind
    namespace: str
    name: str
    column: str | None = None
    path: str | None = None
    exact: bool = False
    dropped: bool = False


class SearchResponse(PartialResponse):
    """The best matches first. `cut` has the kinds with more, whose `totals` are then estimates."""

    matches: list[MatchJson]
    totals: dict[Kind, int]
    cut: list[Kind]
    unsettled: Unsettled | None

    def csv_rows(self) -> Iterator[Sequence[object]]:
        yield MatchJson.__struct_fields__
        yield from map(astuple, self.matches)


class _Candidate(NamedTuple):
    """They sort with the best first."""

    rank: int
    dropped: bool
    kind: int
    rank_in_kind: int
    length: int
    name: str
    namespace: str
    column: str = ""
    path: str = ""


def _candidate(rank: int, kind: Kind, dataset: Dataset, column: str = "") -> _Candidate:
    length = len(dataset.name) + len(column)
    # A column that only starts with the text comes after every table that has it.
    overall = CONTAINS if column and rank == LAST_PART_STARTS else rank
    return _Candidate(
        overall, False, _KINDS.index(kind), rank, length, dataset.name, dataset.namespace, column
    )


class Ranked(Struct):
    best: list[_Candidate]
    totals: dict[Kind, int]
    unsettled: Unsettled | None


class SearchQuery(GraphQuery[Ranked], frozen=True):
    """Reads every dataset once, and holds only the best matches."""

    view_type = KnownView

    text: str
    kinds: tuple[Kind, ...]
    limit: int

    def read(self, graph: GraphView, config: Config) -> Ranked:
        totals: Counter[Kind] = Counter()
        rules = Corrections(graph.rules())

        def counted() -> Iterator[_Candidate]:
            for each in self._candidates(graph):
                if not rules.ignores(Dataset(each.namespace, each.name)):
                    totals[_KINDS[each.kind]] += 1
                    yield each

        best: dict[tuple[Dataset, str], _Candidate] = {}
        columns: dict[Dataset, set[str]] = {}
        for each in nsmallest(self.limit + _SPARE, counted()):
            dataset = Dataset(each.namespace, each.name)
            if each.column and dataset not in columns:
                names = current_columns(graph.state(), dataset)[0]
                columns[dataset] = {name.casefold() for name in names}
            key = dataset, each.column.casefold()
            if key in best or (each.column and key[1] not in columns[dataset]):
                totals[_KINDS[each.kind]] -= 1
            else:
                best[key] = each._replace(dropped=graph.is_dropped(dataset))
        return Ranked(sorted(best.values())[: self.limit], dict(totals), graph.unsettled())

    def _candidates(self, graph: GraphView) -> Iterator[_Candidate]:
        typed = Typed(self.text)
        has_datasets, has_columns = "dataset" in self.kinds, "column" in self.kinds
        exact = datasets_called(graph, self.text) if has_datasets else set()
        for dataset in graph.datasets() if has_datasets or has_columns else ():
            rank = EXACT if dataset in exact else typed.rank(dataset.name, full_name(dataset))
            if has_datasets and rank is not None:
                yield _candidate(rank, "dataset", dataset)
            for column in possible_columns(graph.state(), dataset) if has_columns else ():
                if (rank := typed.rank_of_column(dataset, column)) is not None:
                    yield _candidate(rank, "column", dataset, column)
        for path in graph.all_linked_paths() if has_datasets else ():
            if (rank := typed.rank(path.name, full_name(path))) is None:
                continue
            for table in graph.tables_at(path):
                is_listed = table in exact or typed.rank(table.name, full_name(table)) is not None
                if not is_listed and graph.has(table):
                    yield _candidate(rank, "dataset", table)._replace(path=full_name(path))


async def _matching_jobs(
    deployment: Deployment, text: str, unavailable: dict[str, str]
) -> set[_Candidate]:
    """The lanes give the first by name. So while there are too many, ask for better ones."""
    typed, found = Typed(text), set()
    for worst_rank in range(HAS_WORDS, EXACT - 1, -1):
        query = JobsQuery(_MAX_JOBS, text, worst_rank=worst_rank)
        known, missing = await read_jobs(deployment, query)
        unavailable |= missing
        for job in (each.job for each in known):
            if (rank := typed.rank(job.name, job.name)) is not None:
                found.add(_candidate(rank, "job", Dataset(job.namespace, job.name)))
        if len(known) < _MAX_JOBS:
            break
    return found


class SearchParameters(Parameters, kw_only=True):
    q: Annotated[Name, Meta(description="Part of a name, such as orders or orders.amount.")]
    kind: Annotated[list[Kind], Meta(description="Only these. By default, all.")] = field(
        default_factory=list
    )
    limit: Annotated[int, Meta(ge=1, le=1_000, description="The most matches to give.")] = 20


@endpoint("search", "Find datasets, columns and jobs by part of a name", NO_GRAPH)
async def get_search(deployment: Deployment, parameters: SearchParameters) -> SearchResponse:
    """Start here when a name is not known exactly. Case and accents are ignored."""
    text, limit = parameters.q.strip(), parameters.limit
    if not text:
        raise ApiError(400, "q: it has only spaces")
    kinds = tuple(kind for kind in _KINDS if kind in (parameters.kind or _KINDS))
    found = await ask_graph(deployment, SearchQuery(text, kinds, limit))
    totals = {kind: found.totals.get(kind, 0) for kind in kinds}
    unavailable: dict[str, str] = {}
    if "job" in kinds:
        jobs = await _matching_jobs(deployment, text, unavailable)
        totals["job"] = len(jobs)
        found.best += jobs
    matches = [
        MatchJson(
            kind=_KINDS[each.kind],
            namespace=each.namespace,
            name=each.name,
            column=each.column or None,
            path=each.path or None,
            exact=each.rank == EXACT,
            dropped=each.dropped,
        )
        for each in sorted(found.best)[:limit]
    ]
    shown = Counter(each.kind for each in matches)
    cut = [kind for kind in kinds if totals[kind] > shown[kind]]
    complete = not (cut or unavailable)
    return SearchResponse(
        matches, totals, cut, found.unsettled, complete=complete, unavailable=unavailable
    )
