"""The routes of health. Each first waits for the input that is there, and says what is not read."""

from typing import Annotated

from msgspec import Meta

from streamproc.checks.unprocessed import add_to_description, add_to_health
from streamproc.model.datasets import Dataset
from streamproc.model.times import format_time
from streamproc.queries.base import MAX_PER_PAGE
from streamproc.queries.datasets.describe import DescribeQuery, DescribeResponse, with_run_history
from streamproc.queries.datasets.health import Survey, health_of
from streamproc.queries.datasets.health_queries import HealthNameQuery
from streamproc.queries.datasets.health_responses import (
    DatasetStatus,
    HealthResponse,
    IncidentsResponse,
    StatusesResponse,
)
from streamproc.queries.datasets.incidents import open_incidents
from streamproc.queries.endpoint import (
    NO_GRAPH,
    ApiError,
    Name,
    Parameters,
    TimeText,
    ask_graph,
    endpoint,
    time_parameter,
)
from streamproc.queries.graph.lookup import NO_MATCH, found_or_api_error
from streamproc.queries.responses import DatasetJson, coverage
from streamproc.web.api.unprocessed import backlog_of
from streamproc.web.context import AppContext


class HealthParameters(Parameters, kw_only=True):
    dataset: Name
    namespace: Name | None = None
    now: TimeText = ""


@endpoint("health", "Whether a dataset is sound, and why not", NO_MATCH | NO_GRAPH)
async def get_health(context: AppContext, parameters: HealthParameters) -> HealthResponse:
    now_ms = time_parameter("now", parameters.now)
    backlog = await backlog_of(context)
    lookup = await ask_graph(context, HealthNameQuery(parameters.dataset, parameters.namespace))
    response = await health_of(context, found_or_api_error(lookup), now_ms)
    add_to_health(response, backlog)
    return response


class StatusesParameters(Parameters, kw_only=True):
    dataset: Annotated[list[Name], Meta(min_length=1, max_length=200)]
    namespace: Annotated[list[Name], Meta(description="One for each dataset, in the same order.")]
    now: TimeText = ""


@endpoint("statuses", "The health of several datasets, by their exact names", NO_GRAPH)
async def get_statuses(context: AppContext, parameters: StatusesParameters) -> StatusesResponse:
    if len(parameters.namespace) != len(parameters.dataset):
        raise ApiError(400, "namespace: give one for each dataset")
    datasets = list(map(Dataset, parameters.namespace, parameters.dataset))
    now_ms = time_parameter("now", parameters.now)
    backlog = await backlog_of(context)
    survey = Survey(context, now_ms)
    await survey.read_upstream(list(dict.fromkeys(datasets)))
    statuses = [DatasetStatus(DatasetJson.of(each), *survey.status_of(each)) for each in datasets]
    response = StatusesResponse(
        format_time(survey.now_ms), statuses, **coverage(survey.unavailable)
    )
    add_to_health(response, backlog)
    return response


class IncidentsParameters(Parameters, kw_only=True):
    now: TimeText = ""
    limit: Annotated[int, Meta(ge=1, le=MAX_PER_PAGE)] = 100


@endpoint("incidents", "The open incidents by root cause, the widest first", NO_GRAPH)
async def get_incidents(context: AppContext, parameters: IncidentsParameters) -> IncidentsResponse:
    now_ms = time_parameter("now", parameters.now)
    backlog = await backlog_of(context)
    response = await open_incidents(context, now_ms)
    response.incidents = response.incidents[: parameters.limit]
    response.complete &= response.total <= parameters.limit
    add_to_health(response, backlog)
    return response


class DescribeParameters(HealthParameters, kw_only=True):
    runs: Annotated[int, Meta(ge=1, le=100, description="How many recent runs.")] = 20


@endpoint("describe", "A dataset's owners, tags, columns, jobs and history", NO_MATCH | NO_GRAPH)
async def get_description(context: AppContext, parameters: DescribeParameters) -> DescribeResponse:
    now_ms = time_parameter("now", parameters.now)
    backlog = await backlog_of(context)
    query = DescribeQuery(parameters.dataset, parameters.namespace)
    details = found_or_api_error(await ask_graph(context, query))
    response = await with_run_history(context, details, parameters.runs, now_ms)
    add_to_description(response, backlog)
    return response
