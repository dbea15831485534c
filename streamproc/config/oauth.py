"""The client credentials grant of OAuth 2 (RFC 6749), without its I/O.

Kafka's clients and the sinks both use it. Each sends the request itself: a sink through its own
session, with its proxy and CA bundle, and Kafka's clients on a thread, from any event loop.
"""

from base64 import b64encode
from http import HTTPStatus
from urllib.parse import quote_plus

import msgspec
from msgspec import UNSET, Struct, UnsetType


class _TokenResponse(Struct):
    access_token: str
    expires_in: float | UnsetType = UNSET


class ClientCredentialsGrant:
    """Builds the token request, and keeps the token until half of its lifetime has passed.

    Times are in seconds, on the caller's monotonic clock.
    """

    def __init__(self, client_id: str, scope: str | None, *, default_lifetime: float) -> None:
        """`default_lifetime` applies to a token that comes without `expires_in`."""
        self._client_id = client_id
        self._default_lifetime = default_lifetime
        self._renew_at = float("-inf")
        self.token = ""
        self.form = {"grant_type": "client_credentials"}
        """The body of the token request."""
        if scope:
            self.form["scope"] = scope

    def authorization(self, client_secret: str) -> str:
        """The Authorization header of the token request."""
        return basic_authorization(quote_plus(self._client_id), quote_plus(client_secret))

    def needs_renewal(self, now: float) -> bool:
        return now >= self._renew_at

    def accept(self, response_body: bytes, requested_at: float) -> None:
        """Take the token from a response. Raises `msgspec.DecodeError` if it has none."""
        # Not strict, because some issuers give `expires_in` as text.
        response = msgspec.json.decode(response_body, type=_TokenResponse, strict=False)
        lifetime = self._default_lifetime if response.expires_in is UNSET else response.expires_in
        self.token = response.access_token
        self._renew_at = requested_at + lifetime / 2

    def expire(self) -> None:
        self._renew_at = float("-inf")


def is_temporary_failure(status: int) -> bool:
    """Whether a token request that failed with this status may work later, unchanged."""
    return status == HTTPStatus.TOO_MANY_REQUESTS or status >= HTTPStatus.INTERNAL_SERVER_ERROR


def basic_authorization(user: str, password: str) -> str:
    return "Basic " + b64encode(f"{user}:{password}".encode()).decode()
