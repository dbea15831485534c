"""Whether a dataset is sound, and why not."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache

from streamproc.model.datasets import Dataset, Ref
from streamproc.model.lanes import GRAPH_LANE
from streamproc.model.times import format_time, wall_clock_ms
from streamproc.queries.datasets.health_queries import (
    CauseOwnersQuery,
    JobStatusQuery,
    WalkQuery,
    WritersQuery,
)
from streamproc.queries.datasets.health_responses import (
    Cause,
    HealthResponse,
    Status,
)
from streamproc.queries.datasets.health_rules import (
    Condition,
    Problem,
    condition_of,
    explanations_of,
    is_skipped,
    reached_from,
)
from streamproc.queries.endpoint import (
    Lanes,
    ask_graph,
)
from streamproc.queries.graph.trace import Direction
from streamproc.queries.responses import DatasetJson, coverage

MAX_CAUSES = 100
_KINDS = ("failed", "test", "late")
_PRESENT_MS = 60_000
_TOO_LARGE = "more datasets are connected than `limits.traversal_nodes`"


class Survey:
    """Reads a part of the graph and the runs on it, as of one time."""

    def __init__(self, deployment: Lanes, now_ms: int | None) -> None:
        self._deployment = deployment
        self.now_ms = wall_clock_ms() if now_ms is None else now_ms
        self.past_ms = self.now_ms if self.now_ms < wall_clock_ms() - _PRESENT_MS else None
        self.conditions: dict[Dataset, Condition] = {}
        self.sources: dict[Dataset, list[Dataset]] = {}
        self.unavailable: dict[str, str] = {}
        self._gap = ""
        self.upstream_of = cache(lambda dataset: reached_from([dataset], self.sources))

    async def walk(self, starts: list[Dataset], way: Direction) -> dict[Dataset, list[Dataset]]:
        walk = await ask_graph(self._deployment, WalkQuery(starts, way, self.past_ms))
        neighbours, self._gap = dict(walk.neighbours), walk.gap
        if walk.gap or not reached_from(starts, neighbours).keys() <= neighbours.keys():
            self.unavailable[GRAPH_LANE] = walk.gap or _TOO_LARGE
        return neighbours

    async def read_conditions(self, datasets: list[Dataset], refs: list[Ref]) -> None:
        nodes = await ask_graph(self._deployment, WritersQuery(datasets, refs, self.past_ms))
        names: dict[bytes, set[Dataset]] = defaultdict(set)
        for node in nodes:
            for writer in node.writers:
                names[writer.claimant].add(writer.named)
        answers = await self._deployment.ask(JobStatusQuery(dict(names), self.now_ms))
        self.unavailable |= answers.unavailable
        found = {key: dict(own) for lane in answers.by_lane.values() for key, own in lane.items()}
        for node in nodes:
            if answers.unavailable and any(each.claimant not in found for each in node.writers):
                doubt = f"its runs may be in {min(answers.unavailable)}, which is unavailable"
                self.conditions[node.dataset] = Condition(doubt=doubt, may_hide_trouble=True)
                continue
            statuses = ((w, found.get(w.claimant, {}).get(w.named)) for w in node.writers)
            jobs = [(writer, status) for writer, status in statuses if status]
            self.conditions[node.dataset] = condition_of(node, jobs, self.now_ms)

    async def read_upstream(self, datasets: list[Dataset]) -> None:
        self.sources = await self.walk(datasets, "upstream")
        await self.read_conditions([*datasets, *self.sources], [])

    async def add_owners(self, causes: list[Cause]) -> None:
        query = CauseOwnersQuery([c.dataset.as_dataset() for c in causes])
        for cause, owners in zip(causes, await ask_graph(self._deployment, query), strict=True):
            cause.owner = ", ".join(owners) or None

    def explanations_of(self, problem: Problem) -> Iterator[Problem]:
        return explanations_of(problem, self.conditions, self.upstream_of)

    def is_root(self, problem: Problem) -> bool:
        return problem.kind != "warning" and not any(self.explanations_of(problem))

    def status_of(self, dataset: Dataset) -> tuple[Status, str]:
        """The status, and the reason for it."""
        own = self.conditions[dataset]
        above = [each for each in self.upstream_of(dataset) if each != dataset]
        read = [(each, self.conditions[each]) for each in above if each in self.conditions]
        upstream = [problem for _, condition in read for problem in condition.problems]
        if problems := [each for each in own.problems if not is_skipped(each, upstream)]:
            worst = min(problems, key=lambda each: (_KINDS.index(each.kind), each.order))
            return "late" if worst.kind == "late" else "failed", _in_words(worst)
        if upstream:
            first = min(upstream, key=lambda each: (each.kind == "test", each.order))
            return "stale", f"upstream, on {first.dataset.name}, {_in_words(first)}"
        if own.doubt:
            return "unknown", own.doubt
        for each, condition in read:
            if condition.may_hide_trouble:
                return "unknown", f"upstream, {each.name} is unknown: {condition.doubt}"
        if self._gap or any(each not in self.sources for each in (dataset, *above)):
            return "unknown", self._gap or _TOO_LARGE
        return "ok", "its last run succeeded, and nothing upstream is failed or late"

    def causes_of(self, dataset: Dataset) -> list[Cause]:
        """Roots first. Then runs come before tests and warnings, and the farthest first."""
        towards = self.upstream_of(dataset)
        causes = []
        for each in towards.keys() & self.conditions.keys():
            condition = self.conditions[each]
            for problem in condition.problems + condition.warnings:
                path = [each]
                while path[-1] != dataset:
                    path.append(towards[path[-1]])
                root = self.is_root(problem)
                kind = (problem.kind == "warning", problem.kind == "test")
                order = (not root, kind, -len(path), problem.order)
                causes.append((order, problem.as_cause(path, root=root)))
        return [cause for _, cause in sorted(causes, key=lambda each: each[0])]


def _in_words(problem: Problem) -> str:
    if problem.kind == "test":
        return f"the test {problem.error}"
    verb = "was due" if problem.kind == "late" else "failed"
    return f"{problem.job.name} {verb} at {format_time(problem.time_ms)}"


async def health_of(deployment: Lanes, dataset: Dataset, now_ms: int | None) -> HealthResponse:
    """By the input that has been processed."""
    return await read_health(Survey(deployment, now_ms), dataset)


async def read_health(survey: Survey, dataset: Dataset) -> HealthResponse:
    await survey.read_upstream([dataset])
    own, causes = survey.conditions[dataset], survey.causes_of(dataset)
    await survey.add_owners(causes[:MAX_CAUSES])
    return HealthResponse(
        DatasetJson.of(dataset),
        format_time(survey.now_ms),
        *survey.status_of(dataset),
        last_written=format_time(own.written_ms or None),
        rhythm=own.rhythm.text if own.rhythm else None,
        next_due=format_time(own.rhythm.due_ms) if own.rhythm else None,
        causes=causes[:MAX_CAUSES],
        total_causes=len(causes),
        **coverage(survey.unavailable),
    )
