"""The endpoints of health. Nothing is ok while a failure may be in input that was not processed."""

from collections.abc import Sequence
from typing import Annotated

from msgspec import UNSET, Meta

from streamproc.model.datasets import Dataset
from streamproc.model.times import format_time
from streamproc.queries.base import MAX_PER_PAGE
from streamproc.queries.datasets.describe import DescribeQuery, DescribeResponse, with_run_history
from streamproc.queries.datasets.health import Survey, read_health
from streamproc.queries.datasets.health_queries import HealthNameQuery
from streamproc.queries.datasets.health_responses import (
    DatasetStatus,
    HealthResponse,
    IncidentsResponse,
    StatusesResponse,
)
from streamproc.queries.datasets.incidents import open_incidents
from streamproc.queries.datasets.listing import DatasetsQuery
from streamproc.queries.endpoint import (
    NO_GRAPH,
    ApiError,
    Deployment,
    Name,
    Parameters,
    TimeText,
    ask_graph,
    endpoint,
    time_parameter,
)
from streamproc.queries.graph.lookup import NO_MATCH, found_or_api_error
from streamproc.queries.responses import DatasetJson, PartialResponse, coverage

_SEARCHED_DATASETS = (100, 10_000)
"""For incidents. The second search is made only if the first has met a dead letter."""
_MAX_REASONS = 5


class HealthParameters(Parameters, kw_only=True):
    dataset: Name
    namespace: Name | None = None
    now: TimeText = ""


@endpoint("health", "Whether a dataset is sound, and why not", NO_MATCH | NO_GRAPH)
async def get_health(deployment: Deployment, parameters: HealthParameters) -> HealthResponse:
    """Use it when a table is late, empty or wrong.

    `causes` has the failed runs and tests upstream.
    """
    now_ms = time_parameter("now", parameters.now)
    backlog = await deployment.await_backlog()
    lookup = await ask_graph(deployment, HealthNameQuery(parameters.dataset, parameters.namespace))
    return await _health(deployment, found_or_api_error(lookup), now_ms, backlog)


class StatusesParameters(Parameters, kw_only=True):
    dataset: Annotated[list[Name], Meta(min_length=1, max_length=200)]
    namespace: Annotated[list[Name], Meta(description="One for each dataset, in the same order.")]
    now: TimeText = ""


@endpoint("statuses", "The health of several datasets, by their exact names", NO_GRAPH)
async def get_statuses(deployment: Deployment, parameters: StatusesParameters) -> StatusesResponse:
    if len(parameters.namespace) != len(parameters.dataset):
        raise ApiError(400, "namespace: give one for each dataset")
    datasets = list(map(Dataset, parameters.namespace, parameters.dataset))
    now_ms = time_parameter("now", parameters.now)
    backlog = await deployment.await_backlog()
    survey = Survey(deployment, now_ms)
    await survey.read_upstream(list(dict.fromkeys(datasets)))
    statuses = [DatasetStatus(DatasetJson.of(each), *survey.status_of(each)) for each in datasets]
    response = StatusesResponse(
        format_time(survey.now_ms), statuses, **coverage(survey.unavailable)
    )
    await _doubt_ok(deployment, survey, backlog, response, statuses)
    return response


class IncidentsParameters(Parameters, kw_only=True):
    now: TimeText = ""
    limit: Annotated[int, Meta(ge=1, le=MAX_PER_PAGE)] = 100


@endpoint("incidents", "The open incidents by root cause, the widest first", NO_GRAPH)
async def get_incidents(
    deployment: Deployment, parameters: IncidentsParameters
) -> IncidentsResponse:
    """Use it to learn what is broken now, across all datasets."""
    now_ms = time_parameter("now", parameters.now)
    backlog = await deployment.await_backlog()
    response = await open_incidents(deployment, now_ms)
    response.incidents = response.incidents[: parameters.limit]
    response.complete &= response.total <= parameters.limit
    _mark_incomplete(response, backlog or await _rejected_runs(deployment))
    return response


async def _rejected_runs(deployment: Deployment) -> list[str]:
    """Why a dead letter may hold a failure of some known dataset."""
    start = b""
    for limit in _SEARCHED_DATASETS:
        page = await ask_graph(deployment, DatasetsQuery("", start, limit))
        naming = await deployment.dead_letters_naming(page.datasets)
        reasons = [*naming.unread, *naming.reasons(page.datasets).values()]
        if reasons or page.next is None or (page.datasets and not naming.searched):
            return reasons[:_MAX_REASONS]
        start = page.next
    return [
        "there are dead letters, and their text was not searched for more than "
        f"{sum(_SEARCHED_DATASETS):,} datasets; see `streamproc dead-letters`"
    ]


class DescribeParameters(HealthParameters, kw_only=True):
    runs: Annotated[int, Meta(ge=1, le=100, description="How many recent runs.")] = 20


@endpoint("describe", "A dataset's owners, tags, columns, jobs and history", NO_MATCH | NO_GRAPH)
async def get_description(
    deployment: Deployment, parameters: DescribeParameters
) -> DescribeResponse:
    """It also has its description, its health and the changes of its schema."""
    now_ms = time_parameter("now", parameters.now)
    backlog = await deployment.await_backlog()
    query = DescribeQuery(parameters.dataset, parameters.namespace)
    lookup = await ask_graph(deployment, query)
    details = found_or_api_error(lookup)
    health = await _health(deployment, details.response.dataset.as_dataset(), now_ms, backlog)
    response = await with_run_history(deployment, details, parameters.runs, health)
    response.unsettled = lookup.unsettled or UNSET
    return response


async def _health(
    deployment: Deployment, dataset: Dataset, now_ms: int | None, backlog: list[str]
) -> HealthResponse:
    survey = Survey(deployment, now_ms)
    response = await read_health(survey, dataset)
    await _doubt_ok(deployment, survey, backlog, response, [response])
    return response


async def _doubt_ok(
    deployment: Deployment,
    survey: Survey,
    backlog: list[str],
    response: PartialResponse,
    statuses: Sequence[DatasetStatus | HealthResponse],
) -> None:
    """Make ok unknown where a failure may be in the backlog or in a dead letter."""
    ok = [
        (each, survey.upstream_of(each.dataset.as_dataset()))
        for each in statuses
        if each.status == "ok"
    ]
    searched = [] if backlog else sorted({dataset for _, upstream in ok for dataset in upstream})
    naming = await deployment.dead_letters_naming(searched)
    named = naming.reasons(searched)
    doubts = list(backlog)
    for each, upstream in ok:
        nearest = next(([named[dataset]] for dataset in upstream if dataset in named), [])
        if reasons := backlog or nearest or naming.unread:
            each.status, each.reason = "unknown", "; ".join(reasons)
            doubts = doubts or reasons
    _mark_incomplete(response, doubts)


def _mark_incomplete(response: PartialResponse, reasons: list[str]) -> None:
    if reasons:
        response.complete, response.unavailable["input"] = False, "; ".join(reasons)
