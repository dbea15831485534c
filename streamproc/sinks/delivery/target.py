"""Reading a target: its lineage in the graph, and what a sink remembers sending for it."""

from collections import defaultdict

from msgspec import Struct

from streamproc.model.claims import Claim
from streamproc.model.datasets import WHOLE_TABLE, Dataset, Job, Link, merge_links
from streamproc.model.reports import Input
from streamproc.naming.paths import is_path
from streamproc.sinks.catalog import JobLineage, TargetLineage
from streamproc.sinks.delivery.state import SinkState
from streamproc.sinks.delivery.tables import RefusedTarget, SentItem
from streamproc.stages.graph.claim_index import ClaimReader, IndexedClaim
from streamproc.stages.graph.rebuild import is_rebuilding
from streamproc.stages.graph.reresolve import is_re_resolving
from streamproc.stages.graph.stage import has_work_left
from streamproc.stages.graph.usage import columns_named
from streamproc.state.tables import State

MAX_LOADED_LINKS = 200_000
"""A round or a page takes no more targets once their `size` adds up to more than this."""


class TargetState(Struct):
    """All that is needed to plan one target's writes, read from one view of the graph lane."""

    lineage: TargetLineage
    sent: dict[str, SentItem]
    refusal: RefusedTarget | None
    reassigned: list[str]
    """The keys in `sent` that another target has since taken. They are forgotten, not removed."""

    @property
    def size(self) -> int:
        """A measure of its memory: the count of its inputs, links, items and footprint parts."""
        links = sum(1 + len(each.links) for job in self.lineage.jobs for each in job.inputs)
        return links + sum(1 + len(item.footprint) for item in self.sent.values())


def is_settled(lane: State) -> bool:
    """Whether the graph may be sent. Otherwise claims are missing or moving, as in a rebuild."""
    return not (is_rebuilding(lane) or is_re_resolving(lane) or has_work_left(lane))


def target_state_of(sink: SinkState, target: Dataset, *, with_columns: bool) -> TargetState:
    """Read a target. For a withdrawn sink it has no lineage, so that its items are removed."""
    sent = sink.sent(target)
    reassigned = [item_key for item_key in sent if sink.target_of(item_key) != target]
    if sink.progress.withdrawn:
        lineage = TargetLineage(target, jobs=())
    else:
        jobs = _jobs_of(sink.lane, target)
        columns = _columns_of(sink.lane, target, jobs) if with_columns else {}
        lineage = TargetLineage(target, jobs, columns)
    return TargetState(lineage, sent, sink.refusal(target), reassigned)


def _jobs_of(lane: State, target: Dataset) -> tuple[JobLineage, ...]:
    reader = ClaimReader(lane)
    by_job: dict[Job, list[tuple[IndexedClaim, Claim]]] = defaultdict(list)
    for indexed, claim in reader.live(target):
        by_job[claim.job].append((indexed, claim))
    jobs = (_job_lineage(reader, job, by_job[job]) for job in sorted(by_job))
    return tuple(job for job in jobs if job.inputs)


def _job_lineage(
    reader: ClaimReader, job: Job, claims: list[tuple[IndexedClaim, Claim]]
) -> JobLineage:
    """Merge a job's claims on one target. It has several if it used several names for it."""
    links: dict[Dataset, list[Link]] = defaultdict(list)
    name_in_event = {}
    for indexed, claim in claims:
        name_in_event[indexed.node] = claim.target.dataset
        for claimed, resolved in reader.resolved_inputs(claim):
            links[resolved.source] += resolved.links
            name_in_event[resolved.source] = claimed.source.dataset
    inputs = tuple(Input(source, merge_links(links[source])) for source in sorted(links))
    paths = {
        node: name for node, name in name_in_event.items() if is_path(name) and not is_path(node)
    }
    latest = max((indexed.run_info for indexed, _ in claims), key=lambda run_info: run_info.rank)
    return JobLineage(job, inputs, latest.run_context, paths)


def _columns_of(
    lane: State, target: Dataset, jobs: tuple[JobLineage, ...]
) -> dict[Dataset, list[str]]:
    """The columns of each dataset: those that are linked, and any others that events named."""
    linked: dict[Dataset, set[str]] = defaultdict(set)
    for job in jobs:
        for each in job.inputs:
            linked[each.source].update(link.source for link in each.links)
            linked[target].update(link.target for link in each.links)
    columns = {}
    for dataset, names in linked.items():
        # Where the two differ in case, the link's name wins, since a catalog compares exactly.
        folded = {name.casefold() for name in names}
        others = {name.casefold(): name for name in sorted(columns_named(lane, dataset))}
        names.update(name for key, name in others.items() if key not in folded)
        columns[dataset] = sorted(names - {WHOLE_TABLE})
    return columns
