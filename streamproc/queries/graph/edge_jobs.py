"""An edge taken apart again: what each job says of it, and on which evidence."""

from collections import defaultdict

from msgspec import Struct

from streamproc.model.datasets import Dataset, Job, Link, merge_links
from streamproc.model.messages import RunInfo
from streamproc.stages.graph.claim_index import ClaimIndex
from streamproc.stages.graph.resolver import Resolver
from streamproc.state.tables import State


class EdgeJob(Struct, frozen=True):
    job: Job
    links: tuple[Link, ...]
    run_info: RunInfo
    sources: tuple[Dataset, ...]
    target: Dataset
    """Both as the run spelled them."""
    first_seen_ms: int
    last_seen_ms: int | None
    unexplained: tuple[str, ...]

    @property
    def last_run_ms(self) -> int | None:
        return None if self.run_info.time_us is None else self.run_info.time_us // 1000

    def ran_since(self, since_ms: int | None) -> bool:
        """A run with no time may have been at any."""
        return since_ms is None or self.last_run_ms is None or self.last_run_ms >= since_ms


def parts_into(state: State, target: Dataset) -> dict[Dataset, list[EdgeJob]]:
    """By source: a part for each live claim that has it."""
    placement = ClaimIndex(state, Resolver(state))
    parts: dict[Dataset, list[EdgeJob]] = defaultdict(list)
    for placed, claim in placement.live(target):
        links: dict[Dataset, list[Link]] = defaultdict(list)
        spellings: dict[Dataset, set[Dataset]] = defaultdict(set)
        for claimed, feed in placement.resolved_feeds(claim):
            links[feed.source] += feed.links
            spellings[feed.source].add(claimed.source.dataset)
        for source, own in links.items():
            names = tuple(sorted(spellings[source])), claim.target.dataset
            seen = placed.first_seen_ms, placed.last_seen_ms
            parts[source].append(
                EdgeJob(
                    claim.job, merge_links(own), placed.run_info, *names, *seen, claim.unexplained
                )
            )
    return parts
