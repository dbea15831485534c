"""A report is one parsed event, whatever its format."""

import re
from functools import cached_property
from typing import Final, Literal

from msgspec import Struct
from msgspec.structs import astuple

from streamproc.model.dataset_facts import AnyDatasetFact
from streamproc.model.datasets import Dataset, Link
from streamproc.model.digests import digest_of
from streamproc.model.outcomes import Outcome
from streamproc.model.partitions import PartitionValues
from streamproc.model.plans import Statement
from streamproc.model.schemas import Schema

RunPhase = Literal["running", "complete", "failed", "whole", "unstated"]
"""How far an event's run has come. "whole" is a single-event run, which cannot fail later.

"unstated" is an event that does not say. Its lineage counts unless the run fails.
"""

EdgeFacet = Literal["lineage", "columnLineage", "lifecycleStateChange"]
"""An OpenLineage facet from which claims are made."""

WriteMode = Literal["", "creates", "defines", "overwrites", "replaces"]
"""What a write does to its target's earlier data. Empty if it only adds, or if that is not known.

"overwrites" may be of some partitions only. "replaces" is of the whole table. "defines" is for
SQL that gives the table's whole definition, from a producer that says nothing else.
"""

FROM_TEXT: Final = "text"
"""As `Report.pipeline`: only its text gave its lineage. A newer report ends it, not the reverse."""

DELETED: Final = ""
"""As `Facts.declared`: the event withdraws the lineage that earlier ones stated."""

ANY_NAMESPACE = "@any"
"""The namespace of a table that only a statement's text names."""

RUN_OUTPUT = Dataset(ANY_NAMESPACE, "@output")
"""In `Facts.queries`: the only output of the run."""

ENGINES_WITH_PLANS = ("spark", "hive", "flink", "trino")
"""Their column lineage comes from a query's plan, and not from its text."""

EMPTY_WRITE = "empty write"
"""Why an event has no lineage: it wrote something, and its engine could not say from what."""


class Input(Struct, frozen=True, order=True, array_like=True, gc=False):
    """One source of a target, with its column links."""

    source: Dataset
    links: tuple[Link, ...] = ()


class Lineage(Struct, frozen=True, order=True, array_like=True, gc=False):
    """Every source of one target. With no inputs, it states that the target has none."""

    target: Dataset
    inputs: tuple[Input, ...]


class Symlink(Struct, frozen=True, order=True, array_like=True, gc=False):
    """Says that a path is the storage of a table, so that both names are one node."""

    path: Dataset
    table: Dataset
    weak: bool = False
    """The table is named in a filesystem's namespace, not a metastore's."""


class Lifecycle(Struct, frozen=True, array_like=True):
    """What a run did to a dataset itself, as in OpenLineage's `lifecycleStateChange`."""

    change: str
    """CREATE, ALTER, OVERWRITE, TRUNCATE, DROP or RENAME; empty where the facet was deleted."""
    previous: Dataset | None = None
    """The name before a rename."""


TEMPORARY = Lifecycle("@temporary")
"""One of the run's `queries` made the table, which ends with its session."""


class Mount(Struct, frozen=True, order=True, array_like=True):
    """A folder such as `/mnt/lake`, and the URL of the storage that is mounted there."""

    point: str
    source: str


class TablePattern(Struct, frozen=True, array_like=True):
    """How a Paimon CDC sink chooses upstream tables, and names the tables that it writes."""

    include_databases: str = ".*"
    include_tables: str = ".*"
    exclude_databases: str | None = None
    exclude_tables: str | None = None
    case_sensitive: bool | None = None
    """None where the catalog decides, and the event does not say."""
    merge_shards: bool = True
    prefix: str = ""
    suffix: str = ""
    prefix_by_database: tuple[tuple[str, str], ...] = ()
    suffix_by_database: tuple[tuple[str, str], ...] = ()
    renamed: tuple[tuple[str, str], ...] = ()


class Mention(Struct, frozen=True, array_like=True, gc=False):
    """What an event says about one dataset.

    In the facets, None means "not said", so another event of the run may say it. An empty
    value replaces what was said before.
    """

    dataset: Dataset
    read: bool = False
    written: bool = False
    column_lineage: tuple[Input, ...] | None = None
    symlinks: tuple[Symlink, ...] | None = None
    lifecycle: Lifecycle | None = None
    schema: tuple[str, ...] | None = None
    """The names of its columns, sorted, and dotted where they are nested."""
    columns_read: tuple[str, ...] = ()
    """The columns that a query with no output is known to have used."""
    pattern: TablePattern | None = None
    """Set where the dataset, such as `ods.*`, is a pattern for tables."""


class Facts(Struct, frozen=True, array_like=True, dict=True):
    """The part of an event that a rerun repeats: no ids, times, counts or literals.

    Claims are inferred from this alone. Keep every tuple sorted, so that equal facts have equal
    digests.
    """

    engine: str = ""
    mentions: tuple[Mention, ...] = ()
    declared: tuple[Lineage, ...] | Literal[""] | None = None
    """Lineage stated in full, or `DELETED`."""
    mounts: tuple[Mount, ...] | None = None
    statements: tuple[Statement, ...] = ()
    """The run's SQL, in its own order. Their tables need no mention."""
    from_plan: bool = False
    """The engine gave its lineage from its own plan, so `statements` only add to that."""
    queries: tuple[Statement, ...] = ()
    """Statements that mean something only with the run's other events, which name their tables."""
    selected_only: bool = False
    """Its column lineage is known to leave out some uses, as early releases for Spark do."""

    @property
    def is_explicit(self) -> bool:
        """Whether lineage is stated, even as none, so that nothing is inferred from mentions."""
        return isinstance(self.declared, tuple)

    @cached_property
    def changes_data(self) -> bool:
        """Whether it names a dataset that is written, made or dropped."""
        writes = any(each.written or each.lifecycle for each in self.mentions)
        return writes or any(each.target for each in self.statements)

    @cached_property
    def digest(self) -> bytes:
        return digest_of(self.digested)

    @property
    def digested(self) -> tuple[object, ...]:
        """Facts with no SQL have the digests that formats 1 and 2 stored."""
        fields = astuple(self)
        if self.selected_only:
            return fields
        return fields[:7] if self.statements or self.queries else fields[:4]


class Partition(Struct, frozen=True, order=True, array_like=True, gc=False):
    """One partition that an event says was written."""

    dataset: Dataset
    values: PartitionValues


JobName = tuple[str, str]
"""A job's namespace and name."""

ScheduleWindow = tuple[int, int | None]
"""The start and end of the scheduled period that a run is for, in epoch seconds."""


_CHECKOUT = re.compile(r"\A(?:Workspace/)?Repos/\.internal/[^/]+/[0-9a-f]{40}/")
"""Where a job puts a notebook that it takes from Git. It changes with each commit."""


class RunContext(Struct, frozen=True, order=True, array_like=True):
    """Where on Databricks a run took place. A part that its event does not tell is empty."""

    notebook: str = ""
    job_id: str = ""
    task: str = ""

    @property
    def part(self) -> str:
        """What tells its runs from others of the same job name: the notebook, or else the job."""
        if self.notebook:
            return _CHECKOUT.sub("", self.notebook)
        return f"{self.job_id}/{self.task}" if self.job_id else ""


class Report(Struct, frozen=True, array_like=True, gc=False):
    """What one event says about one run of one job."""

    job_namespace: str
    job_name: str
    run_id: str
    """Empty where the format has none."""
    time_us: int | None
    """Event time in epoch microseconds. A report with none ranks below all that have one."""
    phase: RunPhase
    facts: Facts
    streaming: bool = False
    """A streaming run makes claims from its first event, and keeps them if it fails."""
    partitions: tuple[Partition, ...] = ()
    lists_columns: bool = False
    """Its `columns_read` are all that it read, so none means that it only counted rows."""
    defines_view: bool = False
    """Its target is a view."""
    run_context: RunContext | None = None
    schedule_window: ScheduleWindow | None = None
    dataset_facts: tuple[AnyDatasetFact, ...] = ()
    """For the graph stage, whether or not the run completes. Each has a bare `Ref(dataset)`."""
    started_us: int | None = None
    """When a single-event run began, if its record says."""
    overwritten: tuple[Dataset, ...] = ()
    """The outputs that its statement overwrites: in their `partitions`, or else whole."""
    removed: tuple[Partition, ...] = ()
    """What its statement truncates or drops. A key may end in a comparison, as in `dt<`."""
    facet: EdgeFacet | None = None
    """For a dataset event: the facet that its lineage comes from."""
    withdraws: tuple[EdgeFacet, ...] = ()
    """For a job or dataset event: the facets whose earlier claims go, on whatever target."""
    schemas: tuple[Schema, ...] = ()
    """They count unless this event is a failure, whatever becomes of its run."""
    part: str = ""
    """Set where it tells of one part of its job's work, and replaces only that part's claims."""
    parent: str = ""
    """The id of the run that its own is a part of."""
    modes: tuple[tuple[Dataset, WriteMode], ...] = ()
    """The outputs that it does not only add to."""
    pipeline: str = ""
    """Tells apart the pipelines that have its job's name, where its event can."""
    outcome: Outcome | None = None
    descriptions: bytes = b""
    """Owners, tags and the like, from `encode_descriptions`. They count even if the run fails."""
    described_us: int | None = None
    """When `descriptions` were true, if not at `time_us`."""
    started_by: tuple[JobName, ...] = ()
    """Its job's parent, and then the root of the pipeline if that is another job."""
    retires: str = ""
    """If set, it tells of no run: an operator ended the job at its time, for this reason."""


_DIGESTED_FIELDS = 12


def digest_of_reports(reports: tuple[Report, ...]) -> bytes:
    """A digest that may be stored: it leaves out every field after a report's first twelve."""
    fields = (astuple(report)[:_DIGESTED_FIELDS] for report in reports)
    return digest_of([[f.digested if isinstance(f, Facts) else f for f in own] for own in fields])


class Parsed(Struct, frozen=True, gc=False):
    """All that one event gave. A Hive multi-insert gives a report per target."""

    reports: tuple[Report, ...]
    no_lineage: str | None = None
    """Why the event has no lineage, as a short fixed phrase that is counted: "select"."""
    unread: tuple[str, str] | None = None
    """The cause and message of a fault in one part. It is a dead letter, yet its reports count."""
