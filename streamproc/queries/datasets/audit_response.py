"""The answer of an audit."""

from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct

from streamproc.queries.graph.derived import GapReason, Masking
from streamproc.queries.graph.trace import Node
from streamproc.queries.responses import DatasetJson, JobJson, PartialResponse

FoundBy = Literal["name", "tag", "dataset tag", "upstream", "downstream"]

_HEADINGS = (
    *("kind", "namespace", "dataset", "column", "found_by", "origin", "sources"),
    *("hashed", "masking", "dropped", "readers", "blind"),
)


class ColumnNameJson(Struct):
    """A column of a dataset. It is null where the dataset's columns are not known."""

    dataset: DatasetJson
    column: str | None

    @staticmethod
    def of(node: Node) -> "ColumnNameJson":
        return ColumnNameJson(DatasetJson.of(node.dataset), node.column or None)

    @property
    def title(self) -> str:
        return f"{self.dataset.name}.{self.column or '*'}"


class ColumnReaderJson(JobJson):
    """A job, query or user. `certain` is false if it reads the table and names no columns."""

    certain: bool

    @property
    def title(self) -> str:
        return self.name if self.certain else f"{self.name} (maybe)"


class GapJson(Struct):
    """An edge that may carry the values unseen: to these `columns`, or with none, to any."""

    source: DatasetJson
    target: DatasetJson
    reason: GapReason
    jobs: list[JobJson]
    columns: list[str]

    @property
    def title(self) -> str:
        why = f"{self.reason}: {', '.join(self.columns)}" if self.columns else self.reason
        return f"{self.source.name} -> {self.target.name} ({why})"


class AuditedColumnJson(ColumnNameJson):
    """A column that holds the data, `depth` links from `origin`, and made directly from `sources`.

    It is `hashed` only if every path to it masks, and none is unknown; `masking` says which do.
    `blind` names the `gaps` that lead into or out of its dataset.
    """

    found_by: FoundBy
    origin: ColumnNameJson
    sources: list[ColumnNameJson]
    depth: int
    hashed: bool
    masking: Masking
    dropped: bool
    readers: list[ColumnReaderJson]
    more_readers: int
    blind: list[str]

    @property
    def reader_titles(self) -> list[str]:
        more = [f"and {self.more_readers:,} more"] if self.more_readers else []
        return [*(each.title for each in self.readers), *more]


class AuditResponse(PartialResponse):
    """It is complete only with no `gaps` and no `reasons`.

    The data may also be in `beyond_gaps`, and in `without_schema`, whose columns are not all known.
    """

    columns: list[AuditedColumnJson]
    gaps: list[GapJson]
    beyond_gaps: list[DatasetJson]
    without_schema: list[DatasetJson]
    truncated: bool
    reasons: list[str]

    @property
    def doubts(self) -> list[str]:
        lanes = (f"the lane {lane} is unavailable: {why}" for lane, why in self.unavailable.items())
        return [*self.reasons, *lanes]

    def csv_rows(self) -> Iterator[Sequence[object]]:
        """A row for each column, and then one for each blind spot, so the file tells it all."""
        yield _HEADINGS
        for each in self.columns:
            yield _row(
                "column",
                each.dataset,
                column=each.column or "*",
                found_by=each.found_by,
                origin=each.origin.title,
                sources="; ".join(source.title for source in each.sources),
                hashed=each.hashed,
                masking=each.masking,
                dropped=each.dropped,
                readers="; ".join(each.reader_titles),
                blind="; ".join(each.blind),
            )
        for gap in self.gaps:
            jobs = "; ".join(job.name for job in gap.jobs)
            yield _row("blind", gap.target, sources=gap.source.name, readers=jobs, blind=gap.title)
        targets = {(gap.target.namespace, gap.target.name) for gap in self.gaps}
        for dataset in self.beyond_gaps:
            if (dataset.namespace, dataset.name) not in targets:
                yield _row("blind", dataset, blind="downstream of a blind spot")
        yield from (_row("blind", each, blind="no schema") for each in self.without_schema)
        yield from (_row("incomplete", None, blind=doubt) for doubt in self.doubts)
        if (scope := self.scope) and (scope.datasets_left_out or scope.jobs_left_out):
            yield _row("scope", None, blind=f"only the scope {scope.name} was audited")


def _row(kind: str, dataset: DatasetJson | None, **cells: object) -> list[object]:
    cells["kind"] = kind
    if dataset:
        cells |= {"namespace": dataset.namespace, "dataset": dataset.name}
    return [cells.get(heading) for heading in _HEADINGS]
