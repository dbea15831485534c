"""Passes descriptions on to the graph, and holds back those that a job only repeats.

A repeat cannot be dropped: after A, A and a late B between them, the second A is the latest. So its
time is kept, and is sent as soon as the job says anything else.
"""

from array import array
from collections.abc import Iterable, Iterator

from msgspec import DecodeError, Struct
from msgspec.structs import astuple, replace

from streamproc.model.dataset_facts import Described
from streamproc.model.datasets import Dataset, Job, Ref
from streamproc.model.descriptions import NOT_DESCRIBED, Description, Role, decode_descriptions
from streamproc.model.digests import digest_of
from streamproc.model.messages import Replaced
from streamproc.model.reports import Report
from streamproc.stages.jobs.inference import RunNames
from streamproc.stages.jobs.repeats import Repeats
from streamproc.stages.jobs.sightings import is_job
from streamproc.state.tables import State, Table
from streamproc.state.timers import TimerQueue

JOB_ITSELF = Ref(Dataset("", ""))
"""The dataset of a fact that gives a job's owners. It goes to `directory`, and not to the graph."""

_MAX_FORMS = 4
_MAX_HELD_BYTES = 8 * 100


class _Held(Struct, array_like=True, gc=False):
    """The forms of event that a job may repeat, such as its START and its COMPLETE."""

    sent_us: int = -1
    """The latest time that the graph has been told."""
    times: dict[bytes, bytes] = {}
    """By each form's digest: the packed times of its repeats, which the graph has not been told."""


_HELD = Table("described-again", _Held, on_rebuild="clear", partition_by="claimant")
"""By claimant."""

_FORMS = Table(
    "described-as",
    dict[bytes, list[Described]],
    large=True,
    on_rebuild="clear",
    partition_by="claimant",
)
"""By claimant: the facts of each of those forms. A repeat does not read them."""

_BY_AGE = TimerQueue("described-by-age", bytes, on_rebuild="clear", partition_by="claimant")


def descriptions_in(
    groups: Iterable[Repeats], upserts: Iterable[Replaced], state: State, now_ms: int
) -> Iterator[Described]:
    for upsert in upserts:
        for report in upsert.reports:
            yield from _at(_facts(report), [_time_us(report)])
    rows = state[_HELD]
    for repeats in groups:
        report, claimant = repeats.first, repeats.claimant
        if not report.descriptions:
            continue
        times_us = sorted(set(map(_time_us, repeats.reports)))
        # A manifest's time is compared with other jobs'. Other claimants share their job with
        # other lanes.
        if report.described_us or not is_job(claimant):
            yield from _at(_facts(report), times_us)
            continue
        form = digest_of((report.facts.digest, report.descriptions, _has_written(report)))
        held = rows.get(claimant)
        if held is None:
            held = _Held()
            _BY_AGE.add(state, now_ms, claimant, claimant)
        times = held.times.get(form)
        if times is not None and times_us[0] >= held.sent_us and len(times) < _MAX_HELD_BYTES:
            held.times[form] = times + array("q", times_us).tobytes()
        else:
            yield from _change(state, claimant, held, form, report, times_us)
        rows.put(claimant, held)


def release_old(state: State, until_ms: int, limit: int) -> tuple[list[Described], bool]:
    """Send what has been held since then, and forget it. True if more may be due."""
    due = _BY_AGE.take(state, until_ms, limit)
    released: list[Described] = []
    for claimant in due:
        released += _release(
            state[_HELD].get(claimant) or _Held(), state[_FORMS].get(claimant) or {}
        )
        state[_HELD].delete(claimant)
        state[_FORMS].delete(claimant)
    return released, len(due) == limit


def _change(
    state: State, claimant: bytes, held: _Held, form: bytes, report: Report, times_us: list[int]
) -> list[Described]:
    forms = state[_FORMS].get(claimant) or {}
    facts = _facts(report)
    sent = [*_release(held, forms), *_at(facts, times_us)]
    kept = [(digest, other) for digest, other in forms.items() if _agree(facts, other)]
    if times_us[-1] > held.sent_us:
        held.sent_us = times_us[-1]
        kept.append((form, facts))
    forms = dict(kept[-_MAX_FORMS:])
    held.times = dict.fromkeys(forms, b"")
    state[_FORMS].put(claimant, forms)
    return sent


def _release(held: _Held, forms: dict[bytes, list[Described]]) -> list[Described]:
    released: list[Described] = []
    for form, packed in held.times.items():
        if times := sorted(set(array("q", packed))):
            held.sent_us = max(held.sent_us, times[-1])
            released += _at(forms.get(form, []), times)
    return released


def _at(facts: list[Described], times_us: list[int]) -> list[Described]:
    return [replace(fact, times_us=tuple(times_us)) for fact in facts]


def _agree(facts: list[Described], others: list[Described]) -> bool:
    """Whether neither replaces a part that the other says, under whatever name."""
    said: dict[tuple[object, ...], set[object]] = {}
    for fact in (*facts, *others):
        for part, value in enumerate(astuple(fact.description)):
            if value is not None:
                said.setdefault((fact.dataset.dataset, fact.role, part), set()).add(value)
    return facts == others or all(len(values) == 1 for values in said.values())


def _time_us(report: Report) -> int:
    return max(report.described_us or report.time_us or 0, 0)


def _has_written(report: Report) -> bool:
    return report.phase != "failed" and (report.phase != "running" or report.streaming)


def _facts(report: Report) -> list[Described]:
    try:
        subjects = decode_descriptions(report.descriptions)
    except DecodeError:  # there are none, or a plug-in gave other bytes
        return []
    said = dict.fromkeys(_datasets(report), NOT_DESCRIBED)
    for dataset, role, description in subjects:
        if dataset is None:
            said = {key: _with_job(each, description, key[1]) for key, each in said.items()}
        elif role == "declares" or (dataset, role) in said:  # else it turned out to be no table
            if description.columns and not _has_written(report):
                description = replace(description, columns=None, some_columns=description.columns)
            said[dataset, role] = description
    job = Job(report.job_namespace, report.job_name, report.facts.engine)
    names = RunNames(job, report.facts)
    facts = [
        Described(names.ref(dataset), job, report.part, role, description)
        for (dataset, role), description in said.items()
        if description != NOT_DESCRIBED
    ]
    stated = [each.job_owners for _, _, each in subjects]
    if job.engine == "dbt":  # a model and its table have one owner
        stated += [each.owners for _, role, each in subjects if role == "writes"]
    if lists := [each for each in stated if each is not None]:
        owners = Description(job_owners=tuple(sorted({name for each in lists for name in each})))
        facts.append(Described(JOB_ITSELF, job, report.part, "writes", owners))
    return facts


def _with_job(own: Description, job: Description, role: Role) -> Description:
    tags = None if role == "reads" else job.job_tags
    return replace(own, job_owners=job.job_owners, job_tags=tags)


def _datasets(report: Report) -> Iterator[tuple[Dataset, Role]]:
    facts = report.facts
    for mention in facts.mentions:
        if mention.read:
            yield mention.dataset, "reads"
        if mention.written:
            yield mention.dataset, "writes"
    for statement in facts.statements:
        yield from ((source, "reads") for source in statement.sources)
        if statement.target:
            yield statement.target, "writes"
    for lineage in facts.declared or ():
        if not isinstance(lineage, str):
            yield lineage.target, "writes"
