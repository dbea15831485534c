"""Who may use a route: not another site's page, and only with its token."""

import hmac
from urllib.parse import urlsplit

from aiohttp.web import Request

from streamproc.config.settings import Config
from streamproc.config.web import is_loopback
from streamproc.web.route import ApiError, Scope
from streamproc.web.tokens import Tokens

# Databricks clusters send their key in the URL, under the second name.
_TOKEN_PARAMETERS = ("token", "code")


class Guard:
    def __init__(self, config: Config, tokens: Tokens) -> None:
        self._web = config.web
        self._tokens = tokens
        advertised = urlsplit(config.worker.advertised_url or "").hostname
        self._hosts = {host.lower() for host in (*config.web.allowed_hosts, advertised) if host}

    def check(self, request: Request, scope: Scope) -> None:
        if scope == "page":
            return
        self._refuse_foreign_pages(request)
        if scope == "open":
            return
        own = self._tokens.of(scope)
        accepted = [own, self._tokens.of("admin")] if scope == "read" else [own]
        offered = _offered(request, scope)
        if any(token and _same(token, each) for token in accepted for each in offered):
            return
        if own:
            raise ApiError(401, f"this needs web.{scope}_token, as: Authorization: Bearer TOKEN")
        # Raw records hold secrets, so they are never open where mere reading is not.
        guarded = scope == "admin" and self._tokens.of("read")
        if guarded or not (self._web.is_local or self._web.allow_unauthenticated):
            raise ApiError(403, f"this route is closed until web.{scope}_token is set")

    def _refuse_foreign_pages(self, request: Request) -> None:
        """A browser lets any page reach loopback, also by a name of its own that points there."""
        host = request.headers.get("Host", "localhost").lower()
        name = host.rpartition(":")[0] if ":" in host.rpartition("]")[2] else host
        if self._web.is_local and not (is_loopback(name) or name in self._hosts):
            raise ApiError(403, "this server answers only as localhost, or web.allowed_hosts")
        origin = request.headers.get("Origin", f"http://{host}").lower().partition("://")[2]
        if origin != host or request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site"):
            raise ApiError(403, "this server does not answer other sites' pages")


def _offered(request: Request, scope: Scope) -> list[str]:
    kind, _, token = request.headers.get("Authorization", "").partition(" ")
    offered = [token.strip()] if kind.lower() == "bearer" else []
    if scope == "intake":
        offered += [request.query[name] for name in _TOKEN_PARAMETERS if name in request.query]
    return offered


def _same(token: str, offered: str) -> bool:
    return hmac.compare_digest(token.encode(), offered.encode(errors="backslashreplace"))
