"""The web server's tokens, read once as it starts."""

from pathlib import Path

from streamproc.config.loading import ConfigError
from streamproc.config.security import FromFile, Secret
from streamproc.config.web import Web


class Tokens:
    def __init__(self, web: Web) -> None:
        secrets = {"intake": web.intake_token, "read": web.read_token, "admin": web.admin_token}
        self._tokens = {scope: _text(scope, secret) for scope, secret in secrets.items() if secret}
        if len(set(self._tokens.values())) < len(self._tokens):
            raise ConfigError("web: each token must differ, or it would grant another's rights")

    def of(self, scope: str) -> str | None:
        return self._tokens.get(scope)


def _text(scope: str, secret: Secret) -> str:
    source = secret.source
    try:
        token = Path(source.file).read_text("utf-8-sig") if isinstance(source, FromFile) else source
    except (OSError, UnicodeDecodeError) as error:
        cause = getattr(error, "strerror", "it is not UTF-8")
        raise ConfigError(f"web.{scope}_token: cannot read its file: {cause}") from None
    if not ((token := token.strip()) and token.isascii() and token.isprintable()):
        raise ConfigError(f"web.{scope}_token: it must be printable ASCII, and not empty")
    return token
