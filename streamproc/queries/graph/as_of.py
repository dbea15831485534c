"""The graph at a past event time, as a view that works out only the nodes that it is asked for."""

from collections.abc import Iterable, Iterator
from heapq import merge
from itertools import groupby, islice

from cachetools import LRUCache

from streamproc.model.datasets import Dataset
from streamproc.model.edges import Edge
from streamproc.model.times import wall_clock_ms
from streamproc.queries.graph.replay import Replay
from streamproc.queries.graph.view import GraphView, prefix_key
from streamproc.stages.graph import usage
from streamproc.stages.graph.claim_reader import ClaimReader
from streamproc.stages.graph.edges import merged_edges
from streamproc.stages.graph.resolver import Resolver
from streamproc.stages.graph.sighted_names import BY_NAME, BY_NODE, slots_naming
from streamproc.stages.graph.sightings import SIGHTED_SLOTS, past_of, target_refs
from streamproc.stages.graph.stage import shares_in
from streamproc.stages.graph.tables import NODES
from streamproc.state.keys import dataset_key, text_key
from streamproc.state.store import KeyValueStore
from streamproc.state.tables import State

_NODES_CACHED = 512


class PastView(GraphView):
    """The graph that the events up to and including a millisecond make, under today's names."""

    _namespace_tables = (BY_NODE, BY_NODE)

    def __init__(self, graph_lane: KeyValueStore, at_ms: int) -> None:
        super().__init__(graph_lane)
        self._at_ms = at_ms
        past = past_of(self.state(), max(at_ms, wall_clock_ms()))
        if past.lost_until_ms is not None and at_ms <= past.lost_until_ms:
            self.lost_until_ms = past.lost_until_ms
        self._replay = Replay(graph_lane, past, at_ms * 1000 + 999)
        self._states: LRUCache[Dataset, State] = LRUCache(_NODES_CACHED)
        self._edges: LRUCache[Dataset, dict[Dataset, Edge]] = LRUCache(_NODES_CACHED)

    def state_of(self, node: Dataset) -> State:
        if node not in self._states:
            self._states[node] = self._replay.state_of(node)
        return self._states[node]

    def edges_from(self, start: bytes) -> Iterator[tuple[bytes, Edge | None]]:
        for target in self.targets_from(start):
            key = dataset_key(target)
            rows = [(key + dataset_key(edge.source), edge) for edge in self.edges_into(target)]
            yield from (row for row in rows if row[0] >= start)
            if not rows and key >= start:
                yield key, None

    def targets_from(self, start: bytes) -> Iterator[Dataset]:
        """Each node that may ever have had an edge into it, from that of an edge's key on."""
        parts = start.split(b"\0")
        first = b"\0".join(parts[:2]) + b"\0" if len(parts) > 2 else start
        nodes = (node for _, (node, _) in self.state()[BY_NODE].scan(start=first))
        return (node for node, _ in groupby(nodes))

    def edges_into(self, target: Dataset) -> Iterator[Edge]:
        return iter(self._edges_by_source(target).values())

    def edges_out_of(self, source: Dataset, *, needs_links: bool = True) -> Iterator[Edge]:
        targets = sorted(set(self.targets_of(source)), key=dataset_key)
        return filter(None, (self.edge(source, target) for target in targets))

    def targets_of(self, source: Dataset) -> Iterator[Dataset]:
        """The nodes that the source has fed at any time. One may come more than once."""
        state = self.state()
        resolver = Resolver(state)
        for key in slots_naming(state, source, "s"):
            slot = self.state()[SIGHTED_SLOTS].get(key)
            assert slot is not None, "a slot's names are deleted with it"
            refs = [slot.target_ref] if slot.target_ref else target_refs(self.state(), key)
            yield from map(resolver.node, refs)

    def edge(self, source: Dataset, target: Dataset) -> Edge | None:
        return self._edges_by_source(target).get(source)

    def dropped_among(self, nodes: Iterable[Dataset]) -> set[Dataset]:
        return set(filter(self.is_dropped, nodes))

    def degrees(self, dataset: Dataset, limit: int) -> tuple[int, int]:
        targets = list(islice(self.edges_out_of(dataset), limit))
        return min(len(self._edges_by_source(dataset)), limit), len(targets)

    def _edges_by_source(self, target: Dataset) -> dict[Dataset, Edge]:
        if target not in self._edges:
            edges = merged_edges(target, shares_in(ClaimReader(self.state_of(target)), target))
            self._edges[target] = {edge.source: edge for edge in edges}
        return self._edges[target]

    def datasets(self, start: bytes = b"") -> Iterator[Dataset]:
        """Those of any time, which serves for suggestions."""
        return self._ever_named(b"", start)

    def datasets_named(self, name: str) -> Iterator[Dataset]:
        """If none had an edge then, those of other times, so that the answer is an empty trace."""
        named = list(self._ever_named(text_key(name.casefold())))
        return iter(list(filter(self.has, named)) or named)

    def datasets_starting(self, prefix: str) -> Iterator[Dataset]:
        return filter(self.has, self._ever_named(prefix_key(prefix.casefold())))

    def has(self, dataset: Dataset) -> bool:
        fed = (self.edge(dataset, target) for target in self.targets_of(dataset))
        return bool(self._edges_by_source(dataset)) or any(fed)

    def _ever_named(self, prefix: bytes, start: bytes = b"") -> Iterator[Dataset]:
        rows = merge(*(self.state()[each].scan(prefix, start=start) for each in (BY_NAME, NODES)))
        return (node for node, _ in groupby(node for _, node in rows))

    def reads(self, dataset: Dataset) -> list[usage.ReadRecord]:
        reads = usage.reads_of(self.state(), dataset, self._at_ms * 1000 + 999)
        return [each for each in reads if each.last_ms <= self._at_ms]
