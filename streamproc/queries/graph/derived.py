"""Every column that takes its values from some columns, and where that cannot be told."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Literal

from msgspec import Struct, field

from streamproc.model.datasets import WHOLE_TABLE, Dataset, Job
from streamproc.queries.graph.edge_jobs import EdgeJob
from streamproc.queries.graph.trace import Hop, Node
from streamproc.queries.graph.traversal import MAX_HOPS_PER_NODE, HopReader
from streamproc.queries.graph.view import GraphView
from streamproc.stages.graph.claim_reader import ClaimReader

Masking = Literal["none", "some", "all"]
"""Which of the paths to a column have a masking link. It is "some" if a path may be unknown."""

GapReason = Literal[
    "no column lineage", "unresolved SQL", "table pattern", "columns with no source", "retired job"
]


class Derived(Struct):
    """A column that the values reach, with the start and the last step of a shortest path."""

    node: Node
    root: Node
    via: Node | None
    """None for a root."""
    depth: int
    masking: Masking


class Gap(Struct, frozen=True, order=True):
    """An edge over which the values may go to columns that no link names."""

    source: Dataset
    target: Dataset
    reason: GapReason
    jobs: tuple[Job, ...]
    columns: tuple[str, ...] = ()
    """The target's columns that are in doubt. Empty if any may be."""


class Derivation(Struct):
    """It is the whole answer only if it has no gaps and is not truncated."""

    columns: list[Derived] = field(default_factory=list)
    """The roots, and then the rest, the nearest first."""
    gaps: list[Gap] = field(default_factory=list)
    beyond_gaps: list[Dataset] = field(default_factory=list)
    """The gaps' targets, and all that is downstream of them."""
    truncated: bool = False


def derived_columns(
    graph: GraphView, roots: Iterable[tuple[Node, bool]], max_nodes: int
) -> Derivation:
    """Follow direct links from any columns, each given with whether it is masked already.

    A root with no column is every column of its table.
    """
    walk = _Walk(graph, max_nodes)
    walk.follow(roots)
    walk.add_retired()
    gaps = sorted(walk.gaps)
    beyond = walk.downstream_of({gap.target for gap in gaps})
    for each in walk.found.values():
        if each.masking == "all" and (walk.truncated or each.node.dataset in beyond):
            each.masking = "some"
    return Derivation(list(walk.found.values()), gaps, sorted(beyond), walk.truncated)


def column_key(node: Node) -> tuple[Dataset, str]:
    """Engines differ in the case of one column."""
    return node.dataset, (node.column or WHOLE_TABLE).casefold()


def why_unlinked(shares: list[EdgeJob]) -> GapReason | None:
    """Say why an edge with these shares may carry more than its links say, if it may."""
    if any(share.unresolved for share in shares):
        return "unresolved SQL"
    is_known = shares and not any(share.may_use_any_column for share in shares)
    return None if is_known else "no column lineage"


class _Walk:
    """Breadth first. A column is passed at most twice: masked, and in the clear."""

    def __init__(self, graph: GraphView, max_nodes: int) -> None:
        self._graph = graph
        self._reader = HopReader(graph, "downstream")
        self._max_nodes = max_nodes
        self._hops_left = max_nodes * MAX_HOPS_PER_NODE
        self._checked: set[Dataset] = set()
        self.found: dict[tuple[Dataset, str], Derived] = {}
        self.gaps: set[Gap] = set()
        self.truncated = False

    def follow(self, roots: Iterable[tuple[Node, bool]]) -> None:
        level: dict[Node, set[bool]] = defaultdict(set)
        for root, is_masked in roots:
            node = Node(root.dataset, root.column or WHOLE_TABLE)
            self._arrive(Derived(node, node, None, 0, "all" if is_masked else "none"), level)
        while level:
            current, level = level, defaultdict(set)
            self._add_unexplained({node.dataset for node in current})
            for hop in self._reader.hops_from(current):
                if not self._may_hop():
                    return
                start = self.found[column_key(hop.start)]
                for end, masks in self._ends(hop):
                    for was_masked in sorted(current[hop.start]):
                        masking: Masking = "all" if was_masked or masks else "none"
                        step = Derived(end, start.root, start.node, start.depth + 1, masking)
                        self._arrive(step, level)

    def add_retired(self) -> None:
        """A retirement ends a job's edges, but what the job has copied stays where it is."""
        graph, claims = self._graph, ClaimReader(self._graph.state())
        retired: dict[Dataset, list[Gap]] = defaultdict(list)
        for indexed, claim in claims.retired_claims():
            for each in claims.inputs(claim):
                if not self._may_hop():
                    return
                if each.source != indexed.node:
                    gap = Gap(each.source, indexed.node, "retired job", (claim.job,))
                    retired[each.source].append(gap)
        waiting = {dataset for dataset, _ in self.found} & retired.keys()
        while waiting:
            for gap in retired.pop(waiting.pop()):
                if not (graph.counts_job(gap.jobs[0]) and graph.shows(gap.target)):
                    continue
                beyond = self.downstream_of({gap.target})
                further = beyond & retired.keys()
                waiting |= further
                if further or not all(map(graph.is_dropped, beyond)):
                    self.gaps.add(gap)

    def downstream_of(self, datasets: set[Dataset]) -> set[Dataset]:
        reached, level = set(datasets), sorted(datasets)
        while level:
            hops, level = self._reader.hops_from([Node(each) for each in level]), []
            for hop in hops:
                self.truncated |= len(reached) > self._max_nodes
                if len(reached) > self._max_nodes or not self._may_hop():
                    return reached
                if hop.end.dataset not in reached:
                    reached.add(hop.end.dataset)
                    level.append(hop.end.dataset)
        return reached

    def _may_hop(self) -> bool:
        self._hops_left -= 1
        self.truncated |= self._hops_left < 0
        return self._hops_left >= 0

    def _arrive(self, step: Derived, level: dict[Node, set[bool]]) -> None:
        known = self.found.get(column_key(step.node))
        if known is None:
            if len(self.found) >= self._max_nodes:
                self.truncated = True
                return
            known = self.found[column_key(step.node)] = step
        elif known.masking in (step.masking, "some"):
            return
        else:
            known.masking = "some"
        level[known.node].add(step.masking == "all")

    def _ends(self, hop: Hop) -> Iterator[tuple[Node, bool]]:
        source, target = hop.start.dataset, hop.end.dataset
        # Unless it is a gap, an edge with no links at all only counts the source's rows.
        if hop.end.column is None and (reason := self._why_blind(source, target)):
            self.gaps.add(Gap(source, target, reason, hop.jobs))
        for link in (each for each in hop.links if each.kind == "direct"):
            if link.source == link.target == "*":
                yield Node(target, hop.start.column), link.masking
            elif link.target in ("*", WHOLE_TABLE):
                self.gaps.add(Gap(source, target, "no column lineage", hop.jobs))
            else:
                yield hop.end, link.masking

    def _why_blind(self, source: Dataset, target: Dataset) -> GapReason | None:
        edge = self._graph.edge(source, target)
        if edge is None or self._reader.patterns.at(target):
            return "table pattern"
        return why_unlinked(self._graph.edge_jobs(edge))

    def _add_unexplained(self, sources: set[Dataset]) -> None:
        """A column that a job writes with no source may be a constant, or come from any column."""
        for source in sources - self._checked:
            for edge in self._graph.edges_out_of(source):
                for share in self._graph.edge_jobs(edge):
                    if share.unexplained:
                        reason: GapReason = "columns with no source"
                        self.gaps.add(
                            Gap(source, edge.target, reason, (share.job,), share.unexplained)
                        )
        self._checked |= sources
