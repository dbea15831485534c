"""What is known about a dataset beside its lineage, as messages to the graph stage.

A dataset fact makes no edge, and competes in no slot. The graph stage may get one any number of
times and in any order, and must store the same result.

To add a kind, subclass `DatasetFact` with an unused tag (`messages` has others), and add it to
`AnyDatasetFact`. A format puts it in `Report.dataset_facts`, the jobs stage passes it on, and a
`FactHandler` in the graph stage stores it. Older workers cannot read a new tag, so the release
that adds one must raise `FORMAT_VERSION`.
"""

from typing import Literal

from msgspec import Struct

from streamproc.model.datasets import Dataset, Job, Ref
from streamproc.model.descriptions import Description, Role
from streamproc.model.partitions import PartitionValues
from streamproc.model.schemas import Column, ColumnChange, RunStatement


class DatasetFact(Struct, frozen=True, array_like=True, gc=False):
    """The base of every kind of fact."""

    dataset: Ref


class ColumnsSeen(DatasetFact, frozen=True, tag=15):
    """A run named a dataset, and these columns of it, in its lineage or its schema."""

    columns: tuple[str, ...]
    is_view: bool = False
    """Engines report the use of a view as that of its tables, so its own users are unknown."""


class Read(DatasetFact, frozen=True, tag=16):
    """A run read a dataset, and made no lineage of it: a query, or a job with no output."""

    reader: Job
    columns: tuple[str, ...] | None
    """None where the engine does not say."""
    time_ms: int
    run_id: str = ""
    """Empty where one message covers several runs."""
    ongoing: bool = False
    """The reader is a streaming run that has not completed."""
    from_sql: bool = False
    """It is known from the query's text, which names a view and not the view's tables."""
    statement: RunStatement | None = None
    """Set where only schemas can tell which other columns it used."""


class Wrote(DatasetFact, frozen=True, tag=17):
    """A run that completed wrote these partitions."""

    partitions: tuple[PartitionValues, ...]
    run: bytes
    """A digest that identifies the run."""
    time_us: int | None
    undone: bool = False
    """The write is taken back, usually because the run turned out to have failed."""
    started_us: int | None = None
    """When the run began, if that was before `time_us`."""


ClearedBy = Literal["overwrite", "removal", "failed overwrite", "unfinished run"]
"""What ended a partition's earlier data. The first two have completed."""


class Cleared(DatasetFact, frozen=True, tag=22):
    """A run overwrote or removed these partitions, or began to. `()` is the whole dataset."""

    partitions: tuple[PartitionValues, ...]
    by: ClearedBy
    run: bytes
    """A digest that identifies the run. A later fact of the run replaces an earlier one."""
    time_us: int | None
    started_us: int | None = None
    undone: bool = False


UseKind = Literal["completed", "streaming", "started", "failed", "statement", "query"]
"""What shows a use: a run's claims, one event of a run, or only the text of a write or a query."""

DAYS_KEPT = 32
"""How many of the latest days of one use are kept."""


class Used(DatasetFact, frozen=True, tag=18):
    """A run had a dataset as an input, whatever its outcome, its rank and its target."""

    job: Job
    kind: UseKind
    columns: tuple[str, ...] | None
    """None where it may have used any."""
    days: tuple[int, ...]
    """In order, as `day_of` gives them. Empty for an event with no time."""
    feeds_itself: bool = False
    """The run wrote nothing from it but the dataset itself, or the use is by its own test."""
    run_id: str = ""
    """Empty where this covers several runs."""
    group: bytes = b""
    """Set where the runs repeat. `UsedAgain` then gives their further days under this digest."""
    statement: RunStatement | None = None
    """Set where `columns` is None only for want of schemas."""


SchemaKind = Literal["stale", "stated", "defined", "altered"]
"""How a schema is known. Of those of one time, the later kind is taken to be the later schema."""


class SchemaSeen(DatasetFact, frozen=True, tag=60):
    """A table had this schema at these times. It has `columns`, a `statement` or `changes`."""

    kind: SchemaKind
    columns: tuple[Column, ...] = ()
    statement: RunStatement | None = None
    """A definition whose columns depend on the schemas of its sources."""
    changes: tuple[ColumnChange, ...] = ()
    step: int = 0
    """Orders the `changes` of one script."""
    times_us: tuple[int, ...] = ()
    """0 for an event with no time."""


class Described(DatasetFact, frozen=True, tag=85):
    """A job's events described a dataset so, at these times."""

    job: Job
    part: str
    """As in `Report`."""
    role: Role
    description: Description
    times_us: tuple[int, ...] = ()


class Attempted(DatasetFact, frozen=True, tag=75):
    """A job tested a dataset, or failed to write it, so its runs bear on the dataset's health."""

    claimant: bytes
    named: Dataset
    """The dataset as the job's history has it."""
    is_test: bool = False


AnyDatasetFact = Attempted | Described | Used | ColumnsSeen | Read | Wrote | Cleared | SchemaSeen
