"""Turns a declared endpoint into a route: reads its parameters, and describes it for OpenAPI."""

import re
from collections.abc import Awaitable, Callable, Mapping
from functools import cache
from typing import Any, TypeVar, get_args, get_type_hints

import msgspec
from aiohttp.web import Request, StreamResponse
from msgspec import inspect

from streamproc.queries import responses
from streamproc.queries.endpoint import ApiError, Endpoint
from streamproc.queries.endpoint import Paged as Paged
from streamproc.queries.endpoint import Parameters as Parameters
from streamproc.queries.endpoint import Text as Text
from streamproc.web.context import AppContext
from streamproc.web.downloads import DOWNLOAD_CONTENT, DOWNLOAD_HEADERS, Download, download_response
from streamproc.web.route import Route, Scope, json_response

P = TypeVar("P", bound=Parameters)

Json = dict[str, Any]


def route_of(endpoint: Endpoint) -> Route:
    """Make an endpoint's route, from its declaration and its function's annotations."""
    _, parameters_type, result_type = get_type_hints(endpoint.function).values()
    result_types = get_args(result_type) or (result_type,)

    async def handler(context: AppContext, request: Request) -> StreamResponse:
        result = await endpoint.function(context, read_parameters(request, parameters_type))
        if isinstance(result, Download):
            return await download_response(request, result)
        return json_response(result)

    success: Json = {"description": endpoint.summary}
    if Download in result_types:
        success |= {"content": DOWNLOAD_CONTENT, "headers": DOWNLOAD_HEADERS}
    errors = {str(status): {"description": text} for status, text in endpoint.errors.items()}
    operation = {
        "operationId": "get" + "".join(map(str.title, re.findall("[a-z]+", endpoint.path))),
        "summary": endpoint.summary,
        "parameters": described(parameters_type, endpoint.path),
        "responses": {"200": success, **errors},
    }
    json_types = tuple(each for each in result_types if each is not Download)
    return Route("GET", f"/api/v1/{endpoint.path}", endpoint.scope, handler, operation, json_types)


def paging(start: object, unavailable: Mapping[str, str]) -> Json:
    """`start` is where the following page begins, or None."""
    return dict(responses.paging(start, unavailable))


def coverage(unavailable: Mapping[str, str]) -> Json:
    return dict(responses.coverage(unavailable))


def endpoint(
    path: str,
    summary: str,
    shape: type[P],
    answer: Callable[[AppContext, P], Awaitable[Json | Download]],
    fields: Json,
    refusals: Mapping[int, str] | None = None,
    scope: Scope = "read",
    exports: bool = False,
) -> Route:
    """`fields` has the schema of each field that a JSON answer always has."""

    async def handler(context: AppContext, request: Request) -> StreamResponse:
        body = await answer(context, read_parameters(request, shape))
        if isinstance(body, Download):
            return await download_response(request, body)
        return json_response(body)

    schema = {"type": "object", "properties": fields, "required": [*fields]}
    success: Json = {"description": summary, "content": {"application/json": {"schema": schema}}}
    if exports:
        success["content"] |= DOWNLOAD_CONTENT
        success["headers"] = DOWNLOAD_HEADERS
    operation = {
        "operationId": "get" + "".join(map(str.title, re.findall("[a-z]+", path))),
        "summary": summary,
        "parameters": described(shape, path),
        "responses": {
            "200": success,
            **{str(status): {"description": why} for status, why in (refusals or {}).items()},
        },
    }
    return Route("GET", f"/api/v1/{path}", scope, handler, operation)


def read_parameters(request: Request, shape: type[P]) -> P:
    """Check a request's path and query parameters against a struct, or end it with 400."""
    given: Json = dict(request.match_info)
    repeatable = _repeatable(shape)
    for name, value in request.query.items():
        if name in repeatable:
            given.setdefault(name, []).append(value)
        elif name in given:
            raise ApiError(400, f"{name}: it is given twice")
        else:
            given[name] = value
    try:
        return msgspec.convert(given, shape, strict=False)
    except msgspec.ValidationError as error:
        problem, _, name = str(error).partition(" - at `$.")
        raise ApiError(400, f"{name.rstrip('`') or 'parameters'}: {problem}") from None


@cache
def _repeatable(shape: type[Parameters]) -> set[str]:
    """Return the names of the parameters that may be repeated."""
    struct = inspect.type_info(shape)
    assert isinstance(struct, inspect.StructType)
    return {
        field.encode_name
        for field in struct.fields
        # An `Annotated` field's type is wrapped in its metadata.
        if isinstance(getattr(field.type, "type", field.type), inspect.ListType)
    }


def described(shape: type[Parameters], path: str) -> list[Json]:
    """Describe a struct's fields as OpenAPI parameters."""
    schema = msgspec.json.schema(shape)["$defs"][shape.__name__]
    return [
        {
            "name": name,
            "in": "path" if f"{{{name}}}" in path else "query",
            "required": name in schema["required"],
            "schema": field_schema,
        }
        for name, field_schema in schema["properties"].items()
    ]


def object_of(**types: str) -> Json:
    """A schema. "string null" is either."""
    properties = {name: {"type": kinds.split()} for name, kinds in types.items()}
    return {"type": "object", "properties": properties, "required": [*types]}


def list_of(**types: str) -> Json:
    return {"type": "array", "items": object_of(**types)}


COVERAGE: Json = {
    "complete": {"type": "boolean", "description": "False if a part could not be read."},
    "unavailable": {"type": "object", "additionalProperties": {"type": "string"}},
}
PAGING: Json = {"next": {"type": ["string", "null"]}, **COVERAGE}
