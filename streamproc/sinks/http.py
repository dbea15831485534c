"""The HTTP client that catalogs use."""

import re
import ssl
from collections.abc import Collection, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

import msgspec
from aiohttp import (
    ClientError,
    ClientResponse,
    ClientSession,
    ClientSSLError,
    ClientTimeout,
    TCPConnector,
)
from tenacity import (
    AsyncRetrying,
    retry_if_exception,
    stop_after_attempt,
    wait_exponential,
    wait_random_exponential,
)
from yarl import URL

from streamproc.config.sinks import HttpSinkSettings
from streamproc.model.errors import connection_fault, system_fault
from streamproc.sinks.clock import SYSTEM_CLOCK, Clock
from streamproc.sinks.errors import Denied, Faulted, Forbidden, Refused, SinkError, Unavailable
from streamproc.sinks.request_watch import watched
from streamproc.sinks.signing import BearerSigner, Signer, read_secret

ATTEMPTS = 4
_MAX_WAIT_SECONDS = 30
"""A longer Retry-After is left to the delivery loop, which shows the wait in the sink's status."""
_MAX_RETRY_AFTER_SECONDS = 3600
_MAX_QUOTED_CHARACTERS = 300


class Reply(NamedTuple):
    status: int
    json: Any
    """The decoded body. None if it is not JSON, or if the status was one of those allowed."""


class Http:
    """Sends JSON requests to a catalog: rate-limited, authenticated and retried.

    Each failure is raised as the `SinkError` that tells the delivery loop what to do about it.
    """

    attempts = ATTEMPTS

    def __init__(
        self,
        settings: HttpSinkSettings,
        signer: Signer | None = None,
        headers: Mapping[str, str] | None = None,
        *,
        clock: Clock = SYSTEM_CLOCK,
    ) -> None:
        self._settings = settings
        self._clock = clock
        self._sign = signer or BearerSigner(settings, clock)
        self._headers = {
            "Content-Type": "application/json",
            "Accept": "application/json",
            **(headers or {}),
        }
        self._session: ClientSession | None = None
        self._next_request_at = 0.0
        """The earliest time that the rate limit and the last Retry-After allow."""

    async def request(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        query: Mapping[str, str] | None = None,
        operations: int = 1,
        allow: Collection[int] = (),
    ) -> Reply:
        """Send a request, up to `attempts` times. Redirects are not followed.

        `path` is appended to the sink's `url`, and must already be quoted. The request counts as
        `operations` against the sink's `rate`. A status in `allow` is returned, not raised.
        """
        base = str(URL(self._settings.url)).rstrip("/")
        url = URL(base + path, encoded=True).update_query(query or {})
        data = None if body is None else msgspec.json.encode(body)
        # The pause doubles each time. Half of it is fixed, and the other half random.
        half = self._settings.backoff.ms / 1000 / 2
        retrying = AsyncRetrying(
            retry=retry_if_exception(_is_worth_retrying),
            stop=stop_after_attempt(self.attempts),
            wait=wait_exponential(multiplier=half) + wait_random_exponential(multiplier=half),
            sleep=self._clock.sleep,
            reraise=True,
        )
        return await retrying(self._attempt, method, url, data, operations, allow)

    async def close(self) -> None:
        if self._session:
            await self._session.close()
            self._session = None

    async def _attempt(
        self, method: str, url: URL, data: bytes | None, operations: int, allow: Collection[int]
    ) -> Reply:
        await self._wait_for_turn(operations)
        return await watched(self._send(method, url, data, operations, allow), str(url.origin()))

    async def _send(
        self, method: str, url: URL, data: bytes | None, operations: int, allow: Collection[int]
    ) -> Reply:
        """Send a request once, and again after a 401, since the token may only have expired."""
        session = self._open_session()
        was_refused = False
        try:
            while True:
                authorization = await self._sign(session, was_refused)
                headers = dict(self._headers)
                if authorization:
                    headers["Authorization"] = authorization
                async with session.request(
                    method, url, data=data, headers=headers, allow_redirects=False
                ) as response:
                    if response.status != 401 or was_refused:
                        return await self._read(response, allow, authorization)
                was_refused = True
                await self._wait_for_turn(operations)
        except TimeoutError:
            raise Faulted(
                f"{url.origin()} did not answer within {self._settings.timeout}"
            ) from None
        except ClientSSLError as error:
            raise Denied(
                f"TLS with {url.origin()} failed; check url and ca_file "
                f"({system_fault(error.os_error)})"
            ) from None
        except ClientError as error:
            cause = connection_fault(error)
            raise Unavailable(f"{url.origin()} does not answer ({cause})") from None

    async def _read(
        self, response: ClientResponse, allow: Collection[int], authorization: str | None
    ) -> Reply:
        body = await response.read()
        status = response.status
        if status in allow:
            return Reply(status, None)
        request = f"{response.method} {response.url.origin()}{response.url.raw_path[:200]}"
        if 200 <= status < 300:
            try:
                return Reply(status, msgspec.json.decode(body) if body.strip() else None)
            except msgspec.DecodeError:
                if "html" in response.content_type:  # such as a login page
                    raise Denied(f"{request} answered with a web page; check url") from None
                return Reply(status, None)
        message = f"{request} answered {status}"
        if excerpt := _excerpt(body, authorization):
            message += f": {excerpt}"
        wait = retry_after_seconds(response.headers.get("Retry-After", ""), self._clock.now_ms())
        self._next_request_at = max(self._next_request_at, self._clock.monotonic() + wait)
        raise _error_for(status, message, wait)

    async def _wait_for_turn(self, operations: int) -> None:
        now = self._clock.monotonic()
        start = max(now, self._next_request_at)
        self._next_request_at = start + operations / self._settings.rate
        await self._clock.sleep(start - now)

    def _open_session(self) -> ClientSession:
        if self._session is None:
            tls = _tls_context(self._settings.ca_file) if self._settings.ca_file else True
            proxy = read_secret(self._settings.proxy, "proxy") or None
            timeout = ClientTimeout(total=self._settings.timeout.ms / 1000)
            self._session = ClientSession(
                connector=TCPConnector(ssl=tls), timeout=timeout, proxy=proxy
            )
        return self._session


def _tls_context(ca_file: str) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise Denied(f"ca_file: cannot load {ca_file}: {error.strerror}") from None


def _is_worth_retrying(error: BaseException) -> bool:
    if isinstance(error, Unavailable):
        return error.retry_after_seconds <= _MAX_WAIT_SECONDS
    return isinstance(error, Faulted)


def _excerpt(body: bytes, authorization: str | None) -> str:
    """The start of an error's body on one line, without our credentials if it repeats them."""
    text = body[:10_000].decode(errors="replace")
    if authorization:
        text = text.replace(authorization.partition(" ")[2], "<secret>")
    return re.sub(r"\s+", " ", text)[:_MAX_QUOTED_CHARACTERS].strip()


def _error_for(status: int, message: str, retry_after_seconds: float) -> SinkError:
    if status in (401, 407):
        return Denied(f"{message}. Check the sink's credentials")
    if status == 403:
        return Forbidden(message)
    if status in (408, 409, 500, 504):
        return Faulted(message)
    if status == 429 or status > 500:
        return Unavailable(message, retry_after_seconds)
    if status < 400 or status in (404, 405):
        return Denied(f"{message}. Check the sink's url")
    return Refused(message)


def retry_after_seconds(header: str, now_ms: int) -> float:
    """Parse a Retry-After, which is a number of seconds or a date. Anything else gives 0."""
    seconds = 0.0
    with suppress(ValueError, OverflowError):
        if re.fullmatch(r"[0-9]+(\.[0-9]+)?", header.strip()):
            seconds = float(header)
        else:
            seconds = parsedate_to_datetime(header).timestamp() - now_ms / 1000
    return min(max(seconds, 0), _MAX_RETRY_AFTER_SECONDS)
