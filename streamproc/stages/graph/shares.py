"""The edges of a crowded target, kept as counts, so that a job's change reads no other's claim.

A share is one claimant's resolved inputs to a target. A target is crowded from when it has many
shares until it has none. Its edges are the same as if they were computed from all its claims.

A rebuild keeps these tables, because they describe the edges that it keeps.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from itertools import islice

from msgspec import Struct, field

from streamproc.model.datasets import Dataset, Job, Link, merge_links
from streamproc.model.edges import MAX_JOBS_IN_CHANGE, NO_JOBS_DIGEST, Edge, toggle_job
from streamproc.model.reports import Input
from streamproc.stages.graph.tables import EDGES
from streamproc.state.keys import dataset_key, text_key, text_parts
from streamproc.state.tables import State, Table

Share = list[tuple[Job, Input]]
"""Sorted, and with no repeats."""

_CROWDED_INPUTS = 1_000


class _EdgeCounts(Struct, array_like=True):
    links: list[tuple[Link, int]] = field(default_factory=list)
    """Each link, with the number of inputs that have it."""
    jobs: int = 0
    jobs_digest: bytes = NO_JOBS_DIGEST


SHARES = Table("share", Share, large=True, on_rebuild="keep")
"""By `dataset_key(target)` and claimant: the share that the counts include."""

_CROWDED = Table("crowded", int, on_rebuild="keep")
"""By `dataset_key(target)`: the number of its shares."""

_EDGE_COUNTS = Table("edge-counts", _EdgeCounts, large=True, on_rebuild="keep")
"""By the key in `EDGES`."""

_EDGE_JOBS = Table("edge-job", int, on_rebuild="keep")
"""By the key in `EDGES` and a job: the number of that job's inputs that make the edge."""

SHARE_TABLES = (SHARES, _CROWDED, _EDGE_COUNTS, _EDGE_JOBS)
"""If all are emptied, no target is crowded until its edges are next computed."""


def is_crowded(state: State, target: Dataset) -> bool:
    return state[_CROWDED].get(dataset_key(target)) is not None


def are_many(shares: Mapping[bytes, Share]) -> bool:
    """Whether these shares make their target crowded."""
    if len(shares) == 1 and sum(map(len, shares.values())) <= MAX_JOBS_IN_CHANGE:
        return False
    if len({job for share in shares.values() for job, _ in share}) > MAX_JOBS_IN_CHANGE:
        return True
    return len(shares) > 1 and sum(map(len, shares.values())) > _CROWDED_INPUTS


def split_share_key(key: bytes) -> tuple[Dataset, bytes]:
    """The target and the claimant of a row of `SHARES`."""
    namespace, name, *claimant = text_parts(key)
    return Dataset(namespace, name), text_key(*claimant)


def with_all_jobs(state: State, stored: Edge) -> Edge:
    """A row of `EDGES`, with the jobs that it leaves out."""
    if not stored.more_jobs:
        return stored
    jobs = tuple(_jobs(state, dataset_key(stored.target) + dataset_key(stored.source)))
    return Edge(stored.source, stored.target, stored.version, stored.columns, jobs)


def last_jobs(state: State, edge: Edge, limit: int) -> list[Job]:
    """Of a crowded target's edge, the jobs whose names sort last."""
    key = dataset_key(edge.target) + dataset_key(edge.source)
    rows = islice(state[_EDGE_JOBS].scan(key, reverse=True), limit)
    return [Job(*text_parts(row_key[len(key) :])) for row_key, _ in rows]


def replace_shares(
    state: State, target: Dataset, shares: Mapping[bytes, Share]
) -> tuple[list[Edge], set[Job]]:
    """Store some claimants' shares, and update the counts.

    Returns each edge that may have changed, without a version, and the jobs whose inputs did.
    """
    target_key = dataset_key(target)
    share_count = state[_CROWDED].get(target_key) or 0
    changes: Counter[tuple[Job, Input]] = Counter()
    for claimant, new in shares.items():
        old = state[SHARES].get(target_key + claimant) or []
        if new == old:
            continue
        changes.subtract(old)
        changes.update(new)
        share_count += bool(new) - bool(old)
        if new:
            state[SHARES].put(target_key + claimant, new)
        else:
            state[SHARES].delete(target_key + claimant)
    if share_count:
        state[_CROWDED].put(target_key, share_count)
    else:
        state[_CROWDED].delete(target_key)

    jobs: dict[Dataset, Counter[Job]] = defaultdict(Counter)
    links: dict[Dataset, Counter[Link]] = defaultdict(Counter)
    for (job, each), change in changes.items():
        if change:
            jobs[each.source][job] += change
            links[each.source].update(dict.fromkeys(each.links, change))
    edges = [_count(state, source, target, jobs[source], links[source]) for source in sorted(jobs)]
    return edges, {job for own in jobs.values() for job in own}


def _count(
    state: State, source: Dataset, target: Dataset, jobs: Counter[Job], links: Counter[Link]
) -> Edge:
    """Add these changes to an edge's counts, and return the edge as `Edge.cut` would."""
    key = dataset_key(target) + dataset_key(source)
    counts = state[_EDGE_COUNTS].get(key) or _EdgeCounts()
    links.update(dict(counts.links))
    counts.links = sorted((+links).items())
    for job, change in jobs.items():
        before = state[_EDGE_JOBS].get(key + _job_key(job)) or 0
        after = before + change
        if after:
            state[_EDGE_JOBS].put(key + _job_key(job), after)
        else:
            state[_EDGE_JOBS].delete(key + _job_key(job))
        if bool(before) != bool(after):
            counts.jobs += 1 if after else -1
            counts.jobs_digest = toggle_job(counts.jobs_digest, job)
    if not counts.jobs:
        state[_EDGE_COUNTS].delete(key)
        return Edge(source, target, 0)
    state[_EDGE_COUNTS].put(key, counts)

    # Starting at the first job, and stopping at the last, skips the tombstones of expired ones.
    stored = state[EDGES].get(key)
    start = key + _job_key(min([*jobs, *stored.jobs[:1]] if stored else jobs))
    first = tuple(islice(_jobs(state, key, start), min(counts.jobs, MAX_JOBS_IN_CHANGE)))
    more_jobs = counts.jobs - len(first)
    columns = merge_links(link for link, _ in counts.links)
    digest = counts.jobs_digest if more_jobs else b""
    return Edge(source, target, 0, columns, first, more_jobs, digest)


def _jobs(state: State, edge_key: bytes, start: bytes = b"") -> Iterator[Job]:
    rows = state[_EDGE_JOBS].scan(edge_key, start=start)
    return (Job(*text_parts(key[len(edge_key) :])) for key, _ in rows)


def _job_key(job: Job) -> bytes:
    return text_key(job.namespace, job.name, job.engine)
