"""Answers questions from a running server or fleet, through its HTTP API."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote, urlencode

import msgspec

from streamproc.client.errors import BadQuestion, ClientError, Refused, Unavailable, error_of
from streamproc.client.pages import AskOnce
from streamproc.client.questions import Question
from streamproc.operations.remote import Credentials, Server, ServerError
from streamproc.queries.endpoint import Parameters
from streamproc.web.endpoint import JOINS_PAGES_HEADER


class Remote:
    """A server, or any worker of a fleet. Its own configuration applies."""

    def __init__(self, server: Server) -> None:
        self._server = server

    @staticmethod
    def at(url: str, token: str | None, headers: Mapping[str, str] | None) -> "Remote":
        if not url.lower().startswith(("http://", "https://")):
            raise BadQuestion("a URL must begin with http:// or https://")
        lines = None if headers is None else "\n".join(map(": ".join, headers.items()))
        try:
            return Remote(Server(url, Credentials.read(token, lines)))
        except ValueError as error:
            raise BadQuestion(str(error)) from None

    def __str__(self) -> str:
        return self._server.shown

    @contextmanager
    def open(self) -> Iterator[AskOnce]:
        yield self._ask

    def _ask(self, question: Question, parameters: Parameters) -> Any:
        try:
            reply = self._server.request(*_request(question, parameters))
            return msgspec.json.decode(reply, type=question.response_type)
        except ServerError as error:
            raise self._error(question, error) from None
        except msgspec.DecodeError:
            raise Unavailable(f"what answers at {self} is not streamproc of this release") from None

    def _error(self, question: Question, error: ServerError) -> ClientError:
        if error.status in (401, 403, 407):
            return Refused(f"{error} In Python, give `token` or `headers` to `connect`.")
        try:
            details = msgspec.json.decode(error.body, type=dict[str, Any])
            message = str(details.pop("error"))
        except (msgspec.DecodeError, KeyError):
            return Unavailable(str(error))
        # A caller must not take a missing route for a missing dataset.
        if error.status is None or "openapi.json" in message:
            return Unavailable(f"{self} cannot answer {question.name}: check its URL and release")
        return error_of(error.status, message, details)


def _request(
    question: Question, parameters: Parameters
) -> tuple[str, bytes | None, dict[str, str]]:
    """Return the path, the body and the headers."""
    path = f"/api/v1/{question.endpoint.path}"
    headers = {JOINS_PAGES_HEADER: "1"}
    if question.endpoint.max_body_mib:
        return path, msgspec.json.encode(parameters), headers | {"Content-Type": "application/json"}
    query = []
    for key, value in msgspec.to_builtins(parameters).items():
        if f"{{{key}}}" in path:
            path = path.replace(f"{{{key}}}", quote(str(value), safe=""))
        elif value is not None and value != question.properties[key].get("default"):
            query += [(key, each) for each in (value if isinstance(value, list) else [value])]
    return f"{path}?{urlencode(query)}", None, headers
