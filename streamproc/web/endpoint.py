"""Turns a declared endpoint into a route: reads its parameters, and describes it for OpenAPI."""

import re
from functools import cache
from typing import Any, TypeVar, get_args, get_type_hints

import msgspec
from aiohttp.web import HTTPRequestEntityTooLarge, Request, RequestPayloadError, StreamResponse
from msgspec import inspect

from streamproc.model.errors import decoding_fault, problem_and_path
from streamproc.queries.endpoint import ApiError, Endpoint, Paged, Parameters
from streamproc.render.csv_text import csv_lines
from streamproc.web.context import AppContext
from streamproc.web.downloads import (
    DOWNLOAD_CONTENT,
    DOWNLOAD_HEADERS,
    Download,
    download_response,
    link_to_next,
)
from streamproc.web.route import Route, json_response

P = TypeVar("P", bound=Parameters)

JOINS_PAGES_HEADER = "Streamproc-Joins-Pages"
"""With it, a page is `complete` if it lacks nothing but the other pages."""

_FORMATS = ["json", "csv"]
_FORMAT_PARAMETER = {
    "name": "format",
    "in": "query",
    "required": False,
    "schema": {"enum": _FORMATS, "default": "json"},
}


def route_of(endpoint: Endpoint) -> Route:
    """Make an endpoint's route, from its declaration and its function's annotations."""
    _, parameters_type, result_type = get_type_hints(endpoint.function).values()
    result_types = get_args(result_type) or (result_type,)
    is_tabular = hasattr(result_type, "csv_rows") and not endpoint.max_body_mib

    async def handler(context: AppContext, request: Request) -> StreamResponse:
        if endpoint.max_body_mib:
            parameters = await _read_body(request, parameters_type, endpoint.max_body_mib)
            parameters.scope = parameters.scope or request.query.get("scope", "")
        else:
            parameters = read_parameters(request, parameters_type, "format" if is_tabular else "")
        as_csv = is_tabular and _wants_csv(request)
        result = await endpoint.function(context, parameters)
        if as_csv:
            result = _as_csv(result)
        if isinstance(result, Download):
            return download_response(request, result)
        if isinstance(parameters, Paged):
            return _page_response(request, parameters, result)
        return json_response(result)

    success: dict[str, Any] = {"description": endpoint.summary}
    if Download in result_types:
        success |= {"content": DOWNLOAD_CONTENT, "headers": DOWNLOAD_HEADERS}
    elif is_tabular:
        success |= {"content": {"text/csv": DOWNLOAD_CONTENT["text/csv"]}}
        success |= {"headers": DOWNLOAD_HEADERS}
    errors = {str(status): {"description": text} for status, text in endpoint.errors.items()}
    name = "".join(map(str.title, re.findall("[a-z]+", endpoint.path)))
    operation: dict[str, Any] = {
        "operationId": name[0].lower() + name[1:] if endpoint.max_body_mib else f"get{name}",
        "summary": endpoint.summary,
        "responses": {"200": success, **errors},
    }
    path = f"/api/v1/{endpoint.path}"
    json_types = tuple(each for each in result_types if each is not Download)
    if endpoint.max_body_mib:
        return Route("POST", path, endpoint.scope, handler, operation, json_types, parameters_type)
    operation["parameters"] = openapi_parameters(parameters_type, endpoint.path)
    if is_tabular:
        operation["parameters"].append(_FORMAT_PARAMETER)
    return Route("GET", path, endpoint.scope, handler, operation, json_types)


def _wants_csv(request: Request) -> bool:
    form, *more = request.query.getall("format", ["json"])
    if more or form not in _FORMATS:
        raise ApiError(400, "format: give json or csv, once")
    return form == "csv"


def _as_csv(response: Any) -> Download:
    return Download(
        "csv",
        csv_lines(response.csv_rows()),
        getattr(response, "unsettled", None) or None,
        truncated=not getattr(response, "complete", True),
        next_cursor=getattr(response, "next", None),
        scope=getattr(response, "scope", None) or None,
    )


async def _read_body(request: Request, struct_type: type[P], max_mib: int) -> P:
    try:
        body = await request.clone(client_max_size=max_mib * 2**20).read()
        return msgspec.json.decode(body, type=struct_type)
    except HTTPRequestEntityTooLarge:
        raise ApiError(413, f"the body is over {max_mib} MiB") from None
    except (msgspec.DecodeError, RecursionError, UnicodeDecodeError) as error:
        raise ApiError(400, f"body: {decoding_fault(error)}") from None
    except RequestPayloadError:
        raise ApiError(400, "the body is cut off, or not encoded as its headers say") from None


def _page_response(request: Request, parameters: Paged, page: Any) -> StreamResponse:
    """One page of several is not `complete`, even the last, except to a client that joins them."""
    if (page.next or parameters.cursor) and JOINS_PAGES_HEADER not in request.headers:
        page = msgspec.structs.replace(page, complete=False)
    response = json_response(page)
    response.headers["Vary"] = JOINS_PAGES_HEADER
    if page.next:
        response.headers["Link"] = link_to_next(request, page.next)
    return response


def read_parameters(request: Request, struct_type: type[P], without: str = "") -> P:
    """Check a request's path and query parameters against a struct, or end it with 400."""
    given: dict[str, Any] = dict(request.match_info)
    repeatable = _repeatable(struct_type)
    for name, value in request.query.items():
        if without and name == without:
            continue
        if name in repeatable:
            given.setdefault(name, []).append(value)
        elif name in given:
            raise ApiError(400, f"{name}: it is given twice")
        else:
            given[name] = value
    try:
        return msgspec.convert(given, struct_type, strict=False)
    except msgspec.ValidationError as error:
        raise ApiError(400, _parameter_fault(error, struct_type)) from None


def _parameter_fault(error: msgspec.ValidationError, struct_type: type[Parameters]) -> str:
    problem, path = problem_and_path(error)
    name = path.removeprefix("$.")
    schemas = {each["name"]: each["schema"] for each in openapi_parameters(struct_type, "")}
    if choices := schemas.get(name, {}).get("enum"):
        problem = f"Expected {' or '.join(map(str, choices))}"
    # Every parameter is given as text.
    return f"{name or 'parameters'}: {problem.removesuffix(', got text')}"


@cache
def _repeatable(struct_type: type[Parameters]) -> set[str]:
    """Return the names of the parameters that may be repeated."""
    struct = inspect.type_info(struct_type)
    assert isinstance(struct, inspect.StructType)
    return {
        field.encode_name
        for field in struct.fields
        # An `Annotated` field's type is wrapped in its metadata.
        if isinstance(getattr(field.type, "type", field.type), inspect.ListType)
    }


def openapi_parameters(struct_type: type[Parameters], path: str) -> list[dict[str, Any]]:
    """Describe a struct's fields as OpenAPI parameters."""
    schema = msgspec.json.schema(struct_type)["$defs"][struct_type.__name__]
    return [
        {
            "name": name,
            "in": "path" if f"{{{name}}}" in path else "query",
            "required": name in schema["required"],
            "schema": field_schema,
        }
        for name, field_schema in schema["properties"].items()
    ]
