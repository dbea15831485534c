"""The owners and tags of a dataset, from its events and from the configuration."""

from collections.abc import Iterator
from fnmatch import fnmatchcase

from streamproc.config.rules import DatasetRule, matches
from streamproc.config.settings import Config
from streamproc.model.datasets import Dataset, Job
from streamproc.model.descriptions import Tag
from streamproc.stages.graph.descriptions import JobDescription, descriptions_of
from streamproc.stages.graph.usage import columns_named
from streamproc.state.tables import State


def owners_of(state: State, config: Config, node: Dataset) -> list[str]:
    """Its own owners and those in the configuration, or else those of the jobs that write it."""
    rows = descriptions_of(state, node)
    owners = {name for row in first_hand(rows, "owners") for name in row.description.owners or ()}
    owners.update(name for rule in rules_for(config, node) for name in rule.owners)
    if not owners:
        writers = (row for row in rows if row.role != "reads")
        owners = {name for row in writers for name in row.description.job_owners or ()}
    return sorted(owners)


def job_owners_of(state: State, job: Job, node: Dataset) -> list[str]:
    """The owners of a job that reads or writes the node."""
    rows = descriptions_of(state, node)
    named = (row for row in rows if row.job.name == job.name)
    # dbt's events and its manifest put one job in two namespaces.
    own = (
        r for r in named if r.job.namespace == job.namespace or r.job.engine == job.engine == "dbt"
    )
    return sorted({name for row in own for name in row.description.job_owners or ()})


def tags_of(state: State, config: Config, node: Dataset) -> list[Tag]:
    """The tags that it and its columns were given. None is inherited from upstream."""
    tags: set[Tag] = set()
    for row in descriptions_of(state, node):
        tags.update(row.description.tags or (), row.description.job_tags or ())
    for rule in rules_for(config, node):
        tags.update(map(Tag, rule.tags))
        for column in columns_named(state, node) if rule.column_tags else ():
            for glob, names in rule.column_tags.items():
                if fnmatchcase(column.casefold(), glob.casefold()):
                    tags.update(Tag(name, column) for name in names)
    return sorted(tags)


def is_tag(wanted: str, name: str) -> bool:
    """`pii` is also `pii=email` and `class=pii`, in any case."""
    name = name.casefold()
    return wanted.casefold() in (name, *name.split("=", 1))


def first_hand(rows: list[JobDescription], part: str) -> list[JobDescription]:
    """Those that say this part. A reader's copy may be old, so it counts only if no other does."""
    saying = [row for row in rows if getattr(row.description, part) is not None]
    return [row for row in saying if row.role != "reads"] or saying


def rules_for(config: Config, node: Dataset) -> Iterator[DatasetRule]:
    return (rule for rule in config.datasets if matches(rule.match, node.namespace, node.name))
