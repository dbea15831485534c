"""The web server's named tokens."""

import hmac
import logging
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from typing import NamedTuple

from streamproc.config.loading import ConfigError
from streamproc.config.security import Secret, UnreadableSecret
from streamproc.config.web import ROLES, Web

log = logging.getLogger(__name__)

_MAX_REVOKED = 100


class Holder(NamedTuple):
    """Whose token a request has."""

    name: str
    role: str
    is_revoked: bool = False


class Tokens:
    """The tokens that hold now, and the last few that were revoked, to name who still uses one."""

    def __init__(self, web: Web) -> None:
        self._current = _read_all(web, skips_unreadable=False)
        self._web = web
        self._revoked: dict[str, Holder] = {}
        self._guarded = {role for role in ROLES if web.tokens_of(role)}

    def reload(self, web: Web) -> None:
        """Take the tokens of a new configuration, and read their files again.

        One that cannot be read is revoked. If two are equal, this raises `ConfigError`, and nothing
        changes.
        """
        current = _read_all(web, skips_unreadable=True)
        known = self._revoked | self._current
        gone = [(token, holder) for token, holder in known.items() if token not in current]
        self._revoked = {t: holder._replace(is_revoked=True) for t, holder in gone[-_MAX_REVOKED:]}
        self._web, self._current = web, current
        self._guarded |= {role for role in ROLES if web.tokens_of(role)}
        if self._guarded:
            names = ", ".join(f"{each.name} ({each.role})" for each in current.values())
            log.info("The tokens are now: %s.", names or "none")

    def guards(self, role: str) -> bool:
        """Whether a role has had a token. Revoking its last must not open its routes to all."""
        return role in self._guarded

    def holder_of(self, offered: str) -> Holder | None:
        """Compare with every token, in a time that depends on neither their text nor length."""
        digest = _digest(offered)
        known = self._revoked | self._current
        found = [each for t, each in known.items() if hmac.compare_digest(_digest(t), digest)]
        return found[0] if found else None

    def for_peers(self, *roles: str) -> Iterator[str]:
        """The tokens to try on another worker, which may have reloaded not yet, or already."""
        known = self._current | dict(reversed(self._revoked.items()))
        yield from (token for token, holder in known.items() if holder.role in roles)
        for role in roles:
            for name, secret in self._web.tokens_of(role).items():
                with suppress(ConfigError):
                    yield _read(name, secret)  # its file may have changed


def _digest(token: str) -> bytes:
    return sha256(token.encode(errors="backslashreplace")).digest()  # a header may not be UTF-8


def _read_all(web: Web, *, skips_unreadable: bool) -> dict[str, Holder]:
    holders: dict[str, Holder] = {}
    for role in ROLES:
        for name, secret in web.tokens_of(role).items():
            key = name if name == f"{role}_token" else f"{role}_tokens.{name}"
            try:
                token = _read(key, secret)
            except ConfigError as error:
                if not skips_unreadable:
                    raise
                log.warning("%s. That token no longer holds.", error)
                continue
            if other := holders.get(token):
                raise ConfigError(f"web.{key}: each token must differ, and {other.name} has this")
            holders[token] = Holder(name, role)
    return holders


def _read(key: str, secret: Secret) -> str:
    try:
        token = secret.read().strip()
    except UnreadableSecret as error:
        raise ConfigError(f"web.{key}: {error}") from None
    if not (token and token.isascii() and token.isprintable()):
        raise ConfigError(f"web.{key}: it must be printable ASCII, and not empty")
    return token
