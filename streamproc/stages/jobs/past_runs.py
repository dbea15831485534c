"""Makes the rows of `run_history` from what a run's events said."""

from collections.abc import Iterable, Iterator, Sized

from msgspec import Struct
from msgspec.structs import replace

from streamproc.model.claims import Target, in_part
from streamproc.model.datasets import Job, Ref
from streamproc.model.messages import RunInfo
from streamproc.model.outcomes import NO_OUTCOME, Outcome, RunStatus
from streamproc.model.reports import Facts, Report
from streamproc.model.times import is_plausible
from streamproc.stages.jobs.environments import some_reads
from streamproc.stages.jobs.inference import Claims, RunNames
from streamproc.stages.jobs.repeats import Repeats
from streamproc.stages.jobs.run_history import PastRun, RunHistory, RunTarget
from streamproc.state.keys import number_key, text_key


class Failure(Struct, frozen=True, array_like=True):
    """What the events that failed a run said. They add nothing to its facts."""

    rank: bytes
    time_us: int | None
    engine: str
    parent: str
    targets: tuple[RunTarget, ...]


def with_failure(old: Failure | None, report: Report, run_info: RunInfo) -> Failure:
    named = tuple(intended_targets(report.job_namespace, report.job_name, report.facts))
    new = Failure(run_info.rank, run_info.time_us, report.facts.engine, report.parent, named)
    if old is None:
        return new
    return replace(
        new if new.rank > old.rank else old,
        engine=max(old.engine, new.engine),
        parent=max(old.parent, new.parent),
        targets=distinct_targets(old.targets + named),
    )


def intended_targets(job_namespace: str, job_name: str, facts: Facts) -> Iterator[RunTarget]:
    """What a run with these facts writes if it succeeds."""
    datasets = {each.dataset for each in facts.mentions if each.written}
    datasets.update(each.target for each in facts.declared or ())
    datasets.update(each.target for each in facts.statements if each.target)
    names = RunNames(Job(job_namespace, job_name, facts.engine), facts)
    return (RunTarget(Target(each), names.ref(each)) for each in sorted(datasets))


def inherits_targets(status: str, targets: Sized, outcome: Outcome | None) -> bool:
    """Whether a run failed, and named nothing that it was to write or that it tested."""
    return status in ("failed", "aborted") and not targets and not (outcome and outcome.assertions)


def distinct_targets(targets: Iterable[RunTarget]) -> tuple[RunTarget, ...]:
    """One for each dataset: that with a claim, or else that with the most known of its name."""
    in_order = sorted(
        targets, key=lambda each: (each.target.dataset, each.digest, len(each.ref.tables), each.ref)
    )
    return tuple({each.target.dataset: each for each in in_order}.values())


def add_single_events(history: RunHistory, repeats: Repeats, claims: Claims) -> None:
    """Store each single-event run, unless it neither writes nor tests anything."""
    claimant, pipeline = repeats.claimant, repeats.first.pipeline
    written = tuple(
        RunTarget(in_part(target, pipeline), claim.target, claim.digest, claim.dropped)
        for target, claim in claims.items()
    )
    for report, run_info in zip(repeats.reports, repeats.run_infos, strict=True):
        if row := _single_event_row(report, run_info, written):
            history.put(claimant, *row)


def _single_event_row(
    report: Report, run_info: RunInfo, written: tuple[RunTarget, ...]
) -> tuple[bytes, PastRun] | None:
    outcome = report.outcome or NO_OUTCOME
    time_us, rank = run_info.time_us, run_info.rank
    ended_us = outcome.ended_us
    if ended_us and is_plausible(ended_us // 1000) and time_us in (None, report.time_us):
        time_us = ended_us
        rank = number_key(time_us) + text_key(report.run_id) + report.facts.digest
    elif report.phase == "failed":
        rank += report.facts.digest
    status: RunStatus = "running" if run_info.ongoing else "succeeded"
    status = outcome.status or ("failed" if report.phase == "failed" else status)
    if outcome.intended:
        targets = tuple(RunTarget(Target(each), Ref(each)) for each in outcome.intended)
    elif status == "failed":
        targets = tuple(intended_targets(report.job_namespace, report.job_name, report.facts))
    else:
        targets = written
    # Any other failure may be that of a query, whose job is only its user.
    inherits = inherits_targets(outcome.status, targets, outcome)
    if time_us is None or not (targets or outcome.assertions or inherits):
        return None
    return rank, PastRun(
        outcome.invocation or report.run_id,
        status,
        time_us,
        outcome.started_us or run_info.started_us,
        report.facts.engine,
        targets,
        report.outcome,
        report.parent,
        "events" if report.streaming and report.run_id else "single",
        inherits,
        some_reads(report.facts) if inherits else (),
    )
