"""Who may use a route: never a page of another site, and only a client with the route's token."""

import hmac
from urllib.parse import urlsplit

from aiohttp.web import Request

from streamproc.config.settings import Config
from streamproc.config.web import is_loopback
from streamproc.queries.endpoint import ApiError
from streamproc.web.route import Scope
from streamproc.web.tokens import Tokens

# Databricks clusters send their key in the URL, under the second name.
_TOKEN_PARAMETERS = ("token", "code")


class Guard:
    """Checks each request's origin and token before its handler runs."""

    def __init__(self, config: Config, tokens: Tokens) -> None:
        self._web = config.web
        self._tokens = tokens
        advertised = urlsplit(config.worker.advertised_url or "").hostname
        self._allowed_hosts = {
            host.lower() for host in (*config.web.allowed_hosts, advertised) if host
        }

    def check(self, request: Request, scope: Scope) -> None:
        """Raise `ApiError`, with 401 or 403, unless the request may use a route of this scope."""
        if scope == "page":
            return
        self._check_host_and_origin(request)
        if scope != "open":
            self._check_token(request, scope)

    def _check_host_and_origin(self, request: Request) -> None:
        """Refuse what a browser sends for another site's page.

        Any page can reach loopback, also through a host name of its own that resolves to it
        (DNS rebinding). So a local server checks the Host header as well as the origin.
        """
        host = request.headers.get("Host", "localhost").lower()
        name = _without_port(host)
        if self._web.is_local and not (is_loopback(name) or name in self._allowed_hosts):
            raise ApiError(403, "this server answers only as localhost, or web.allowed_hosts")
        origin = request.headers.get("Origin", f"http://{host}").lower().partition("://")[2]
        if origin != host or request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site"):
            raise ApiError(403, "this server does not answer other sites' pages")

    def _check_token(self, request: Request, scope: Scope) -> None:
        required = self._tokens.of(scope)
        accepted = [required, self._tokens.of("admin")] if scope == "read" else [required]
        offered = _offered_tokens(request, scope)
        if any(token and _same_token(token, each) for token in accepted for each in offered):
            return
        if required:
            raise ApiError(401, f"this needs web.{scope}_token, as: Authorization: Bearer TOKEN")
        if not self._is_open_without_token(scope):
            raise ApiError(403, f"this route is closed until web.{scope}_token is set")

    def _is_open_without_token(self, scope: Scope) -> bool:
        """Whether a scope for which no token is configured is open to everyone."""
        # Raw records may contain secrets, so they are never open where mere reading is not.
        if scope == "admin" and self._tokens.of("read"):
            return False
        return self._web.is_local or self._web.allow_unauthenticated


def _without_port(host: str) -> str:
    # The colons inside the brackets of an IPv6 address do not start a port.
    has_port = ":" in host.rpartition("]")[2]
    return host.rpartition(":")[0] if has_port else host


def _offered_tokens(request: Request, scope: Scope) -> list[str]:
    """The bearer token and, for the intake alone, the tokens in the URL."""
    kind, _, token = request.headers.get("Authorization", "").partition(" ")
    offered = [token.strip()] if kind.lower() == "bearer" else []
    if scope == "intake":
        offered += [request.query[name] for name in _TOKEN_PARAMETERS if name in request.query]
    return offered


def _same_token(token: str, offered: str) -> bool:
    """Compare in constant time. A header may contain bytes that are not valid UTF-8."""
    return hmac.compare_digest(token.encode(), offered.encode(errors="backslashreplace"))
