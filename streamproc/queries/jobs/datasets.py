"""What some jobs read and write, and what lies downstream of that."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from streamproc.config.settings import Config
from streamproc.model.datasets import Dataset, Job, Ref
from streamproc.model.reports import JobName
from streamproc.naming.dbt_tests import TESTED_NODES
from streamproc.queries.graph.base import GraphQuery
from streamproc.queries.graph.trace import Node
from streamproc.queries.graph.traversal import traverse
from streamproc.queries.graph.view import GraphView, Unsettled
from streamproc.queries.jobs.listing import claimed_jobs
from streamproc.queries.jobs.responses import ReachedJson, TouchedJson
from streamproc.stages.graph.claim_reader import INDEXED_CLAIMS, ClaimReader
from streamproc.stages.graph.input_uses import stored_uses
from streamproc.stages.graph.raw_names import RAW_NAMES
from streamproc.stages.graph.usage import OTHER_READERS, readers_by_key
from streamproc.stages.jobs.run_history import RunTarget
from streamproc.state.keys import text_key

MAX_DOWNSTREAM = 20_000
_MAX_JOBS_NAMED = 20

_Touch = tuple[Literal["reads", "writes", "drops"], Ref | Dataset, str]
"""A name that is still to be resolved or a node, and the name of the job."""


class JobDatasets(Struct):
    """The graph's part of a `JobResponse`, before any list is cut."""

    reads: list[TouchedJson]
    writes: list[TouchedJson]
    drops: list[TouchedJson]
    downstream: list[ReachedJson]
    readers: list[Job]
    truncated: bool
    has_unnamed_readers: bool
    unsettled: Unsettled | None


class JobDatasetsQuery(GraphQuery[JobDatasets], frozen=True):
    """Of these jobs together."""

    jobs: frozenset[JobName]
    unfinished: tuple[tuple[JobName, tuple[RunTarget, ...]], ...] = ()
    """Those whose last run made no claims, as when it failed, with what it was to write."""

    def read(self, graph: GraphView, config: Config) -> JobDatasets:
        resolver = ClaimReader(graph.state()).resolver
        found: dict[str, dict[Dataset, set[str]]] = defaultdict(lambda: defaultdict(set))
        for relation, named, job in self._touches(graph):
            resolved = resolver.resolve(named) if isinstance(named, Ref) else None
            node = resolved.node if resolved else named
            assert isinstance(node, Dataset)
            is_ignored = (resolved and resolved.ignored) or node.namespace == TESTED_NODES
            if not is_ignored and graph.scope.has_dataset(node):
                found[relation][node].add(job)

        written = sorted({*found["writes"], *found["drops"]})
        downstream, truncated = _downstream(graph, written)
        reached = [*written, *(Dataset(each.namespace, each.name) for each in downstream)]
        readers = {read.reader for dataset in reached for read in graph.reads(dataset)}
        return JobDatasets(
            _touched(graph, found["reads"]),
            _touched(graph, found["writes"]),
            _touched(graph, found["drops"]),
            downstream,
            sorted(job for job in readers if (job.namespace, job.name) not in self.jobs),
            truncated,
            OTHER_READERS in readers,
            graph.unsettled(),
        )

    def _touches(self, graph: GraphView) -> Iterator[_Touch]:
        for namespace, name in self.jobs:
            state = graph.state()
            slots = list(state.keys(INDEXED_CLAIMS, text_key("job", namespace, name)))
            yield from _claimed(ClaimReader(state), slots, name)
        for slot, job in claimed_jobs(graph.state(), outside_jobs=True):
            if (job.namespace, job.name) in self.jobs:
                yield from _claimed(ClaimReader(graph.state()), [slot], job.name)

        claiming = {job for job in self.jobs if _has_claims(graph, job)}
        for name_key, job in readers_by_key(graph.state()):
            if (job.namespace, job.name) in self.jobs:
                claiming.add((job.namespace, job.name))
                if raw := graph.state()[RAW_NAMES].get(name_key):
                    yield "reads", raw.ref, job.name

        # A job that has never completed is known only by what its runs set out to do.
        if unfinished := {job: ends for job, ends in self.unfinished if job not in claiming}:
            for (_, name), ends in unfinished.items():
                yield from (("drops" if e.dropped else "writes", e.ref, name) for e in ends)
            for use in stored_uses(graph.state()):
                if (use.job.namespace, use.job.name) in unfinished:
                    yield "reads", use.dataset, use.job.name


def _has_claims(graph: GraphView, job: JobName) -> bool:
    return any(graph.state().keys(INDEXED_CLAIMS, text_key("job", *job)))


def _claimed(claims: ClaimReader, slots: list[bytes], job: str) -> Iterator[_Touch]:
    by_node = defaultdict(list)
    for slot in slots:
        indexed = claims.indexed_at(slot)
        if (retired := claims.retirement_over(indexed)) and retired.has_run_since:
            continue  # the job is back, and no longer does this
        by_node[indexed.node, indexed.claimant].append(claims.claim_in(slot))
    for (node, claimant), own in by_node.items():
        yield from (("drops" if claim.dropped else "writes", claim.target, job) for claim in own)
        # Where another job's newer definition has ended its edges, it still reads as it did.
        for claim in [claim for _, claim in claims.live(node, claimant)] or own:
            yield from (("reads", each.source, job) for each in claims.inputs(claim))


def _touched(graph: GraphView, jobs: dict[Dataset, set[str]]) -> list[TouchedJson]:
    return [
        TouchedJson(
            node.namespace,
            node.name,
            sorted(names)[:_MAX_JOBS_NAMED],
            len(names),
            graph.is_dropped(node),
        )
        for node, names in sorted(jobs.items())
    ]


def _downstream(graph: GraphView, written: list[Dataset]) -> tuple[list[ReachedJson], bool]:
    if not written:
        return [], False
    first, *others = map(Node, written)
    trace = traverse(graph, first, "downstream", len(written) + MAX_DOWNSTREAM, other_roots=others)
    depths: dict[Dataset, int] = {}
    for node, depth in trace.depths.items():
        depths[node.dataset] = min(depth, depths.get(node.dataset, depth))
    reported = {hop.end.dataset for hop in trace.hops if not hop.inferred}
    in_order = sorted((depth, dataset) for dataset, depth in depths.items() if depth)
    reached = [ReachedJson(d.namespace, d.name, depth, d not in reported) for depth, d in in_order]
    return reached, trace.truncated
