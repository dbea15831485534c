"""Declares JSON endpoints without an HTTP library, so that one can stand beside its query.

`web.endpoint` turns each into a route, and into its part of the OpenAPI document.
"""

from base64 import b64decode
from collections.abc import Awaitable, Callable, Mapping
from functools import wraps
from typing import Annotated, Any, Literal, NamedTuple, Protocol, TypeVar, cast

from msgspec import DecodeError, Meta, Struct, msgpack
from msgspec.structs import replace

from streamproc.config.settings import Config
from streamproc.model.datasets import Dataset
from streamproc.model.lanes import GRAPH_LANE
from streamproc.model.times import parse_time, wall_clock_ms
from streamproc.queries.base import MAX_PER_PAGE, Answers, Query
from streamproc.queries.responses import coverage
from streamproc.queries.scope import LeftOut, joined
from streamproc.queries.unprocessed import NamingDeadLetters

A = TypeVar("A")
S = TypeVar("S")

Text = Annotated[str, Meta(max_length=4096)]
Name = Annotated[Text, Meta(min_length=1)]
TimeText = Annotated[Text, Meta(description="A duration ago, such as 30d, or a time in ISO 8601.")]
AtText = Annotated[Text, Meta(description="Answer as of this event time, or this long ago.")]
ScopeText = Annotated[
    Text,
    Meta(
        description="A scope's name, `all` for everything, or patterns of datasets, with commas "
        "between and `!` before those to exclude. By default, the configuration's default scope."
    ),
]

NO_GRAPH = {503: "The graph's worker does not answer, or is restoring it."}
"""The `errors` of an endpoint that calls `ask_graph`."""


class Lanes(Protocol):
    """Every lane of a state directory, a server or a fleet, wherever it runs."""

    config: Config

    async def ask(self, query: Query[A]) -> Answers[A]: ...


class Deployment(Lanes, Protocol):
    """What an endpoint can reach: the lanes, and the input that has not reached the graph."""

    async def await_backlog(self) -> list[str]:
        """Wait a moment for the input that is there now. Say what is left, or may be."""
        ...

    async def dead_letters_naming(self, datasets: list[Dataset]) -> NamingDeadLetters:
        """This costs a pass over the dead letters, unless `datasets` is empty."""
        ...


class ApiError(Exception):
    """Ends a request with this status and {"error": message}, with any details beside it."""

    def __init__(self, status: int, message: str, **details: object) -> None:
        super().__init__(message)
        self.status = status
        self.details = details


class UnknownScope(ApiError):
    """A request names a scope that the deployment does not have."""

    def __init__(self, reason: str) -> None:
        super().__init__(400, f"scope: {reason}")


class InScope:
    """A deployment whose queries all have one scope. It sums up what they left out."""

    def __init__(self, deployment: Any, scope: str) -> None:
        self._deployment = deployment
        self._scope = scope
        self.left_out: LeftOut | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._deployment, name)

    async def ask(self, query: Query[A]) -> Answers[A]:
        scoped = replace(query, scope=query.scope or self._scope)
        answers: Answers[A] = await self._deployment.ask(scoped)
        if answers.scope_error:
            raise UnknownScope(answers.scope_error)
        self.left_out = joined(self.left_out, answers.left_out)
        return answers


def with_scope(response: A, left_out: LeftOut | None) -> A:
    """Return a response, or an export, that says what its scope left out."""
    result: Any = response
    if left_out is None or not hasattr(result, "scope"):
        return response
    if isinstance(result, Struct):
        result = replace(result, scope=left_out.as_json())
    else:
        more = left_out.more or result.reads_on
        result = result._replace(scope=replace(left_out.as_json(), more=more))
    return cast(A, result)


class Parameters(Struct, forbid_unknown_fields=True, kw_only=True):
    """The base of an endpoint's path and query parameters. A list field may be repeated."""

    scope: ScopeText = ""


class Paged(Parameters, kw_only=True):
    """The parameters of an endpoint that gives a list a page at a time."""

    limit: Annotated[int, Meta(ge=1, le=MAX_PER_PAGE)] = 100
    cursor: Annotated[str, Meta(description="The `next` of the page before.")] = ""

    def start(self, start_type: type[S], first: S) -> S:
        """Return where this page starts: what the cursor encodes, or `first` without a cursor."""
        if not self.cursor:
            return first
        try:
            return msgpack.decode(b64decode(self.cursor, b"-_", validate=True), type=start_type)
        except (ValueError, DecodeError):
            raise ApiError(400, "cursor: it is not a `next` that this list gave") from None


EndpointFunction = Callable[[Any, Any], Awaitable[object]]


class Endpoint(NamedTuple):
    """A route under /api/v1, as the `endpoint` decorator declares it."""

    path: str
    summary: str
    function: EndpointFunction
    errors: Mapping[int, str]
    scope: Literal["read", "admin"]
    max_body_mib: int


def endpoint(
    path: str,
    summary: str,
    errors: Mapping[int, str] | None = None,
    scope: Literal["read", "admin"] = "read",
    max_body_mib: int = 0,
) -> Callable[[EndpointFunction], Endpoint]:
    """Serve `async def f(deployment, parameters) -> Response` as GET /api/v1/`path`.

    The annotation of the second argument is a `Parameters` class, which checks the request. That
    of the result is a response struct, or a union of them. The OpenAPI document describes both,
    and `errors`, which says what each error status means. `scope` is the token that is needed.
    With `max_body_mib` it is a POST, whose parameters are its JSON body.
    """

    def declare(function: EndpointFunction) -> Endpoint:
        @wraps(function)
        async def in_scope(deployment: Deployment, parameters: Parameters) -> object:
            scoped = InScope(deployment, parameters.scope)
            return with_scope(await function(scoped, parameters), scoped.left_out)

        return Endpoint(path, summary, in_scope, errors or {}, scope, max_body_mib)

    return declare


async def ask_graph(deployment: Lanes, query: Query[A]) -> A:
    """Return the graph lane's answer, or end the request with 503 if it gives none."""
    answers = await deployment.ask(query)
    if GRAPH_LANE not in answers.by_lane:
        reason = answers.unavailable.get(GRAPH_LANE, "it is being taken over")
        raise ApiError(503, f"the graph is unavailable: {reason}", **coverage({GRAPH_LANE: reason}))
    return answers.by_lane[GRAPH_LANE]


def time_parameter(name: str, text: str) -> int | None:
    """Return a `TimeText` parameter as epoch milliseconds, or None if it was not given."""
    try:
        return parse_time(text, wall_clock_ms()) if text else None
    except ValueError as error:
        raise ApiError(400, f"{name}: {error}") from None
