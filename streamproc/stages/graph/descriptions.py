"""What each job last said to describe each dataset, and when it gave which columns.

Jobs lanes hold back repeats, so a job's latest time here may be old. Only the times at which what
it says changed can be compared with another job's.
"""

from collections.abc import Iterator
from itertools import groupby, permutations

from msgspec import Struct, msgpack
from msgspec.structs import astuple, replace

from streamproc.model.dataset_facts import Described
from streamproc.model.datasets import Dataset, Job
from streamproc.model.descriptions import NOT_DESCRIBED, Description, Role
from streamproc.model.digests import digest_of
from streamproc.model.schemas import Column
from streamproc.naming.jobs import DBT_NAMESPACE
from streamproc.stages.graph.claim_reader import ClaimReader
from streamproc.stages.graph.dataset_facts import FactHandler
from streamproc.stages.graph.raw_names import RAW_NAMES, name_keys_of
from streamproc.state.keys import text_key
from streamproc.state.tables import State, Table

MAX_JOBS = 200
MAX_SIGHTINGS = 200
MAX_SCHEMAS = 30

Columns = tuple[Column, ...]


class JobDescription(Struct, array_like=True):
    """One job's description of one dataset."""

    job: Job
    role: Role
    description: Description = NOT_DESCRIBED
    times_us: tuple[int, ...] = ()
    """When each part of `description` was said."""
    sightings: list[tuple[int, bytes]] = []
    """When it gave all the columns, in order, each time with their key in `schemas`."""
    schemas: dict[bytes, Columns] = {}

    def schema_changes(self) -> Iterator[tuple[int, Columns]]:
        for digest, same in groupby(self.sightings, key=lambda each: each[1]):
            yield next(same)[0], self.schemas[digest]

    @property
    def has_tags(self) -> bool:
        return bool(self.description.tags or self.description.job_tags)


_DESCRIPTIONS = Table("job-description", JobDescription, large=True, on_rebuild="merge")
"""By name key, and a digest of the job, its part and its role."""

_TAGGED = Table("tagged", bytes, on_rebuild="merge")
"""By the same key, where that row has tags: the name key."""

_COUNTS = Table("job-description-count", int, on_rebuild="merge")
"""By name key: how many rows it has."""


class DescriptionsHandler(FactHandler[Described]):
    """Keeps the latest of each part that a job says. The content breaks a tie."""

    fact_type = Described

    def store(self, fact: Described) -> None:
        name_key, name = self.names.add(fact.dataset)
        if not name.has_schema and (fact.description.owners or fact.description.tags):
            name.has_schema = True  # like a schema, these may be stated only once
            self.names.put(name_key, name)
        key = name_key + digest_of((fact.job.namespace, fact.job.name, fact.part, fact.role))
        row = self.state[_DESCRIPTIONS].get(key)
        if row is None:
            self._make_room(name_key)
            row = JobDescription(fact.job, fact.role)
        had_tags = row.has_tags
        _merge(row, fact)
        self.state[_DESCRIPTIONS].put(key, row)
        self.names.described.add(name.node)
        if row.has_tags and not had_tags:
            self.state[_TAGGED].put(key, name_key)
        elif had_tags and not row.has_tags:
            self.state[_TAGGED].delete(key)

    def forget(self, name_key: bytes) -> None:
        if self.state[_COUNTS].get(name_key):
            self._delete([key for key, _ in self.state[_DESCRIPTIONS].scan(name_key)])
            self.state[_COUNTS].delete(name_key)

    def _make_room(self, name_key: bytes) -> None:
        """The oldest go first, but those with tags or owners last, and readers before writers."""
        count = self.state[_COUNTS].get(name_key) or 0
        if count >= MAX_JOBS:
            ranked = sorted(
                (r.has_tags, bool(r.description.owners), r.role != "reads", max(r.times_us), key)
                for key, r in self.state[_DESCRIPTIONS].scan(name_key)
            )
            self._delete([each[-1] for each in ranked[: MAX_JOBS // 4]])
            count -= MAX_JOBS // 4
        self.state[_COUNTS].put(name_key, count + 1)

    def _delete(self, keys: list[bytes]) -> None:
        for key in keys:
            self.state[_DESCRIPTIONS].delete(key)
            self.state[_TAGGED].delete(key)


FACT_HANDLERS = (DescriptionsHandler,)


def _merge(row: JobDescription, fact: Described) -> None:
    row.job = max(row.job, fact.job)
    parts = list(astuple(row.description))
    times = [*row.times_us, *[-1] * len(parts)][: len(parts)]
    time_us = max(fact.times_us)
    for index, part in enumerate(astuple(fact.description)):
        if part is None or time_us < times[index]:
            continue
        if time_us > times[index] or msgpack.encode(part) > msgpack.encode(parts[index]):
            parts[index], times[index] = part, time_us
    row.description, row.times_us = Description(*parts), tuple(times)
    if columns := fact.description.columns:
        digest = digest_of(columns)
        row.sightings = _thinned(sorted({*row.sightings, *((t, digest) for t in fact.times_us)}))
        schemas = row.schemas | {digest: columns}
        row.schemas = {digest: schemas[digest] for _, digest in row.sightings}


def _thinned(sightings: list[tuple[int, bytes]]) -> list[tuple[int, bytes]]:
    """Keep the latest schemas, with the first and last sighting of each, and the latest others."""
    periods = [list(same) for _, same in groupby(sightings, key=lambda each: each[1])]
    periods = periods[-MAX_SCHEMAS:]
    ends = {end for period in periods for end in (period[0], period[-1])}
    return sorted(ends.union([each for period in periods for each in period][-MAX_SIGHTINGS:]))


def descriptions_of(state: State, node: Dataset) -> list[JobDescription]:
    """Each job's description of a node, under any of its names, in the order of the jobs."""
    rows = (row for key in name_keys_of(state, node) for _, row in state[_DESCRIPTIONS].scan(key))
    in_order = sorted(rows, key=lambda row: (row.job, row.role))
    models = [n for n, r in enumerate(in_order) if (r.job.engine, r.role) == ("dbt", "writes")]
    for manifest, events in permutations(models, 2):
        one, other = in_order[manifest], in_order[events]
        if (
            one.job.name == other.job.name
            and one.job.namespace == DBT_NAMESPACE != other.job.namespace
        ):
            is_newer = max(one.times_us) >= _last_write_us(state, node, other.job)
            older = events if is_newer else manifest
            in_order[older] = _without_model_parts(in_order[older])
    return in_order


def _last_write_us(state: State, node: Dataset, job: Job) -> int:
    claimant = text_key("job", job.namespace, job.name)
    writes = ClaimReader(state).writes_and_drops(node)
    return max((w.run_info.time_us or 0 for w in writes if w.claimant == claimant), default=0)


def _without_model_parts(row: JobDescription) -> JobDescription:
    """dbt's events and its manifest put one model in two namespaces. The later one counts."""
    rest = replace(row.description, owners=None, text=None, column_texts=None, job_tags=None)
    return replace(row, description=rest)


def tagged_nodes(state: State) -> Iterator[Dataset]:
    """The nodes that some event has tagged, or one of whose columns it has. They may repeat."""
    for key, _ in groupby(name_key for _, name_key in state[_TAGGED].scan()):
        if name := state[RAW_NAMES].get(key):
            yield name.node
