"""Reading a target: its lineage in the graph, and what a sink remembers sending for it."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import islice
from typing import Any

from msgspec import Struct, field

from streamproc.config.settings import Config
from streamproc.model.claims import Claim
from streamproc.model.datasets import WHOLE_TABLE, Dataset, Job, Link, merge_links
from streamproc.model.reports import Input
from streamproc.naming.paths import is_path
from streamproc.sinks.catalog import Catalog, DatasetDetails, JobLineage, Namesakes, TargetLineage
from streamproc.sinks.delivery.deletion_limit import DeletionLimit
from streamproc.sinks.delivery.details import described_by, details_of
from streamproc.sinks.delivery.state import SinkState
from streamproc.stages.graph.claim_reader import ClaimReader, IndexedClaim
from streamproc.stages.graph.rebuild import is_rebuilding
from streamproc.stages.graph.reresolve import is_re_resolving
from streamproc.stages.graph.shares import is_crowded
from streamproc.stages.graph.sink_tables import PendingTarget, RefusedTarget, SentItem
from streamproc.stages.graph.stage import has_work_left
from streamproc.stages.graph.tables import EDGES
from streamproc.stages.graph.usage import columns_named
from streamproc.state.keys import dataset_key
from streamproc.state.tables import State

MAX_LOADED_LINKS = 200_000
"""A round or a page takes no more targets once their `size` adds up to more than this."""

_MAX_EDGES_READ_FOR_COLUMNS = 100


class TargetState(Struct):
    """All that is needed to plan one target's writes, read from one view of the graph lane."""

    lineage: TargetLineage
    sent: dict[str, SentItem]
    refusal: RefusedTarget | None
    reassigned: list[str]
    """The keys in `sent` that another target has since taken. They are forgotten, not removed."""
    is_part: bool = False
    """It has only some jobs' lineage and items. The others' are as they were sent."""
    sources_of_others: frozenset[Dataset] = frozenset()
    """Of a part: the sources that its jobs have lost, and whose edges other jobs still make."""
    namesakes: Namesakes = field(default_factory=dict)
    """Of the lineage's datasets. Only with `Catalog.wants_namesakes`."""
    details: DatasetDetails | None = None
    """Of a target that stands for a dataset's details. Its lineage is then empty."""
    is_details: bool = False
    """It is such a target, even if the dataset has no details left."""

    def datasets(self) -> list[Dataset]:
        return [self.details.dataset] if self.details else self.lineage.datasets()

    @property
    def size(self) -> int:
        """A measure of its memory: the count of its inputs, links, namesakes, items and parts."""
        links = sum(1 + len(each.links) for job in self.lineage.jobs for each in job.inputs)
        links += sum(map(len, self.namesakes.values()))
        links += len(self.details.columns) if self.details else 0
        return links + sum(1 + len(item.footprint) for item in self.sent.values())


def is_settled(lane: State) -> bool:
    """Whether the graph may be sent. Otherwise claims are missing or moving, as in a rebuild."""
    return not (is_rebuilding(lane) or is_re_resolving(lane) or has_work_left(lane))


def state_to_deliver(
    sink: SinkState, entry: PendingTarget, catalog: Catalog[Any], config: Config
) -> TargetState:
    """Read a queued target: where it has many jobs, only those that have changed."""
    target, reader = entry.target, ClaimReader(sink.lane)
    if (
        entry.jobs
        and sink.has_many_items(target)
        and catalog.key_prefix(entry.jobs[0], target)
        and not (sink.progress.withdrawn or sink.refusal(target))
        and not DeletionLimit(sink).holds(target)
        and reader.has_only_jobs(target)
    ):
        state = _part_of(sink, entry, catalog, reader)
    else:
        state = target_state_of(
            sink, target, config, with_columns=catalog.wants_columns, with_jobs=catalog.wants_jobs
        )
    if catalog.wants_namesakes:
        state.namesakes = sink.namesakes.of_each(state.datasets())
    return state


def target_state_of(
    sink: SinkState, target: Dataset, config: Config, *, with_columns: bool, with_jobs: bool
) -> TargetState:
    """Read a target. For a withdrawn sink it has no lineage, so that its items are removed."""
    lane, sent = sink.lane, sink.sent(target)
    if dataset := described_by(target):
        details = None if sink.progress.withdrawn else details_of(lane, dataset, config)
        reassigned = _reassigned(sink, target, sent)
        lineage = TargetLineage(dataset, ())
        return TargetState(
            lineage, sent, sink.refusal(target), reassigned, details=details, is_details=True
        )
    if sink.progress.withdrawn:
        jobs: tuple[JobLineage, ...] = ()
    elif with_jobs or not is_crowded(lane, target):
        reader = ClaimReader(lane)
        jobs = _jobs_of(reader, reader.live(target))
    else:
        jobs = _edges_as_one_job(lane, target)
    lineage = TargetLineage(target, jobs, _columns_of(lane, target, jobs) if with_columns else {})
    return TargetState(lineage, sent, sink.refusal(target), _reassigned(sink, target, sent))


def _part_of(
    sink: SinkState, entry: PendingTarget, catalog: Catalog[Any], reader: ClaimReader
) -> TargetState:
    lane, target = sink.lane, entry.target
    jobs = _jobs_of(reader, reader.live_of_jobs(target, entry.jobs))
    prefixes = {catalog.key_prefix(job, target) for job in (*entry.jobs, *(j.job for j in jobs))}
    sent = sink.sent_under(target, sorted(filter(None, prefixes)))
    lost = {source for item in sent.values() for source in item.sources}
    lost -= {each.source for job in jobs for each in job.inputs}
    kept = frozenset(s for s in lost if lane[EDGES].get(dataset_key(target) + dataset_key(s)))
    columns = {}
    if catalog.wants_columns:
        others = _edges_as_one_job(lane, target, _MAX_EDGES_READ_FOR_COLUMNS)
        columns = _columns_of(lane, target, (*jobs, *others))
    lineage = TargetLineage(target, jobs, columns)
    reassigned = _reassigned(sink, target, sent)
    return TargetState(lineage, sent, None, reassigned, is_part=True, sources_of_others=kept)


def _reassigned(sink: SinkState, target: Dataset, item_keys: Iterable[str]) -> list[str]:
    return [item_key for item_key in item_keys if sink.target_of(item_key) != target]


def _edges_as_one_job(
    lane: State, target: Dataset, limit: int | None = None
) -> tuple[JobLineage, ...]:
    edges = [edge for _, edge in islice(lane[EDGES].scan(dataset_key(target)), limit)]
    inputs = tuple(sorted(Input(edge.source, edge.columns) for edge in edges))
    return (JobLineage(edges[0].jobs[0], inputs),) if edges else ()


def _jobs_of(
    reader: ClaimReader, claims: Iterable[tuple[IndexedClaim, Claim]]
) -> tuple[JobLineage, ...]:
    by_job: dict[Job, list[tuple[IndexedClaim, Claim]]] = defaultdict(list)
    for indexed, claim in claims:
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
