"""The web server's tokens."""

from streamproc.config.loading import ConfigError
from streamproc.config.security import Secret, UnreadableSecret
from streamproc.config.web import Web


class Tokens:
    """The bearer token of each scope, read and checked once as the server starts."""

    def __init__(self, web: Web) -> None:
        secrets = {"intake": web.intake_token, "read": web.read_token, "admin": web.admin_token}
        self._tokens = {scope: _read(scope, secret) for scope, secret in secrets.items() if secret}
        if len(set(self._tokens.values())) < len(self._tokens):
            raise ConfigError("web: each token must differ, or it would grant another's rights")

    def of(self, scope: str) -> str | None:
        """The token of "intake", "read" or "admin", or None if it is not configured."""
        return self._tokens.get(scope)


def _read(scope: str, secret: Secret) -> str:
    try:
        token = secret.read().strip()
    except UnreadableSecret as error:
        raise ConfigError(f"web.{scope}_token: {error}") from None
    if not (token and token.isascii() and token.isprintable()):
        raise ConfigError(f"web.{scope}_token: it must be printable ASCII, and not empty")
    return token
