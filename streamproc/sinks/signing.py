"""The Authorization header of a request to a catalog."""

from collections.abc import Awaitable, Callable
from http import HTTPStatus

import msgspec
from aiohttp import ClientError, ClientSession, ClientSSLError

from streamproc.config.oauth import ClientCredentialsGrant, is_temporary_failure
from streamproc.config.security import Secret, UnreadableSecret
from streamproc.config.sinks import HttpSinkSettings
from streamproc.model.errors import connection_fault
from streamproc.sinks.clock import Clock
from streamproc.sinks.errors import Denied, Unavailable

Signer = Callable[[ClientSession, bool], Awaitable[str | None]]
"""Returns the Authorization header, if any. The flag says that the last one got a 401."""

_DEFAULT_TOKEN_SECONDS = 3600


def read_secret(secret: Secret | None, key: str) -> str:
    """The one line of a sink's secret, or "" if it is not set. `key` names it in a `Denied`."""
    try:
        text = secret.read().strip() if secret else ""
    except UnreadableSecret as error:
        raise Denied(f"{key}: {error}") from None
    if not text.isprintable():
        raise Denied(f"{key}: it must be one line")
    return text


class BearerSigner:
    """The default `Signer`. It sends the configured `token`, or one granted by `token_url`."""

    def __init__(self, settings: HttpSinkSettings, clock: Clock) -> None:
        self._settings = settings
        self._clock = clock
        self._grant = ClientCredentialsGrant(
            settings.client_id or "", settings.scope, default_lifetime=_DEFAULT_TOKEN_SECONDS
        )

    async def __call__(self, session: ClientSession, was_refused: bool) -> str | None:
        token_url = self._settings.token_url
        if not token_url:
            token = read_secret(self._settings.token, "token")
            return f"Bearer {token}" if token else None
        if was_refused or self._grant.needs_renewal(self._clock.monotonic()):
            await self._renew(session, token_url)
        return f"Bearer {self._grant.token}"

    async def _renew(self, session: ClientSession, url: str) -> None:
        requested_at = self._clock.monotonic()
        secret = read_secret(self._settings.client_secret, "client_secret")
        headers = {"Authorization": self._grant.authorization(secret)}
        try:
            async with session.post(
                url, data=self._grant.form, headers=headers, allow_redirects=False
            ) as response:
                status = response.status
                if is_temporary_failure(status):
                    raise Unavailable(f"token_url answers {status}")
                if status != HTTPStatus.OK:
                    raise Denied(f"token_url answers {status}; check client_id and client_secret")
                self._grant.accept(await response.read(), requested_at)
        except msgspec.DecodeError:
            raise Denied("token_url did not answer with an access_token in JSON") from None
        except ClientSSLError:
            raise Denied("TLS with token_url failed; check it and ca_file") from None
        except (ClientError, TimeoutError) as error:
            raise Unavailable(f"token_url does not answer ({connection_fault(error)})") from None
