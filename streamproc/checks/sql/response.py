"""The judgement of a change, as JSON."""

from msgspec import UNSET, Struct, UnsetType

from streamproc.checks.findings import Verdict
from streamproc.checks.sql.accepted import Acceptance, Review
from streamproc.checks.sql.change import ChangeKind, Consequence, Outcome
from streamproc.model.times import format_time
from streamproc.queries.responses import DatasetJson, JobJson, ScopedResponse


class ConsequenceJson(Struct):
    """What one statement does to one job or reader. `path` leads from `changed` to `dataset`."""

    outcome: Outcome
    change: ChangeKind
    file: str
    line: int
    reason: str
    changed: DatasetJson | None
    changed_column: str | None
    job: JobJson | None
    dataset: DatasetJson | None
    column: str | None
    path: list[DatasetJson]
    last_run: str | None
    owners: list[str] | UnsetType = UNSET
    accepted_because: str | UnsetType = UNSET


class ChangeResponse(ScopedResponse):
    """What changed SQL would break. `reasons` has the doubts that are of no one statement."""

    verdict: Verdict
    files: list[str]
    consequences: list[ConsequenceJson]
    reasons: list[str]
    accepted: list[ConsequenceJson]
    unmatched_acceptances: list[Acceptance]
    since: str | None
    watching_since: str | None
    tests: list[ConsequenceJson]
    truncated: bool
    markdown: str | UnsetType = UNSET
    outside_scope: int | UnsetType = UNSET


def change_response(review: Review, since_ms: int | None) -> ChangeResponse:
    judgement = review.judgement
    return ChangeResponse(
        verdict=judgement.verdict,
        files=review.files,
        consequences=[_consequence_json(each) for each in judgement.consequences],
        reasons=judgement.reasons,
        accepted=[_consequence_json(each, why) for each, why in review.accepted],
        unmatched_acceptances=review.unmatched,
        since=format_time(since_ms),
        watching_since=format_time(judgement.watching_since_ms),
        tests=[_consequence_json(each) for each in judgement.tests],
        truncated=judgement.truncated,
        outside_scope=UNSET if judgement.outside_scope is None else judgement.outside_scope,
    )


def _consequence_json(each: Consequence, because: str | UnsetType = UNSET) -> ConsequenceJson:
    return ConsequenceJson(
        outcome=each.outcome,
        change=each.kind,
        file=each.file,
        line=each.line,
        reason=each.reason,
        changed=DatasetJson.of(each.changed) if each.changed else None,
        changed_column=each.changed_column,
        job=JobJson.of(each.job) if each.job else None,
        dataset=DatasetJson.of(each.dataset) if each.dataset else None,
        column=each.column,
        path=[DatasetJson.of(step) for step in each.path],
        last_run=format_time(each.last_run_ms),
        owners=list(each.owners) or UNSET,
        accepted_because=because,
    )
