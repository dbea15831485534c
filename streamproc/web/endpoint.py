"""What the JSON views share. One struct both checks a view's parameters and describes them."""

import re
from base64 import b64decode, urlsafe_b64encode
from collections.abc import Awaitable, Callable, Mapping
from functools import cache
from typing import Annotated, Any, TypeVar

import msgspec
from aiohttp.web import Request, StreamResponse
from msgspec import Meta, Struct, inspect, msgpack

from streamproc.queries.base import MOST_PER_PAGE
from streamproc.web.context import AppContext
from streamproc.web.downloads import EXPORT_CONTENT, EXPORT_HEADERS, Export, export_response
from streamproc.web.route import ApiError, Route, Scope, json_response

C = TypeVar("C")

Json = dict[str, Any]
Text = Annotated[str, Meta(max_length=4096)]


class Parameters(Struct, forbid_unknown_fields=True, kw_only=True):
    pass


P = TypeVar("P", bound=Parameters)


class Paged(Parameters, kw_only=True):
    limit: Annotated[int, Meta(ge=1, le=MOST_PER_PAGE)] = 100
    cursor: Annotated[str, Meta(description="The `next` of the page before.")] = ""

    def start(self, shape: type[C], first: C) -> C:
        if not self.cursor:
            return first
        try:
            return msgpack.decode(b64decode(self.cursor, b"-_", validate=True), type=shape)
        except (ValueError, msgspec.DecodeError):
            raise ApiError(400, "cursor: it is not a `next` that this list gave") from None


def paging(start: object, unavailable: Mapping[str, str]) -> Json:
    """`start` is where the following page begins, or None."""
    cursor = None if start is None else urlsafe_b64encode(msgpack.encode(start)).decode()
    return {"next": cursor, **coverage(unavailable)}


def coverage(unavailable: Mapping[str, str]) -> Json:
    return {"complete": not unavailable, "unavailable": dict(sorted(unavailable.items()))}


def endpoint(
    path: str,
    summary: str,
    shape: type[P],
    answer: Callable[[AppContext, P], Awaitable[Json | Export]],
    fields: Json,
    refusals: Mapping[int, str] | None = None,
    scope: Scope = "read",
    exports: bool = False,
) -> Route:
    """`fields` has the schema of each field that a JSON answer always has."""

    async def handler(context: AppContext, request: Request) -> StreamResponse:
        body = await answer(context, read_parameters(request, shape))
        if isinstance(body, Export):
            return await export_response(request, body)
        return json_response(body)

    schema = {"type": "object", "properties": fields, "required": [*fields]}
    success: Json = {"description": summary, "content": {"application/json": {"schema": schema}}}
    if exports:
        success["content"] |= EXPORT_CONTENT
        success["headers"] = EXPORT_HEADERS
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
    given: Json = dict(request.match_info)
    lists = _lists_of(shape)
    for name, value in request.query.items():
        if name in lists:
            given.setdefault(name, []).append(value)
        elif name in given:
            raise ApiError(400, f"{name}: it is given twice")
        else:
            given[name] = value
    try:
        return msgspec.convert(given, shape, strict=False)
    except msgspec.ValidationError as error:
        fault, _, name = str(error).partition(" - at `$.")
        raise ApiError(400, f"{name.rstrip('`') or 'parameters'}: {fault}") from None


@cache
def _lists_of(shape: type[Parameters]) -> set[str]:
    """The parameters that may be repeated."""
    described = inspect.type_info(shape)
    assert isinstance(described, inspect.StructType)
    return {
        field.encode_name
        for field in described.fields
        if isinstance(getattr(field.type, "type", field.type), inspect.ListType)
    }


def described(shape: type[Parameters], path: str) -> list[Json]:
    schema = msgspec.json.schema(shape)["$defs"][shape.__name__]
    return [
        {
            "name": name,
            "in": "path" if f"{{{name}}}" in path else "query",
            "required": name in schema["required"],
            "schema": its,
        }
        for name, its in schema["properties"].items()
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
