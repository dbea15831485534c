"""The exceptions of the Python client. A folder and a server raise the same ones."""

from collections.abc import Mapping
from typing import Any

_SUGGESTIONS_SHOWN = 10


class ClientError(Exception):
    """A question got no answer. `details` has the other keys of the HTTP API's error."""

    def __init__(self, message: str, details: Mapping[str, Any] | None = None) -> None:
        super().__init__(message)
        self.details = dict(details or {})

    @property
    def suggestions(self) -> list[Any]:
        """What may have been meant: column names, or dicts with `name` and `namespace`."""
        keys = ("choices", "near", "columns")
        return next((list(self.details[key]) for key in keys if self.details.get(key)), [])

    def __str__(self) -> str:
        message = super().__str__()
        if not self.suggestions:
            return message
        shown = ", ".join(map(_label, self.suggestions[:_SUGGESTIONS_SHOWN]))
        more = len(self.suggestions) - _SUGGESTIONS_SHOWN
        return f"{message}. Try: {shown}" + (f", or {more} more" if more > 0 else "")


class BadQuestion(ClientError, ValueError):
    """An argument is wrong."""


class NotFound(ClientError, LookupError):
    """Nothing has that name. See `suggestions`."""


class Ambiguous(ClientError, LookupError):
    """Several things have that name. See `suggestions`."""


class Refused(ClientError):
    """The server, or a proxy before it, did not accept the token or the headers."""


class Unavailable(ClientError):
    """The state cannot be read, or the server does not answer. It may help to ask again."""


_BY_STATUS = {401: Refused, 403: Refused, 404: NotFound, 407: Refused, 409: Ambiguous}


def error_of(status: int, message: str, details: Mapping[str, Any] | None = None) -> ClientError:
    """Return the exception for an HTTP status."""
    return _BY_STATUS.get(status, BadQuestion if 400 <= status < 429 else Unavailable)(
        message, details
    )


def _label(suggestion: Any) -> str:
    if isinstance(suggestion, dict) and {"name", "namespace"} <= suggestion.keys():
        return f"{suggestion['name']} (namespace {suggestion['namespace']})"
    return str(suggestion)
