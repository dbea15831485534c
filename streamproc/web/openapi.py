"""The OpenAPI document, put together from what each route says of itself."""

from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any

from aiohttp.web import Request, StreamResponse
from msgspec.json import schema_components

from streamproc.web.context import AppContext
from streamproc.web.route import Route, json_response

_ERROR = {"type": "object", "properties": {"error": {"type": "string"}}, "required": ["error"]}
_ERROR_BODY = {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}}
_OPERATION = {
    "operationId": "getOpenApi",
    "summary": "This description",
    "responses": {"200": {"description": "An OpenAPI 3.1 document."}},
}


def route_describing(routes: Sequence[Route]) -> Route:
    """Make the document's route. It reads `routes` at each request, so it can be among them."""

    async def handler(context: AppContext, request: Request) -> StreamResponse:
        return json_response(_document(routes))

    return Route("GET", "/api/v1/openapi.json", "read", handler, _OPERATION)


def _document(routes: Sequence[Route]) -> dict[str, Any]:
    types = [each for route in routes for each in route.response_types]
    types += [route.request_type for route in routes if route.request_type]
    references, components = schema_components(types, ref_template="#/components/schemas/{name}")
    schemas = dict(zip(types, references, strict=True))
    paths: dict[str, dict[str, Any]] = {}
    for route in routes:
        if route.operation:
            paths.setdefault(route.path, {})[route.method.lower()] = _operation(route, schemas)
    schemes = {
        scope: {"type": "http", "scheme": "bearer", "description": f"web.{scope}_token, if set."}
        for scope in sorted({route.scope for route in routes} - {"page", "open"})
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "streamproc", "version": version("streamproc")},
        "paths": paths,
        "components": {"schemas": {"Error": _ERROR, **components}, "securitySchemes": schemes},
    }


def _operation(route: Route, schemas: Mapping[type, Any]) -> dict[str, Any]:
    """Complete a route's operation with its schema, its tokens and the errors that all share."""
    declared = route.operation or {}
    responses: dict[str, Any] = {
        "403": {"description": "From another site's page, or the route is closed."}
    }
    if route.scope != "open":
        responses["401"] = {"description": "The token is missing or wrong."}
    if declared.get("parameters"):
        responses["400"] = {"description": "The error names the parameter and the cause."}
    responses = {
        status: {"content": _ERROR_BODY, **response} if status.startswith("4") else response
        for status, response in sorted((responses | declared["responses"]).items())
    }
    if route.response_types:
        choices = [schemas[each] for each in route.response_types]
        schema = choices[0] if len(choices) == 1 else {"anyOf": choices}
        content = {"application/json": {"schema": schema}, **responses["200"].get("content", {})}
        responses["200"] = {**responses["200"], "content": content}
    if route.request_type:
        content = {"application/json": {"schema": schemas[route.request_type]}}
        declared = {**declared, "requestBody": {"required": True, "content": content}}
    scopes = {"open": [], "read": ["read", "admin"]}.get(route.scope, [route.scope])
    return {**declared, "responses": responses, "security": [{scope: []} for scope in scopes]}
