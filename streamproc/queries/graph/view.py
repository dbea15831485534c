"""The committed graph, read a row at a time."""

import re
from collections.abc import Iterator
from heapq import merge
from itertools import groupby, islice

from cachetools import LRUCache
from msgspec.structs import replace

from streamproc.config.rules import Naming
from streamproc.model.claims import Ref
from streamproc.model.datasets import WHOLE_TABLE, Dataset, Job, merge_links
from streamproc.model.edges import Edge
from streamproc.model.reports import TablePattern
from streamproc.queries.graph.edge_jobs import EdgeJob, parts_into
from streamproc.stages.graph import usage
from streamproc.stages.graph.claim_index import ClaimIndex, IndexedClaim, is_dropped, patterns_of
from streamproc.stages.graph.observed_span import ObservedSpan, observed_span_of
from streamproc.stages.graph.reresolve import is_re_resolving
from streamproc.stages.graph.resolver import SYMLINKS_AT, Resolver, stored_rules
from streamproc.stages.graph.tables import DOWNSTREAM, EDGES, NODES
from streamproc.state.keys import after_prefix, dataset_key, text_key, text_parts
from streamproc.state.store import Store
from streamproc.state.tables import State

_TARGETS_CACHED = 64


class GraphView:
    """Every read takes a new `State`, because one that is kept remembers each row it gave."""

    def __init__(self, graph_lane: Store) -> None:
        self._store = graph_lane
        self._parts: LRUCache[Dataset, dict[Dataset, list[EdgeJob]]] = LRUCache(_TARGETS_CACHED)

    def edges(self) -> Iterator[Edge]:
        """Sorted by target, then source."""
        return (edge for _, edge in State(self._store)[EDGES].scan())

    def edges_into(self, target: Dataset) -> Iterator[Edge]:
        return (edge for _, edge in State(self._store)[EDGES].scan(dataset_key(target)))

    def edges_out_of(self, source: Dataset) -> Iterator[Edge]:
        for _, target in State(self._store)[DOWNSTREAM].scan(dataset_key(source)):
            if edge := self.edge(source, target):
                yield edge

    def degrees(self, dataset: Dataset, most: int) -> tuple[int, int]:
        """Its edges in and out, each counted up to `most` without being decoded."""
        starts = (table.prefix + dataset_key(dataset) for table in (EDGES, DOWNSTREAM))
        scans = (self._store.scan(start, after_prefix(start)) for start in starts)
        into, out = (sum(1 for _ in islice(rows, most)) for rows in scans)
        return into, out

    def edge(self, source: Dataset, target: Dataset) -> Edge | None:
        return State(self._store)[EDGES].get(dataset_key(target) + dataset_key(source))

    def parts(self, edge: Edge) -> list[EdgeJob]:
        """What each job says of it. There may be none while the edges lag behind the claims."""
        if edge.target not in self._parts:
            self._parts[edge.target] = parts_into(State(self._store), edge.target)
        return self._parts[edge.target].get(edge.source, [])

    def columns(self, dataset: Dataset) -> set[str]:
        """Those that a link names."""
        named = {link.target for edge in self.edges_into(dataset) for link in edge.columns}
        named |= {link.source for edge in self.edges_out_of(dataset) for link in edge.columns}
        return named - {WHOLE_TABLE}

    def datasets(self) -> Iterator[Dataset]:
        return (dataset for _, dataset in State(self._store)[NODES].scan())

    def tables_at(self, path: Dataset) -> tuple[Dataset, ...]:
        """The tables that engines have said a storage path holds."""
        return Resolver(State(self._store)).tables_at(self.located(path))

    def located(self, path: Dataset) -> Dataset:
        """After mounts and aliases."""
        return Resolver(State(self._store)).corrections.located(path)

    def datasets_named(self, name: str) -> Iterator[Dataset]:
        """In any namespace and any case."""
        rows = State(self._store)[NODES].scan(text_key(name.casefold()))
        return (dataset for _, dataset in rows)

    def datasets_starting(self, prefix: str) -> Iterator[Dataset]:
        """By the start of their name, in any namespace and any case."""
        rows = State(self._store)[NODES].scan(_start_of(prefix.casefold()))
        return (dataset for _, dataset in rows)

    def has(self, dataset: Dataset) -> bool:
        return dataset in self.datasets_named(dataset.name)

    def namespaces(self, prefix: str = "") -> Iterator[str]:
        """Sorted. Each costs two seeks, however many datasets it has."""
        ends = (self._namespaces(table.prefix, prefix) for table in (EDGES, DOWNSTREAM))
        return (namespace for namespace, _ in groupby(merge(*ends)))

    def _namespaces(self, table: bytes, prefix: str) -> Iterator[str]:
        start = table + _start_of(prefix)
        stop = after_prefix(start)
        while row := next(self._store.scan(start, stop), None):
            yield (namespace := text_parts(row[0].removeprefix(table))[0])
            start = after_prefix(table + text_key(namespace))

    def node_of(self, spelled: Dataset) -> Dataset:
        return Resolver(State(self._store)).node(Ref(spelled))

    def linked_paths(self, folder: Dataset) -> Iterator[Dataset]:
        """The paths under a folder that have a symlink."""
        prefix = text_key(folder.namespace) + _start_of(folder.name.rstrip("/"))
        return (
            Dataset(*text_parts(key)) for key, _ in State(self._store)[SYMLINKS_AT].scan(prefix)
        )

    def ambiguous_paths(self) -> Iterator[tuple[Dataset, tuple[Dataset, ...]]]:
        return Resolver(State(self._store)).ambiguous_paths()

    def is_dropped(self, node: Dataset) -> bool:
        return is_dropped(State(self._store), node)

    def stems(self, namespace: str) -> Iterator[str]:
        """How its targets' names begin, up to the first dot or slash. Each costs one seek."""
        rows = EDGES.prefix + text_key(namespace)
        start, stop = rows, after_prefix(rows)
        while row := next(self._store.scan(start, stop), None):
            stem, *rest = re.split(
                "(?<=[./])", text_parts(row[0].removeprefix(rows))[0], maxsplit=1
            )
            yield stem
            start = after_prefix(rows + (_start_of(stem) if rest else text_key(stem)))

    def patterns_of(self, node: Dataset) -> list[tuple[Job, TablePattern, tuple[Dataset, ...]]]:
        return patterns_of(State(self._store), node)

    def rules(self) -> Naming:
        """Those that the graph was last resolved with."""
        return stored_rules(State(self._store))

    def is_re_resolving(self) -> bool:
        return is_re_resolving(State(self._store))


def _start_of(text: str) -> bytes:
    """A key without its terminator, so that it is a prefix of longer texts' keys."""
    return text_key(text)[:-1]


class KnownView(GraphView):
    """Every dataset and column that a run has named, also one that is only read or written."""

    def datasets(self, start: bytes = b"") -> Iterator[Dataset]:
        """In the order of `node_key`."""
        return self._datasets(b"", start)

    def datasets_named(self, name: str) -> Iterator[Dataset]:
        return self._datasets(text_key(name.casefold()), b"")

    def _datasets(self, prefix: bytes, start: bytes) -> Iterator[Dataset]:
        state = State(self._store)
        named = ((key, node) for key, (node, _) in state[usage.KNOWN].scan(prefix, start=start))
        rows = merge(state[NODES].scan(prefix, start=start), named)
        return (node for node, _ in groupby(node for _, node in rows))

    def columns(self, dataset: Dataset) -> set[str]:
        return super().columns(dataset) | usage.columns_named(State(self._store), dataset)

    def readings(self, dataset: Dataset) -> list[usage.ReadRecord]:
        return usage.readings_of(State(self._store), dataset)

    def is_view(self, dataset: Dataset) -> bool:
        jobs = (job for edge in self.edges_into(dataset) for job in edge.jobs)
        by_spark = any("create_view_command" in job.name for job in jobs)
        return by_spark or usage.is_view(State(self._store), dataset)

    def last_word(self, dataset: Dataset) -> IndexedClaim | None:
        state = State(self._store)
        return ClaimIndex(state, Resolver(state)).last_word(dataset)

    def watch(self) -> ObservedSpan | None:
        return observed_span_of(State(self._store))


class RecentView(KnownView):
    """Downstream, only the jobs that have run since a time, or that may still be running."""

    def __init__(self, graph_lane: Store, since_ms: int | None) -> None:
        super().__init__(graph_lane)
        self._since_ms = since_ms
        self.left_out: set[Job] = set()

    def edges_out_of(self, source: Dataset) -> Iterator[Edge]:
        for edge in super().edges_out_of(source):
            every = super().parts(edge) if self._since_ms is not None else []
            if all(map(self._is_recent, every)):
                yield edge
                continue
            self.left_out.update(part.job for part in every if not self._is_recent(part))
            if parts := self.parts(edge):
                links = merge_links(link for part in parts for link in part.links)
                yield replace(edge, columns=links, jobs=tuple(sorted({p.job for p in parts})))

    def parts(self, edge: Edge) -> list[EdgeJob]:
        return list(filter(self._is_recent, super().parts(edge)))

    def _is_recent(self, part: EdgeJob) -> bool:
        return part.ran_since(self._since_ms) or part.run_info.ongoing
