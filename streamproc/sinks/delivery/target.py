"""What the graph says of a target, and what a sink remembers of it."""

from collections import defaultdict

from msgspec import Struct

from streamproc.model.claims import Claim
from streamproc.model.datasets import WHOLE_TABLE, Dataset, Job, Link, merge_links
from streamproc.model.reports import Input
from streamproc.naming.paths import is_path
from streamproc.sinks.catalog import JobLineage, TargetLineage
from streamproc.sinks.delivery.state import SinkState
from streamproc.sinks.delivery.tables import Refusal, Sent
from streamproc.stages.graph.claim_index import ClaimIndex, IndexedClaim
from streamproc.stages.graph.rebuild import is_held
from streamproc.stages.graph.reresolve import is_re_resolving
from streamproc.stages.graph.resolver import Resolver
from streamproc.stages.graph.stage import has_work_left
from streamproc.stages.graph.usage import columns_named
from streamproc.state.tables import State

LINKS_AT_ONCE = 200_000


class TargetState(Struct):
    lineage: TargetLineage
    sent: dict[str, Sent]
    refusal: Refusal | None
    lost: list[str]
    """Items that are now another target's."""

    @property
    def weight(self) -> int:
        links = sum(1 + len(feed.links) for job in self.lineage.jobs for feed in job.inputs)
        return links + sum(1 + len(sent.footprint) for sent in self.sent.values())


def is_settled(state: State) -> bool:
    """While it is not, claims are missing or moving, and a catalog would hear what is not so."""
    return not (is_held(state) or is_re_resolving(state) or has_work_left(state))


def target_state_of(book: SinkState, target: Dataset, with_columns: bool) -> TargetState:
    sent = book.sent(target)
    lost = [item for item in sent if book.owner_of(item) != target]
    lineage = (
        TargetLineage(target, ())
        if book.progress.withdrawn
        else _lineage(book.state, target, with_columns)
    )
    return TargetState(lineage, sent, book.refusal(target), lost)


def _lineage(state: State, target: Dataset, with_columns: bool) -> TargetLineage:
    placement = ClaimIndex(state, Resolver(state))
    by_job: dict[Job, list[tuple[IndexedClaim, Claim]]] = defaultdict(list)
    for placed, claim in placement.live(target):
        by_job[claim.job].append((placed, claim))
    makings = (_making(placement, job, by_job[job]) for job in sorted(by_job))
    jobs = tuple(making for making in makings if making.inputs)
    return TargetLineage(target, jobs, _columns(state, target, jobs) if with_columns else {})


def _making(
    placement: ClaimIndex, job: Job, claims: list[tuple[IndexedClaim, Claim]]
) -> JobLineage:
    links: dict[Dataset, list[Link]] = defaultdict(list)
    spelled = {}
    for placed, claim in claims:
        spelled[placed.node] = claim.target.dataset
        for claimed, feed in placement.resolved_feeds(claim):
            links[feed.source] += feed.links
            spelled[feed.source] = claimed.source.dataset
    feeds = tuple(Input(source, merge_links(links[source])) for source in sorted(links))
    paths = {node: name for node, name in spelled.items() if is_path(name) and not is_path(node)}
    latest = max((placed.run_info for placed, _ in claims), key=lambda run_info: run_info.rank)
    return JobLineage(job, feeds, latest.run_context, paths)


def _columns(
    state: State, target: Dataset, jobs: tuple[JobLineage, ...]
) -> dict[Dataset, list[str]]:
    linked: dict[Dataset, set[str]] = defaultdict(set)
    for feed in (feed for job in jobs for feed in job.inputs):
        linked[feed.source].update(link.source for link in feed.links)
        linked[target].update(link.target for link in feed.links)
    columns = {}
    for dataset, names in linked.items():
        # A link's spelling wins, since a catalog matches the two exactly.
        folded = {name.casefold() for name in names}
        others = {name.casefold(): name for name in sorted(columns_named(state, dataset))}
        names.update(name for key, name in others.items() if key not in folded)
        columns[dataset] = sorted(names - {WHOLE_TABLE})
    return columns
