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
    mount: str | None = None
    """The folder that it says /mnt is."""

    @property
    def failed(self):
        return self.state in ("FAIL", "ABORT")


@dataclass
class Rules:
    whole_jobs: tuple = ()
    expired_until: int = -1
    mount: str | None = None
    renamed: dict = field(default_factory=dict)
    ignored: tuple = ()
    disregarded_tables: tuple = ()
    suppressed_edges: tuple = ()
    suppressed_source_columns: tuple = ()


@dataclass
class Claim:
    job: str
    rank: tuple
    target: str
    inputs: dict
    """Source, by its raw name, to a set of (source column, target column)."""
    mount: str | None
    own_tables: dict
    """By mounted path."""


def expected_graph(events, rules=None):
    """{(source, target): (column links, jobs)}"""
    rules, runs = rules or Rules(), defaultdict(list)
    for event in events:
        runs[event.job, event.run].append(event)
    claims = [claim for run in runs.values() for claim in _claims(run)]
    live = [claim for claim in claims if _is_live(claim, claims, rules)]
    symlinks = [link for run in runs.values() for link in _symlinks(run)]

    def named(name, claim):
        path = _mounted(name, claim.mount)
        own = claim.own_tables.get(path, set()) - set(rules.disregarded_tables)
        if len(own) == 1:
            return min(own)
        return _table_at(_mounted(path, rules.mount), symlinks, rules)

    def node(name, claim):
        return rules.renamed.get(named(name, claim), named(name, claim))

    def is_ignored(name, claim):
        return named(name, claim) in rules.ignored or node(name, claim) in rules.ignored

    graph = defaultdict(lambda: (set(), set()))
    for claim in live:
        target = node(claim.target, claim)
        rivals = [c.rank for c in live if c.job == claim.job and node(c.target, c) == target]
        if claim.rank < max(rivals) or is_ignored(claim.target, claim):
            continue
        for name, links in claim.inputs.items():
            source = node(name, claim)
            if not is_ignored(name, claim) and (source, target) not in rules.suppressed_edges:
                columns, jobs = graph[source, target]
                columns |= {
                    link for link in links if link[0] not in rules.suppressed_source_columns
                }
                jobs.add(claim.job)
    return dict(graph)


def _is_live(claim, claims, rules):
    rivals = [
        other.rank
        for other in claims
        if other.job == claim.job
        and (other.target == claim.target or claim.job in rules.whole_jobs)
    ]
    return claim.rank == max(rivals) and claim.rank[0] > rules.expired_until


def _mounted(name, folder):
    return name.replace("/mnt", folder) if folder else name


def _symlinks(run):
    """(path, table, is weak), under the event's own mount and that of each of its run's."""
    for event in run:
        others = {other.mount for other in run if other.mount and not other.failed}
        for mount in {event.mount} | (set() if event.failed else others):
            for weak, tables in ((False, event.symlinks), (True, event.weak_symlinks)):
                for path, table in tables.items():
                    if path not in event.dropped:
                        yield _mounted(path, mount), table, weak


def _table_at(path, symlinks, rules):
    here = {
        (table, weak)
        for raw, table, weak in symlinks
        if _mounted(raw, rules.mount) == path and table not in rules.disregarded_tables
    }
    tables = {table for table, weak in here if not weak} or {table for table, _ in here}
    return min(tables) if len(tables) == 1 else path


def _claims(run):
    states = {event.state for event in run}
    good = sorted((event for event in run if not event.failed), key=lambda event: event.at)
    succeeded = "COMPLETE" in states and not any(event.failed for event in run)
    if not good or not (succeeded or "WHOLE" in states or run[0].streaming):
        return []

    inputs = {name for event in good for name in event.inputs}
    outputs = {name for event in good for name in event.outputs}
    outputs -= {name for event in good for name in event.dropped}
    columns, latest_tables, mount = {}, {}, None
    for event in good:
        columns |= {name: links for name, links in event.columns.items() if name in outputs}
        latest_tables |= event.symlinks | dict.fromkeys(event.weak_symlinks)
        mount = event.mount or mount
    own_tables = defaultdict(set)
    for path, table in latest_tables.items():
        own_tables[_mounted(path, mount)] |= {table} - {None}

    def all_names(name):
        return {_mounted(name, mount), *own_tables.get(_mounted(name, mount), ())}

    named = {s for links in columns.values() for source, _, _ in links for s in all_names(source)}
    claims = []
    for output in outputs:
        sources = {
            source: set()
            for source in inputs
            if output not in columns or not all_names(source) & named
        }
        for source, *link in columns.get(output, []):
            sources.setdefault(source, set()).add(tuple(link))
        if sources:
            rank = (good[-1].at, run[0].run)
            claims.append(Claim(run[0].job, rank, output, sources, mount, own_tables))
    return claims
