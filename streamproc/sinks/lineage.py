"""What the graph says of a target, and what a sink remembers of it."""

from collections import defaultdict

from msgspec import Struct

from streamproc.model.datasets import WHOLE_TABLE, Dataset, Job, Link, merge_links
from streamproc.model.reports import Feed
from streamproc.sinks.book import Book
from streamproc.sinks.catalog import Lineage, Making
from streamproc.sinks.tables import Refusal, Sent
from streamproc.stages.graph import has_work_left
from streamproc.stages.placement import Placement
from streamproc.stages.rebuilding import is_held
from streamproc.stages.resolver import Resolver
from streamproc.stages.rules import is_re_resolving
from streamproc.stages.usage import columns_named
from streamproc.state.tables import State

LINKS_AT_ONCE = 200_000


class Standing(Struct):
    lineage: Lineage
    sent: dict[str, Sent]
    refusal: Refusal | None
    lost: list[str]
    """Items that are now another target's."""

    @property
    def weight(self) -> int:
        links = sum(1 + len(feed.links) for job in self.lineage.jobs for feed in job.feeds)
        return links + sum(1 + len(sent.footprint) for sent in self.sent.values())


def is_settled(state: State) -> bool:
    """While it is not, claims are missing or moving, and a catalog would hear what is not so."""
    return not (is_held(state) or is_re_resolving(state) or has_work_left(state))


def standing_of(book: Book, target: Dataset, with_columns: bool) -> Standing:
    sent = book.sent(target)
    lost = [item for item in sent if book.owner_of(item) != target]
    lineage = (
        Lineage(target, ())
        if book.progress.withdrawn
        else _lineage(book.state, target, with_columns)
    )
    return Standing(lineage, sent, book.refusal(target), lost)


def _lineage(state: State, target: Dataset, with_columns: bool) -> Lineage:
    placement = Placement(state, Resolver(state))
    links: dict[Job, dict[Dataset, list[Link]]] = defaultdict(lambda: defaultdict(list))
    for claim in placement.live_claims(target):
        for feed in placement.feeds(claim):
            links[claim.job][feed.source] += feed.links
    jobs = tuple(
        Making(job, tuple(Feed(source, merge_links(own[source])) for source in sorted(own)))
        for job, own in sorted(links.items())
    )
    return Lineage(target, jobs, _columns(state, target, jobs) if with_columns else {})


def _columns(state: State, target: Dataset, jobs: tuple[Making, ...]) -> dict[Dataset, list[str]]:
    linked: dict[Dataset, set[str]] = defaultdict(set)
    for feed in (feed for job in jobs for feed in job.feeds):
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
