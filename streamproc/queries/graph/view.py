"""Read-only views of the committed graph, which read it a row at a time."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from heapq import merge
from itertools import groupby, islice
from typing import Any, ClassVar, Literal, Self, cast

from cachetools import LRUCache
from more_itertools import chunked
from msgspec.structs import replace

from streamproc.config.rules import Naming
from streamproc.model.datasets import WHOLE_TABLE, Dataset, Job, Ref, merge_links
from streamproc.model.edges import Edge
from streamproc.model.reports import TablePattern
from streamproc.naming.dbt_tests import TESTED_NODES
from streamproc.queries.graph.edge_jobs import EdgeJob, edge_jobs_into
from streamproc.queries.scope import ScopedStore, scope_of
from streamproc.stages.graph import usage
from streamproc.stages.graph.binding import has_qualified_claims
from streamproc.stages.graph.claim_reader import (
    NOTE_SLOTS,
    ClaimReader,
    IndexedClaim,
    is_dropped,
    patterns_of,
)
from streamproc.stages.graph.observed_span import ObservedSpan, observed_span_of
from streamproc.stages.graph.raw_names import KNOWN
from streamproc.stages.graph.rebuild import is_rebuilding
from streamproc.stages.graph.reresolve import is_re_resolving
from streamproc.stages.graph.resolver import SYMLINKS_AT, Resolver, stored_rules
from streamproc.stages.graph.schemas import Schemas
from streamproc.stages.graph.shares import with_all_jobs
from streamproc.stages.graph.tables import DOWNSTREAM, EDGES, NODES
from streamproc.state.keys import after_prefix, dataset_key, text_key, text_parts
from streamproc.state.store import KeyValueStore
from streamproc.state.tables import State, Table

Unsettled = Literal["re-resolving", "rebuilding"]
"""Why the edges may not match the claims just now."""

_TARGETS_CACHED = 256
_ROWS_READ_AHEAD = 64  # a scan of a snapshot must seek again after any other read
_MAX_SEARCHED = 10_000
_MAX_REMEMBERED = 50_000


class GraphView:
    """The graph lane's tables, as queries read them. Its datasets are the ends of the edges."""

    lost_until_ms: int | None = None
    """Set in a view of the past that may lack edges, because history up to then is not kept."""

    _namespace_tables: ClassVar[tuple[Table[Any], Table[Any]]] = (EDGES, DOWNSTREAM)
    """Their keys begin with each target, and with each source."""

    def __new__(cls, graph_lane: KeyValueStore, *arguments: Any, **named: Any) -> Self:
        """On a store with a scope, every kind of view keeps to it, so that no query can forget."""
        if not isinstance(graph_lane, ScopedStore):
            return super().__new__(cls)
        view: ScopedView = object.__new__(_scoped_type(cast(type, cls)))
        view.use_unscoped(cls(graph_lane.whole, *arguments, **named))
        return cast(Self, view)

    def __init__(self, graph_lane: KeyValueStore) -> None:
        self.store = graph_lane
        self.scope = scope_of(graph_lane)
        self._edge_jobs: LRUCache[Dataset, dict[Dataset, list[EdgeJob]]] = LRUCache(_TARGETS_CACHED)

    @property
    def unscoped(self) -> "GraphView":
        return self

    def state(self) -> State:
        """Return the lane's tables for one read. A `State` that is kept caches each row it gave."""
        return State(self.store)

    def state_of(self, node: Dataset) -> State:
        """The same, for reading the claims on one node."""
        return self.state()

    def known(self) -> "GraphView":
        """The view in which to look for a name that no edge has."""
        return KnownView(self.store)

    # Edges

    def edges(self) -> Iterator[Edge]:
        """Every edge, sorted by target and then source."""
        return (edge for _, edge in self.edges_from(b"") if edge)

    def edges_from(self, start: bytes) -> Iterator[tuple[bytes, Edge | None]]:
        """The same from a key on, each after its key. None is work that found no edge."""
        rows = self.state()[EDGES].scan(start=start)
        return ((key, with_all_jobs(self.state(), edge)) for key, edge in rows)

    def edges_into(self, target: Dataset) -> Iterator[Edge]:
        state = self.state()
        return (with_all_jobs(state, edge) for _, edge in state[EDGES].scan(dataset_key(target)))

    def edges_out_of(self, source: Dataset, *, needs_links: bool = True) -> Iterator[Edge]:
        """It is quicker without `needs_links`, but an edge may then lack its links and version."""
        source_key = dataset_key(source)
        rows = self.state()[DOWNSTREAM].scan(source_key)
        for chunk in chunked(rows, _ROWS_READ_AHEAD):
            state = self.state()
            edges = state[EDGES]
            for key, end in chunk:
                if end.only_job and not needs_links:
                    yield Edge(source, end.target, 0, (), (end.only_job,))
                elif stored := edges.get(key[len(source_key) :] + source_key):
                    yield with_all_jobs(state, stored)

    def edge(self, source: Dataset, target: Dataset) -> Edge | None:
        state = self.state()
        stored = state[EDGES].get(dataset_key(target) + dataset_key(source))
        return with_all_jobs(state, stored) if stored else None

    def degrees(self, dataset: Dataset, limit: int) -> tuple[int, int]:
        """Count a dataset's edges in and out, each up to `limit`, without decoding them."""

        def count(table_prefix: bytes) -> int:
            start = table_prefix + dataset_key(dataset)
            return sum(1 for _ in islice(self.store.scan(start, after_prefix(start)), limit))

        return count(EDGES.prefix), count(DOWNSTREAM.prefix)

    def edge_jobs(self, edge: Edge) -> list[EdgeJob]:
        """Each job's share of an edge. There may be none while the edges lag behind the claims."""
        if edge.target not in self._edge_jobs:
            self._edge_jobs[edge.target] = edge_jobs_into(self.state_of(edge.target), edge.target)
        return self._edge_jobs[edge.target].get(edge.source, [])

    def links_tell_all(self, edge: Edge) -> bool:
        """Whether the edge's columns say what is used, so that `edge_jobs` need not be read."""
        is_shared = bool(edge.columns) and len(edge.jobs) > 1
        return not (is_shared or has_qualified_claims(self.state_of(edge.target), edge.target))

    # Datasets and their columns

    def datasets(self, start: bytes = b"") -> Iterator[Dataset]:
        """Every dataset from `start` on, in the order of `node_key`."""
        return (dataset for _, dataset in self.state()[NODES].scan(start=start))

    def datasets_named(self, name: str) -> Iterator[Dataset]:
        """The datasets with this name, in any namespace and any case."""
        rows = self.state()[NODES].scan(text_key(name.casefold()))
        return (dataset for _, dataset in rows)

    def datasets_starting(self, prefix: str) -> Iterator[Dataset]:
        """The datasets whose name starts so, in any namespace and any case."""
        rows = self.state()[NODES].scan(prefix_key(prefix.casefold()))
        return (dataset for _, dataset in rows)

    def has(self, dataset: Dataset) -> bool:
        return dataset in self.datasets_named(dataset.name)

    def shows(self, dataset: Dataset) -> bool:
        """Whether it is in the scope, or on a path that leaves the scope and comes back."""
        return True

    def columns(self, dataset: Dataset) -> set[str]:
        """The dataset's columns that some link names."""
        named = {link.target for edge in self.edges_into(dataset) for link in edge.columns}
        named |= {link.source for edge in self.edges_out_of(dataset) for link in edge.columns}
        return named - {WHOLE_TABLE}

    def schema(self, dataset: Dataset) -> Sequence[str] | None:
        """The columns with which SQL is bound now, if they are known."""
        return Schemas(self.state()).at(None)(Ref(dataset))

    def namespaces(self, prefix: str = "") -> Iterator[str]:
        """The namespaces that start so, sorted. Each costs two seeks, however large it is."""
        listed = (self._namespaces_in(table.prefix, prefix) for table in self._namespace_tables)
        return (namespace for namespace, _ in groupby(merge(*listed)))

    def _namespaces_in(self, table_prefix: bytes, prefix: str) -> Iterator[str]:
        start = table_prefix + prefix_key(prefix)
        stop = after_prefix(start)
        while row := next(self.store.scan(start, stop), None):
            namespace = text_parts(row[0].removeprefix(table_prefix))[0]
            yield namespace
            start = after_prefix(table_prefix + text_key(namespace))

    def stems(self, namespace: str) -> Iterator[str]:
        """How the names of a namespace's targets begin, through the first dot or slash.

        Each stem costs one seek, however many names share it.
        """
        prefix = self._namespace_tables[0].prefix + text_key(namespace)
        start, stop = prefix, after_prefix(prefix)
        while row := next(self.store.scan(start, stop), None):
            name = text_parts(row[0].removeprefix(prefix))[0]
            stem, *rest = re.split("(?<=[./])", name, maxsplit=1)
            yield stem
            start = after_prefix(prefix + (prefix_key(stem) if rest else text_key(stem)))

    def is_dropped(self, node: Dataset) -> bool:
        return is_dropped(self.state_of(node), node)

    def dropped_among(self, nodes: Iterable[Dataset]) -> set[Dataset]:
        """Those that are dropped. One seek passes all up to the next node that has a note."""
        state, dropped, noted = self.state(), set(), b""
        for key, node in sorted((dataset_key(node), node) for node in nodes):
            if noted < key and not (noted := next(state.keys(NOTE_SLOTS, start=key), b"")):
                break
            if noted.startswith(key) and self.is_dropped(node):
                dropped.add(node)
        return dropped

    def patterns_of(self, node: Dataset) -> list[tuple[Job, TablePattern, tuple[Dataset, ...]]]:
        """If the node is a table pattern such as `ods.*`, the jobs that write it, by which rule."""
        return patterns_of(self.state_of(node), node)

    # Names

    def rules(self) -> Naming:
        """The naming rules that the graph was last resolved with."""
        return stored_rules(self.state())

    def counts_job(self, job: Job) -> bool:
        """Whether a job or a reader is in the scope, and `naming.ignore_jobs` does not list it."""
        return not self._rules.ignores_job(job.namespace, job.name) and self.scope.has_job(job)

    @cached_property
    def _rules(self) -> Naming:
        return self.rules()

    def node_of(self, name: Dataset) -> Dataset:
        """Resolve a canonical name to its node, by the symlinks and the naming rules."""
        return Resolver(self.state()).node(Ref(name))

    def located(self, path: Dataset) -> Dataset:
        """Apply mounts and aliases to a storage path."""
        return Resolver(self.state()).corrections.located(path)

    def tables_at(self, path: Dataset) -> tuple[Dataset, ...]:
        """The tables that engines have said are stored at a path."""
        return Resolver(self.state()).tables_at(self.located(path))

    def linked_paths(self, folder: Dataset) -> Iterator[Dataset]:
        """The paths under a folder that have a symlink."""
        prefix = text_key(folder.namespace) + prefix_key(folder.name.rstrip("/"))
        return (Dataset(*text_parts(key)) for key, _ in self.state()[SYMLINKS_AT].scan(prefix))

    def all_linked_paths(self) -> Iterator[Dataset]:
        return (Dataset(*text_parts(key)) for key, _ in self.state()[SYMLINKS_AT].scan())

    def ambiguous_paths(self) -> Iterator[tuple[Dataset, tuple[Dataset, ...]]]:
        """The paths at which several tables are stored, each with those tables."""
        return Resolver(self.state()).ambiguous_paths()

    # Reads and writes

    def reads(self, dataset: Dataset) -> list[usage.ReadRecord]:
        """Each reader's reads of a dataset that made no edge, as by a SELECT. The latest first."""
        reads = usage.reads_of(self.state(), dataset)
        return [each for each in reads if self.counts_job(each.reader)]

    def latest_claim(self, dataset: Dataset) -> IndexedClaim | None:
        """The dataset's latest write or drop, by event time."""
        return ClaimReader(self.state_of(dataset)).latest_claim(dataset)

    def is_view(self, dataset: Dataset) -> bool:
        """Whether the dataset is a SQL view."""
        jobs = (job for edge in self.edges_into(dataset) for job in edge.jobs)
        made_by_spark = any("create_view_command" in job.name for job in jobs)
        return made_by_spark or usage.is_view(self.state(), dataset)

    def observed_span(self) -> ObservedSpan | None:
        """The span of event time for which reads are known."""
        return observed_span_of(self.state())

    # Whether the edges are up to date

    def is_re_resolving(self) -> bool:
        return is_re_resolving(self.state())

    def unsettled(self) -> Unsettled | None:
        if is_rebuilding(self.state()):
            return "rebuilding"
        return "re-resolving" if self.is_re_resolving() else None


class KnownView(GraphView):
    """A view of every dataset and column that a run has named, even one that is on no edge."""

    def known(self) -> GraphView:
        return self

    def datasets(self, start: bytes = b"") -> Iterator[Dataset]:
        return self._datasets(b"", start)

    def datasets_named(self, name: str) -> Iterator[Dataset]:
        return self._datasets(text_key(name.casefold()), b"")

    def datasets_by_prefix(self, prefix: str, start: bytes) -> Iterator[Dataset]:
        """Unlike `datasets_starting`, which finds a pattern's tables, it has those on no edge."""
        return self._datasets(prefix_key(prefix.casefold()), start)

    def _datasets(self, prefix: bytes, start: bytes) -> Iterator[Dataset]:
        state = self.state()
        named = ((key, node) for key, (node, _) in state[KNOWN].scan(prefix, start=start))
        rows = merge(state[NODES].scan(prefix, start=start), named)
        nodes = (node for _, node in rows if node.namespace != TESTED_NODES)
        return (node for node, _ in groupby(nodes))

    def columns(self, dataset: Dataset) -> set[str]:
        return super().columns(dataset) | usage.columns_named(self.state(), dataset)


class ScopedView(GraphView):
    """Mixed into any view whose store has a scope.

    Only the scope's datasets are listed and found by name. An edge needs both its ends in the
    scope, and one of the scope's jobs, unless it is on a path that leaves the scope and comes back.
    """

    _unscoped: GraphView
    _reaching: LRUCache[tuple[Dataset, bool], bool]

    def use_unscoped(self, view: GraphView) -> None:
        self._unscoped = view
        self._reaching = LRUCache(_MAX_REMEMBERED)

    @property
    def unscoped(self) -> GraphView:
        return self._unscoped

    def datasets(self, start: bytes = b"") -> Iterator[Dataset]:
        return filter(self.scope.has_dataset, super().datasets(start))

    def datasets_named(self, name: str) -> Iterator[Dataset]:
        return filter(self.scope.has_dataset, super().datasets_named(name))

    def datasets_starting(self, prefix: str) -> Iterator[Dataset]:
        return filter(self.scope.has_dataset, super().datasets_starting(prefix))

    def has(self, dataset: Dataset) -> bool:
        return self._unscoped.has(dataset) and self.scope.has_dataset(dataset)

    def columns(self, dataset: Dataset) -> set[str]:
        return self._unscoped.columns(dataset)

    def edges_from(self, start: bytes) -> Iterator[tuple[bytes, Edge | None]]:
        return ((key, self._kept(edge)) for key, edge in self._unscoped.edges_from(start))

    def edges_into(self, target: Dataset) -> Iterator[Edge]:
        return filter(None, map(self._kept, super().edges_into(target)))

    def edges_out_of(self, source: Dataset, *, needs_links: bool = True) -> Iterator[Edge]:
        return filter(None, map(self._kept, super().edges_out_of(source, needs_links=needs_links)))

    def edge(self, source: Dataset, target: Dataset) -> Edge | None:
        return self._kept(super().edge(source, target))

    def degrees(self, dataset: Dataset, limit: int) -> tuple[int, int]:
        def count(edges: Iterator[Edge]) -> int:
            return sum(1 for _ in zip(range(limit), edges, strict=False))

        return count(self.edges_into(dataset)), count(self.edges_out_of(dataset))

    def edge_jobs(self, edge: Edge) -> list[EdgeJob]:
        shares = super().edge_jobs(edge)
        if not (self._is_inside(edge.source) and self._is_inside(edge.target)):
            return shares
        return [share for share in shares if self.scope.has_job(share.job)]

    def reads(self, dataset: Dataset) -> list[usage.ReadRecord]:
        return super().reads(dataset) if self._is_inside(dataset) else []

    def shows(self, dataset: Dataset) -> bool:
        if self._is_inside(dataset):
            return True
        is_between = self._reaches(dataset, downstream=True) and self._reaches(
            dataset, downstream=False
        )
        return is_between or self.scope.has_dataset(dataset)

    def _is_inside(self, dataset: Dataset) -> bool:
        return self.scope.rules.has_dataset(dataset.namespace, dataset.name)

    def _kept(self, edge: Edge | None) -> Edge | None:
        # Not `and`, so that each end that is left out is noted.
        if edge is None or not (self.shows(edge.source) & self.shows(edge.target)):
            return None
        if not (self._is_inside(edge.source) and self._is_inside(edge.target)):
            return edge
        jobs = tuple(filter(self.scope.has_job, edge.jobs))
        if len(jobs) == len(edge.jobs):
            return edge
        if not jobs:
            return None
        links = merge_links(link for share in self.edge_jobs(edge) for link in share.links)
        return replace(edge, columns=links, jobs=jobs)

    def _reaches(self, start: Dataset, *, downstream: bool) -> bool:
        """Whether a path leads from a dataset outside the scope into it. True if too far to see."""
        if (known := self._reaching.get((start, downstream))) is not None:
            return known
        graph, waiting, seen = self._unscoped, [start], {start}
        while waiting:
            node = waiting.pop()
            for edge in graph.edges_out_of(node) if downstream else graph.edges_into(node):
                end = edge.target if downstream else edge.source
                known = self._reaching.get((end, downstream))
                if known or self._is_inside(end) or len(seen) > _MAX_SEARCHED:
                    self._reaching[start, downstream] = True
                    return True
                if known is None and end not in seen:
                    seen.add(end)
                    waiting.append(end)
        self._reaching.update({(node, downstream): False for node in seen})
        return False


@cache
def _scoped_type(view_type: type) -> type[ScopedView]:
    return type(f"Scoped{view_type.__name__}", (ScopedView, view_type), {})


def prefix_key(text: str) -> bytes:
    """Return a text's key without its terminator, which is a prefix of longer texts' keys."""
    return text_key(text)[:-1]
