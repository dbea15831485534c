"""The graph that a set of events implies, worked out slowly and all at once.

It imports nothing from streamproc, and sees events as plain descriptions, not as JSON.
"""

from collections import defaultdict
from dataclasses import dataclass, field


@dataclass
class Event:
    job: str
    run: str
    at: int
    state: str
    """START, RUNNING, COMPLETE, FAIL or ABORT; or WHOLE for an event that is a run by itself."""
    streaming: bool = False
    inputs: list = field(default_factory=list)
    outputs: list = field(default_factory=list)
    columns: dict = field(default_factory=dict)
    """For some outputs, a list of (source, source column, target column)."""
    symlinks: dict = field(default_factory=dict)
    """For some of its paths, the table there."""
    weak_symlinks: dict = field(default_factory=dict)
    dropped: list = field(default_factory=list)

    @property
    def failed(self):
        return self.state in ("FAIL", "ABORT")


@dataclass
class Claim:
    job: str
    rank: tuple
    target: str
    feeds: dict
    """Source, as spelled, to a set of (source column, target column)."""
    own_tables: dict


def expected_graph(events):
    """{(source, target): (column links, jobs)}"""
    runs = defaultdict(list)
    for event in events:
        runs[event.job, event.run].append(event)
    claims = [claim for run in runs.values() for claim in _claims(run)]

    def node(name, claim):
        return claim.own_tables.get(name) or _table_at(name, events) or name

    graph = defaultdict(lambda: (set(), set()))
    for claim in claims:
        same_job = [other for other in claims if other.job == claim.job]
        if claim not in _newest_per_spelling(same_job):
            continue
        target = node(claim.target, claim)
        rivals = [c for c in _newest_per_spelling(same_job) if node(c.target, c) == target]
        if claim.rank == max(rival.rank for rival in rivals):
            for source, links in claim.feeds.items():
                columns, jobs = graph[node(source, claim), target]
                columns |= links
                jobs.add(claim.job)
    return dict(graph)


def _newest_per_spelling(claims):
    return [c for c in claims if c.rank == max(o.rank for o in claims if o.target == c.target)]


def _table_at(path, events):
    telling = [event for event in events if path not in event.dropped]
    strong = {event.symlinks[path] for event in telling if path in event.symlinks}
    weak = {event.weak_symlinks[path] for event in telling if path in event.weak_symlinks}
    tables = strong or weak
    return min(tables) if len(tables) == 1 else None


def _claims(run):
    states = {event.state for event in run}
    good = sorted((event for event in run if not event.failed), key=lambda event: event.at)
    succeeded = "COMPLETE" in states and not any(event.failed for event in run)
    if not good or not (succeeded or "WHOLE" in states or run[0].streaming):
        return []

    inputs = {name for event in good for name in event.inputs}
    outputs = {name for event in good for name in event.outputs}
    columns, own_tables = {}, {}
    for event in good:
        columns |= event.columns
        own_tables |= event.symlinks | dict.fromkeys(event.weak_symlinks)

    def same(one, other):
        return (own_tables.get(one) or one) == (own_tables.get(other) or other)

    named = {source for links in columns.values() for source, _, _ in links}
    claims = []
    for output in outputs:
        feeds = {
            source: set()
            for source in inputs
            if output not in columns or not any(same(source, name) for name in named)
        }
        for source, *link in columns.get(output, []):
            feeds.setdefault(source, set()).add(tuple(link))
        if feeds:
            claims.append(Claim(run[0].job, (good[-1].at, run[0].run), output, feeds, own_tables))
    return claims
