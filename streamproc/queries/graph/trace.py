"""The answer to "where does this come from" and "what does this feed"."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, Literal

from msgspec import Struct, field

from streamproc.model.datasets import Dataset, Job, Link, merge_links
from streamproc.model.edges import dataset_as_json, job_as_json, link_as_json

Direction = Literal["upstream", "downstream"]


class Node(Struct, frozen=True):
    dataset: Dataset
    column: str | None = None
    """None is the table as such. WHOLE_TABLE is every column of it, as a filter reaches them."""
    jobs: tuple[Job, ...] = ()
    """At a pattern, the jobs that the path came by. It may go on only with those."""


class Hop(Struct, frozen=True):
    """One step away from where the trace began."""

    start: Node
    end: Node
    jobs: tuple[Job, ...]
    links: tuple[Link, ...] = ()
    inferred: bool = False
    """No engine reported it: a pattern's rule allows that its jobs write the table."""

    @property
    def indirect(self) -> bool:
        return bool(self.links) and all(link.kind == "indirect" for link in self.links)

    @property
    def masked(self) -> bool:
        return bool(self.links) and all(link.masking for link in self.links)

    @property
    def loses_column(self) -> bool:
        """The edge has no column links: column lineage ends here, and table lineage goes on."""
        return self.start.column is not None and self.end.column is None

    @property
    def in_the_clear(self) -> bool:
        """Some link carries the value, and its producer declared no masking."""
        return any(link.kind == "direct" and not link.masking for link in self.links)

    @property
    def notes(self) -> list[str]:
        notes = {
            "inferred": self.inferred,
            "column lineage ends": self.loses_column,
            "indirect": self.indirect,
            "masked": self.masked,
        }
        return [note for note, holds in notes.items() if holds]


class Trace(Struct):
    direction: Direction
    root: Node
    depths: dict[Node, int] = field(default_factory=dict)
    """Every node that was reached, nearest first, with its least distance from the root."""
    hops: list[Hop] = field(default_factory=list)
    """In the order found, so the first hop to a node lies on a shortest path."""
    dropped: set[Dataset] = field(default_factory=set)
    patterns: set[Dataset] = field(default_factory=set)
    truncated: bool = False
    """The answer reached the limit on its size, and is incomplete."""
    deeper: bool = False
    """The lineage goes on beyond the depth that was asked for."""

    def reached(self) -> dict[Node, int]:
        """The nodes beyond the root. A pattern counts once, by whichever jobs it was reached."""
        depths: dict[Node, int] = {}
        for node, depth in self.depths.items():
            depths.setdefault(Node(node.dataset, node.column), depth)
        del depths[self.root]
        return depths

    def hops_by_start(self) -> defaultdict[Node, list[Hop]]:
        hops_from: defaultdict[Node, list[Hop]] = defaultdict(list)
        for hop in self.hops:
            hops_from[hop.start].append(hop)
        return hops_from

    def source_and_target(self, hop: Hop) -> tuple[Node, Node]:
        return (hop.start, hop.end) if self.direction == "downstream" else (hop.end, hop.start)

    def in_the_clear(self) -> set[Node]:
        """The root, and the nodes that some path carries its value to with no masking."""
        return self._reached_by(lambda hop: hop.in_the_clear)

    def always_masked(self) -> set[Node]:
        """The nodes that every path in this trace reaches masked. One other path is a leak."""
        if self.root.column is None:
            return set()
        return self.depths.keys() - self._reached_by(lambda hop: not hop.masked)

    def _reached_by(self, follows: Callable[[Hop], bool]) -> set[Node]:
        hops_from, reached, waiting = self.hops_by_start(), {self.root}, [self.root]
        while waiting:
            for hop in hops_from[waiting.pop()]:
                if hop.end not in reached and follows(hop):
                    reached.add(hop.end)
                    waiting.append(hop.end)
        return reached

    def marks(self, dataset: Dataset) -> list[str]:
        marked = {"dropped": self.dropped, "pattern": self.patterns}
        return [mark for mark, datasets in marked.items() if dataset in datasets]

    def as_json(self) -> dict[str, Any]:
        by_column, masked = self.root.column is not None, self.always_masked()
        answer: dict[str, Any] = {
            "direction": self.direction,
            "root": self._marked_as_json(self.root),
            "nodes": [
                {**self._marked_as_json(node), "depth": depth}
                | ({"masked": True} if node in masked else {})
                for node, depth in self.reached().items()
                if (node.column is not None) == by_column
            ],
            "edges": self._edges_as_json(by_column),
            "truncated": self.truncated,
            "deeper": self.deeper,
        }
        if by_column:
            answer["column_lineage_ends"] = [
                {"at": node_as_json(hop.start), "table": dataset_as_json(hop.end.dataset)}
                for hop in self.hops
                if hop.loses_column
            ]
        return answer

    def _marked_as_json(self, node: Node) -> dict[str, Any]:
        return node_as_json(node) | dict.fromkeys(self.marks(node.dataset), True)

    def _edges_as_json(self, by_column: bool) -> list[dict[str, Any]]:
        by_edge: dict[tuple[Dataset, Dataset], list[Hop]] = {}
        for hop in self.hops:
            start, end = self.source_and_target(hop)
            by_edge.setdefault((start.dataset, end.dataset), []).append(hop)
        edges = []
        for (source, target), hops in by_edge.items():
            edge: dict[str, Any] = {
                "source": dataset_as_json(source),
                "target": dataset_as_json(target),
            }
            if by_column:
                links = merge_links(link for hop in hops for link in hop.links)
                edge["columns"] = [link_as_json(link) for link in links]
            edge["jobs"] = [job_as_json(j) for j in sorted({j for hop in hops for j in hop.jobs})]
            if all(hop.inferred for hop in hops):
                edge["inferred"] = True
            edges.append(edge)
        return edges


def node_as_json(node: Node) -> dict[str, Any]:
    shape = dataset_as_json(node.dataset)
    return shape if node.column is None else {**shape, "column": node.column or None}
