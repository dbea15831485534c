"""The answer to "what breaks if I drop this"."""

from collections.abc import Iterable
from typing import Any, Literal

from msgspec import Struct, field

from streamproc.model.datasets import Dataset, Job
from streamproc.model.edges import dataset_as_json, job_as_json
from streamproc.model.times import format_time

Verdict = Literal["safe", "breaks", "unknown"]


class CheckTarget(Struct, frozen=True):
    """What someone wants to drop, as they typed it."""

    dataset: str
    column: str | None = None
    namespace: str | None = None


class Dependant(Struct):
    dataset: Dataset
    depth: int
    certain: bool = False
    """False where it depends on the table, and nothing says whether on this column."""
    columns: set[str] = field(default_factory=set)
    whole: bool = False
    """Every row of it may change, as where the column filters or joins."""
    via: set[Dataset] = field(default_factory=set)
    jobs: dict[Job, int | None] = field(default_factory=dict)
    """With the time of each one's last run."""
    marks: list[str] = field(default_factory=list)

    def as_json(self) -> dict[str, Any]:
        return {
            **dataset_as_json(self.dataset),
            "depth": self.depth,
            "certain": self.certain,
            "columns": sorted(self.columns),
            "whole": self.whole,
            "via": [dataset_as_json(source) for source in sorted(self.via)],
            "jobs": [
                job_as_json(j) | {"last_run": format_time(self.jobs[j])} for j in sorted(self.jobs)
            ],
            **dict.fromkeys(self.marks, True),
        }


class Reader(Struct):
    reader: Job
    dataset: Dataset
    columns: list[str]
    last_ms: int
    certain: bool

    def as_json(self) -> dict[str, Any]:
        return {
            "reader": job_as_json(self.reader),
            "dataset": dataset_as_json(self.dataset),
            "columns": self.columns,
            "last_read": format_time(self.last_ms),
            "certain": self.certain,
        }


class Finding(Struct):
    suspect: CheckTarget
    dataset: Dataset | None = None
    column: str | None = None
    reasons: list[str] = field(default_factory=list)
    """Why more may depend on it than is listed as certain."""
    dependants: list[Dependant] = field(default_factory=list)
    readers: list[Reader] = field(default_factory=list)
    left_out: int = 0
    """The jobs and readers that were passed over, as they have not run lately."""
    truncated: bool = False
    watching_since_ms: int | None = None

    @property
    def verdict(self) -> Verdict:
        sure = [each.certain for each in self.dependants] + [r.certain for r in self.readers]
        if any(sure):
            return "breaks"
        return "unknown" if self.reasons or sure else "safe"

    @property
    def title(self) -> str:
        name = self.dataset.name if self.dataset else self.suspect.dataset
        column = self.column or self.suspect.column
        return f"{name}.{column}" if column else name

    def as_json(self) -> dict[str, Any]:
        typed = {"namespace": self.suspect.namespace, "name": self.suspect.dataset}
        return {
            "dataset": dataset_as_json(self.dataset) if self.dataset else typed,
            "column": self.column or self.suspect.column,
            "verdict": self.verdict,
            "reasons": self.reasons,
            "dependants": [each.as_json() for each in self.dependants],
            "readers": [each.as_json() for each in self.readers],
            "left_out": self.left_out,
            "truncated": self.truncated,
        }


def worst(findings: Iterable[Finding]) -> Verdict:
    verdicts = {finding.verdict for finding in findings}
    return "breaks" if "breaks" in verdicts else "unknown" if "unknown" in verdicts else "safe"


def watched_since_ms(findings: Iterable[Finding]) -> int | None:
    return next((f.watching_since_ms for f in findings if f.watching_since_ms is not None), None)


def findings_as_json(findings: list[Finding], since_ms: int | None) -> dict[str, Any]:
    return {
        "verdict": worst(findings),
        "since": format_time(since_ms),
        "watching_since": format_time(watched_since_ms(findings)),
        "findings": [finding.as_json() for finding in findings],
    }
