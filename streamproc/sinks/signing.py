"""How a request proves who sent it."""

from base64 import b64encode
from collections.abc import Awaitable, Callable
from pathlib import Path
from time import monotonic
from urllib.parse import quote_plus

import msgspec
from aiohttp import ClientError, ClientSession, ClientSSLError
from msgspec import Struct

from streamproc.config.security import FromFile, Secret
from streamproc.config.sinks import HttpSinkSettings
from streamproc.sinks.errors import Denied, Unavailable

Signer = Callable[[ClientSession, bool], Awaitable[str | None]]
"""Gives the Authorization header. It is told when the one before was refused."""


def reveal(secret: Secret | None, key: str) -> str:
    source = secret.source if secret else ""
    try:
        text = Path(source.file).read_text("utf-8-sig") if isinstance(source, FromFile) else source
    except (OSError, UnicodeDecodeError) as error:
        cause = getattr(error, "strerror", "it is not UTF-8")
        raise Denied(f"{key}: cannot read its file: {cause}") from None
    if not (text := text.strip()).isprintable():
        raise Denied(f"{key}: it must be one line")
    return text


def basic(user: str, password: str) -> str:
    return f"Basic {b64encode(f'{user}:{password}'.encode()).decode()}"


class _Grant(Struct):
    access_token: str
    expires_in: float = 3600


class Bearer:
    """A given token, or one by the client credentials grant of RFC 6749."""

    def __init__(self, settings: HttpSinkSettings) -> None:
        self._settings = settings
        self._granted = ""
        self._renew_at = float("-inf")

    async def __call__(self, session: ClientSession, was_refused: bool) -> str | None:
        if not (url := self._settings.token_url):
            token = reveal(self._settings.token, "token")
            return f"Bearer {token}" if token else None
        if (asked_at := monotonic()) >= self._renew_at or was_refused:
            try:
                grant = await self._ask(session, url)
            except ClientSSLError:
                raise Denied("TLS with token_url failed; check it and ca_file") from None
            except (ClientError, TimeoutError) as error:
                raise Unavailable(f"token_url does not answer ({type(error).__name__})") from None
            self._granted, self._renew_at = grant.access_token, asked_at + grant.expires_in / 2
        return f"Bearer {self._granted}"

    async def _ask(self, session: ClientSession, url: str) -> _Grant:
        settings = self._settings
        form = {"grant_type": "client_credentials"} | (
            {"scope": settings.scope} if settings.scope else {}
        )
        login = (settings.client_id or "", reveal(settings.client_secret, "client_secret"))
        headers = {"Authorization": basic(*map(quote_plus, login))}
        async with session.post(url, data=form, headers=headers, allow_redirects=False) as reply:
            if reply.status == 429 or reply.status >= 500:
                raise Unavailable(f"token_url answers {reply.status}")
            if reply.status != 200:
                raise Denied(f"token_url answers {reply.status}; check client_id and client_secret")
            try:
                return msgspec.json.decode(await reply.read(), type=_Grant, strict=False)
            except msgspec.DecodeError:
                raise Denied("token_url did not answer with an access_token in JSON") from None
