"""Who may use a route: never a page of another site, and only a client with the route's token."""

from urllib.parse import urlsplit

from aiohttp.web import Request

from streamproc.config.settings import Config
from streamproc.config.web import is_loopback
from streamproc.operations.remote import TOKEN_HEADER
from streamproc.web.route import Refused, Scope
from streamproc.web.tokens import Holder, Tokens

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
        """Raise `Refused`, with 401 or 403, unless the request may use a route of this scope."""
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
            message = "this server answers only as localhost, or web.allowed_hosts"
            raise Refused(403, "host not allowed", message)
        origin = request.headers.get("Origin", f"http://{host}").lower().partition("://")[2]
        if origin != host or request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site"):
            raise Refused(403, "cross-site", "this server does not answer other sites' pages")

    def holder(self, request: Request, scope: Scope) -> Holder | None:
        """Whose token the request has, even if it does not open the route."""
        holders = list(filter(None, map(self._tokens.holder_of, offered_tokens(request, scope))))
        return max(holders, key=lambda holder: _opens(holder, scope), default=None)

    def _check_token(self, request: Request, scope: Scope) -> None:
        holder = self.holder(request, scope)
        if holder and _opens(holder, scope):
            return
        if self._tokens.guards(scope):
            if holder:
                cause = "revoked token" if holder.is_revoked else "token of another role"
            else:
                cause = "unknown token" if offered_tokens(request, scope) else "no token"
            message = f"this needs web.{scope}_token, as: Authorization: Bearer TOKEN"
            raise Refused(401, cause, message)
        if not self._is_open_without_token(scope):
            message = f"this route is closed until web.{scope}_token is set"
            raise Refused(403, "closed route", message)

    def _is_open_without_token(self, scope: Scope) -> bool:
        """Whether a scope for which no token is configured is open to everyone."""
        # Raw records may contain secrets, so they are never open where mere reading is not.
        if scope == "admin" and self._tokens.guards("read"):
            return False
        return self._web.is_local or self._web.allow_unauthenticated


def _without_port(host: str) -> str:
    # The colons inside the brackets of an IPv6 address do not start a port.
    has_port = ":" in host.rpartition("]")[2]
    return host.rpartition(":")[0] if has_port else host


def _opens(holder: Holder, scope: Scope) -> bool:
    has_role = holder.role == scope or (holder.role, scope) == ("admin", "read")
    return has_role and not holder.is_revoked


def offered_tokens(request: Request, scope: Scope) -> list[str]:
    """The tokens in the headers and, for the intake alone, those in the URL."""
    kind, _, token = request.headers.get("Authorization", "").partition(" ")
    offered = [token.strip()] if kind.lower() == "bearer" else []
    if TOKEN_HEADER in request.headers:
        offered.append(request.headers[TOKEN_HEADER].strip())
    if scope == "intake":
        offered += [request.query[name] for name in _TOKEN_PARAMETERS if name in request.query]
    return offered
