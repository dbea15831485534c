"""The open incidents: each root cause, with all that it affects."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct

from streamproc.model.times import format_time
from streamproc.queries.datasets.health import MAX_CAUSES, Survey
from streamproc.queries.datasets.health_queries import MAX_TROUBLED, TroubledQuery
from streamproc.queries.datasets.health_responses import Incident, IncidentsResponse
from streamproc.queries.datasets.health_rules import Neighbours, Problem, is_skipped, reached_from
from streamproc.queries.endpoint import (
    Deployment,
)
from streamproc.queries.responses import DatasetJson, coverage

MAX_AFFECTED = 100


class Effect(Struct):
    """A job's trouble that other trouble explains, as the incident that it would be alone."""

    incident: Incident
    explained_by: list[Problem]


async def open_incidents(deployment: Deployment, now_ms: int | None) -> IncidentsResponse:
    return await read_incidents(deployment, Survey(deployment, now_ms))


async def read_incidents(deployment: Deployment, survey: Survey) -> IncidentsResponse:
    """All of them. For the present, it reads only the jobs in trouble and what is below them."""
    answers = await deployment.ask(TroubledQuery(survey.now_ms, survey.past_ms is not None))
    survey.unavailable |= answers.unavailable
    found = {lane: refs for lane, refs in answers.by_lane.items() if refs is not None}
    if not (found or answers.unavailable):
        survey.unavailable["runs"] = "no run is known yet"
    for lane, refs in found.items():
        if len(refs) > MAX_TROUBLED:
            survey.unavailable[lane] = f"only {MAX_TROUBLED:,} of its datasets in trouble were read"
    await survey.read_conditions([], [ref for refs in found.values() for ref in refs])
    troubled = [dataset for dataset, own in survey.conditions.items() if own.problems]

    # Every path between two datasets in trouble is below the first, so no walk upstream is needed.
    targets = await survey.walk(troubled, "downstream")
    for source, ends in targets.items():
        for end in ends:
            survey.sources.setdefault(end, []).append(source)
    problems = (each for dataset in troubled for each in survey.conditions[dataset].problems)
    roots = filter(survey.is_root, problems)
    incidents = [_incident(group, targets) for group in _by_incident(roots)]
    incidents.sort(key=lambda each: (-each.reach, each.since_ms, each.id))
    await survey.add_owners([cause for each in incidents for cause in each.causes])
    now = format_time(survey.now_ms)
    return IncidentsResponse(now, incidents, len(incidents), **coverage(survey.unavailable))


def _by_incident(roots: Iterable[Problem]) -> Iterable[list[Problem]]:
    groups: dict[str, list[Problem]] = defaultdict(list)
    for problem in roots:
        groups[problem.incident].append(problem)
    return groups.values()


async def effects_in(survey: Survey) -> list[Effect]:
    """After `read_incidents`: the other problems, each after those that explain it."""
    problems: dict[str, list[Problem]] = defaultdict(list)
    above: dict[str, list[Problem]] = defaultdict(list)
    for dataset in sorted(survey.conditions, key=lambda each: len(survey.upstream_of(each))):
        for problem in survey.conditions[dataset].problems:
            others = list(survey.explanations_of(problem))
            if others and not is_skipped(problem, others):
                problems[problem.incident].append(problem)
                above[problem.incident] += others
    effects = [Effect(_incident(own, {}), above[key]) for key, own in problems.items()]
    causes = [cause for each in effects for cause in each.incident.causes]
    for cause in causes:
        cause.root = False
    await survey.add_owners(causes)
    return effects


def _incident(problems: list[Problem], targets: Neighbours) -> Incident:
    problems.sort(key=lambda each: (each.kind == "late", each.order))
    affected = list(reached_from([each.dataset for each in problems], targets))
    return Incident(
        problems[0].incident,
        "late" if problems[0].kind == "late" else "failed",
        DatasetJson.of(problems[0].dataset),
        [each.as_cause([each.dataset], root=True) for each in problems[:MAX_CAUSES]],
        reach=len(affected),
        affected=[DatasetJson.of(each) for each in affected[:MAX_AFFECTED]],
        truncated=len(affected) > MAX_AFFECTED or len(problems) > MAX_CAUSES,
        since_ms=min(each.noticed_ms for each in problems),
    )
