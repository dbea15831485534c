"""The answer to "where does this come from" and "what does this feed"."""

from collections import defaultdict
from collections.abc import Callable
from itertools import takewhile
from typing import Literal

from msgspec import Struct, field

from streamproc.model.datasets import Dataset, Job, Link

Direction = Literal["upstream", "downstream"]


class Node(Struct, frozen=True, gc=False):
    """A place in a trace: a dataset, or one of its columns."""

    dataset: Dataset
    column: str | None = None
    """None is the table itself. WHOLE_TABLE is every column of it, as a filter affects them all."""
    jobs: tuple[Job, ...] = ()
    """At a pattern, the jobs that the path came by. It may go on only with those."""


class Hop(Struct, frozen=True, gc=False):
    """One step between two nodes, away from the root, whichever way the data flows."""

    start: Node
    end: Node
    jobs: tuple[Job, ...]
    links: tuple[Link, ...] = ()
    inferred: bool = False
    """Set if no engine reported the hop, and a table pattern only makes it possible."""

    @property
    def indirect(self) -> bool:
        """Whether the column only filters, joins or groups, and its value is not passed on."""
        return bool(self.links) and all(link.kind == "indirect" for link in self.links)

    @property
    def masked(self) -> bool:
        """Whether every link masks."""
        return bool(self.links) and all(link.masking for link in self.links)

    @property
    def loses_column(self) -> bool:
        """Whether column lineage ends here, as the edge has no links. Table lineage goes on."""
        return self.start.column is not None and self.end.column is None

    @property
    def in_the_clear(self) -> bool:
        """Whether some link passes the value on with no declared masking."""
        return any(link.kind == "direct" and not link.masking for link in self.links)

    @property
    def notes(self) -> list[str]:
        """The words to show beside the hop."""
        notes = {
            "inferred": self.inferred,
            "column lineage ends": self.loses_column,
            "indirect": self.indirect,
            "masked": self.masked,
        }
        return [note for note, applies in notes.items() if applies]


class Trace(Struct):
    """The part of the graph that is upstream or downstream of a root."""

    direction: Direction
    root: Node
    depths: dict[Node, int] = field(default_factory=dict)
    """Every node that was reached, nearest first, with its least distance from the root."""
    hops: list[Hop] = field(default_factory=list)
    """In the order found, so the first hop to a node lies on a shortest path."""
    dropped: set[Dataset] = field(default_factory=set)
    patterns: set[Dataset] = field(default_factory=set)
    """The datasets that are table patterns, such as `ods.*`."""
    truncated: bool = False
    """Whether the trace reached the limit on its size, and is incomplete."""
    deeper: bool = False
    """Whether the lineage goes on beyond the depth that was asked for."""
    masking_unknown: set[Node] = field(default_factory=set)
    """The nodes that every path here masks, but that another path may reach unmasked."""

    @property
    def is_by_column(self) -> bool:
        return self.root.column is not None

    @property
    def roots(self) -> list[Node]:
        """`root`, and any other columns that were traced with it."""
        return list(takewhile(lambda node: self.depths[node] == 0, self.depths))

    def reached(self) -> dict[Node, int]:
        """The nodes beyond the root. A pattern counts once, by whichever jobs it was reached."""
        depths: dict[Node, int] = {}
        for node, depth in self.depths.items():
            depths.setdefault(Node(node.dataset, node.column), depth)
        for root in self.roots:
            del depths[root]
        return depths

    def hops_by_start(self) -> defaultdict[Node, list[Hop]]:
        hops_from: defaultdict[Node, list[Hop]] = defaultdict(list)
        for hop in self.hops:
            hops_from[hop.start].append(hop)
        return hops_from

    def source_and_target(self, hop: Hop) -> tuple[Node, Node]:
        """A hop's ends, in the direction that the data flows."""
        return (hop.start, hop.end) if self.direction == "downstream" else (hop.end, hop.start)

    def in_the_clear(self) -> set[Node]:
        """The root, and the nodes that some path carries its value to with no masking."""
        return self._reached_by(lambda hop: hop.in_the_clear)

    def always_masked(self) -> set[Node]:
        """The nodes that every path is known to reach masked. One other path is a leak."""
        if not self.is_by_column:
            return set()
        return (
            self.depths.keys() - self._reached_by(lambda hop: not hop.masked) - self.masking_unknown
        )

    def _reached_by(self, follows: Callable[[Hop], bool]) -> set[Node]:
        hops_from = self.hops_by_start()
        reached = set(self.roots)
        waiting = self.roots
        while waiting:
            for hop in hops_from[waiting.pop()]:
                if hop.end not in reached and follows(hop):
                    reached.add(hop.end)
                    waiting.append(hop.end)
        return reached

    def labels(self, dataset: Dataset) -> list[str]:
        """The words to show beside a dataset."""
        labelled = {"dropped": self.dropped, "pattern": self.patterns}
        return [label for label, datasets in labelled.items() if dataset in datasets]
