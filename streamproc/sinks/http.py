"""JSON over HTTP to a catalog: paced, signed, tried again, and with each failure classified."""

import asyncio
import random
import re
import ssl
import time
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
from yarl import URL

from streamproc.config.sinks import HttpSinkSettings
from streamproc.sinks.errors import Denied, Faulted, Forbidden, Refused, SinkError, Unavailable
from streamproc.sinks.signing import Bearer, Signer, reveal

ATTEMPTS = 4
_LONGEST_WAIT_SECONDS = 30  # a longer Retry-After is the loop's to wait, and to show in the status
_LONGEST_RETRY_AFTER_SECONDS = 3600
_QUOTED_CHARACTERS = 300


class Reply(NamedTuple):
    status: int
    json: Any
    """None if the body is empty, or the status one of those that were allowed."""


class Http:
    def __init__(
        self,
        settings: HttpSinkSettings,
        signer: Signer | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        self._settings = settings
        self._sign = signer or Bearer(settings)
        self._headers = {
            "Content-Type": "application/json",
            "Accept": "application/json",
            **(headers or {}),
        }
        self._session: ClientSession | None = None
        self._free_at = 0.0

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
        """`path` follows the sink's url, and is already quoted. Redirects are not followed."""
        url = URL(str(URL(self._settings.url)).rstrip("/") + path, encoded=True)
        url, data = (
            url.update_query(query or {}),
            None if body is None else msgspec.json.encode(body),
        )
        pause = self._settings.backoff.ms / 1000
        for _ in range(ATTEMPTS - 1):
            try:
                return await self._attempt(method, url, data, operations, allow)
            except Faulted:
                pass
            except Unavailable as error:
                if error.retry_after_seconds > _LONGEST_WAIT_SECONDS:
                    raise
            await asyncio.sleep(pause * random.uniform(0.5, 1))
            pause *= 2
        return await self._attempt(method, url, data, operations, allow)

    async def close(self) -> None:
        if self._session:
            await self._session.close()
            self._session = None

    async def _attempt(
        self, method: str, url: URL, data: bytes | None, operations: int, allow: Collection[int]
    ) -> Reply:
        session, was_refused = self._open(), False
        try:
            while True:
                await self._pace(operations)
                signature = await self._sign(session, was_refused)
                headers = self._headers | ({"Authorization": signature} if signature else {})
                async with session.request(
                    method, url, data=data, headers=headers, allow_redirects=False
                ) as reply:
                    if reply.status != 401 or was_refused:
                        return self._read(reply, await reply.read(), allow, signature)
                was_refused = True  # the token may only have run out
        except TimeoutError:
            raise Faulted(
                f"{url.origin()} did not answer within {self._settings.timeout}"
            ) from None
        except ClientSSLError as error:
            raise Denied(
                f"TLS with {url.origin()} failed; check url and ca_file ({error.os_error})"
            ) from None
        except ClientError as error:  # its text may quote the proxy's password
            raise Unavailable(f"{url.origin()} does not answer ({type(error).__name__})") from None

    def _read(
        self, reply: ClientResponse, body: bytes, allow: Collection[int], signature: str | None
    ) -> Reply:
        if reply.status in allow:
            return Reply(reply.status, None)
        where = f"{reply.method} {reply.url.origin()}{reply.url.raw_path[:200]}"
        if 200 <= reply.status < 300:
            try:
                return Reply(reply.status, msgspec.json.decode(body) if body.strip() else None)
            except msgspec.DecodeError:
                if "html" in reply.content_type:  # such as a login page
                    raise Denied(f"{where} answered with a web page; check url") from None
                return Reply(reply.status, None)
        said = body[:10_000].decode(errors="replace")
        if signature:
            said = said.replace(signature.partition(" ")[2], "<secret>")
        said = re.sub(r"\s+", " ", said)[:_QUOTED_CHARACTERS].strip()
        wait = _retry_after(reply.headers.get("Retry-After", ""))
        self._free_at = max(self._free_at, time.monotonic() + wait)
        raise _error(
            reply.status, f"{where} answered {reply.status}" + f": {said}" * bool(said), wait
        )

    async def _pace(self, operations: int) -> None:
        start = max(now := time.monotonic(), self._free_at)
        self._free_at = start + operations / self._settings.rate
        await asyncio.sleep(start - now)

    def _open(self) -> ClientSession:
        settings = self._settings
        if self._session is None:
            try:
                tls = (
                    ssl.create_default_context(cafile=settings.ca_file)
                    if settings.ca_file
                    else True
                )
            except OSError as error:
                raise Denied(f"ca_file: cannot load {settings.ca_file}: {error.strerror}") from None
            proxy = reveal(settings.proxy, "proxy") or None
            timeout = ClientTimeout(total=settings.timeout.ms / 1000)
            self._session = ClientSession(
                connector=TCPConnector(ssl=tls), timeout=timeout, proxy=proxy
            )
        return self._session


def _error(status: int, message: str, retry_after_seconds: float) -> SinkError:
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


def _retry_after(header: str) -> float:
    """In seconds or as a date."""
    seconds = 0.0
    with suppress(ValueError, OverflowError):
        is_number = re.fullmatch(r"[0-9]+(\.[0-9]+)?", header.strip())
        seconds = (
            float(header) if is_number else parsedate_to_datetime(header).timestamp() - time.time()
        )
    return min(max(seconds, 0), _LONGEST_RETRY_AFTER_SECONDS)
