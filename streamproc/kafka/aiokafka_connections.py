"""The private names of aiokafka's connections that we rely on. Importing this applies the patch.

Stock aiokafka takes its credentials once for a client's life, hides why a connection failed, takes
a refused token for a login, uses a SASL session until the broker cuts it off, and waits 40 s for
each request to a broker that has hung.
"""

import asyncio
import struct
from abc import ABC, abstractmethod
from collections.abc import Awaitable
from functools import partial
from time import monotonic
from typing import Any, Self

import aiokafka.client
from aiokafka.abc import AbstractTokenProvider
from aiokafka.conn import AIOKafkaConnection, CloseReason, create_conn
from aiokafka.errors import RequestTimedOutError, SaslAuthenticationFailed
from aiokafka.protocol.admin import SaslAuthenticateRequest
from aiokafka.protocol.produce import ProduceRequest
from aiokafka.protocol.types import String
from aiokafka.util import wait_for

from streamproc.aio import aligned
from streamproc.kafka.silent_brokers import silence_of

SESSION_SHARE = 0.8
"""Of a SASL session's lifetime, after which its connection is replaced."""

_SILENT_SECONDS = 5
"""A connection is dropped when a request has had no byte of an answer for this much too long."""
_NEW_SILENT_SECONDS = 20
"""The same for a connection's first requests, if the broker answers a probe: it may be slow."""
_PROBE_SECONDS = 2
_CHECK_SECONDS = 1
_HELD_REQUESTS = {11, 14, 19, 20, 21, 37}
"""The keys of JoinGroup, SyncGroup and the changes to topics, which a broker may rightly hold."""
_HELD_SECONDS = 30

_PRODUCE_VERSIONS = range(3, 9)  # these have one layout
_TEXT = String("utf-8")


class Dialer(ABC):
    """Opens every connection of each client that is given its `client_options`."""

    def client_options(self) -> dict[str, Any]:
        # The one option that every kind of client hands to its connections unread.
        return {"sasl_oauth_token_provider": self}

    @abstractmethod
    async def dial(self, host: str, port: int, options: dict[str, Any], first: bool) -> Any:
        """Open a connection. `first` says that the client is starting.

        An error of the first connection reaches whoever starts the client. Later ones are opened by
        its background tasks, which survive only OSError and KafkaError.
        """


async def _create_conn(host: str, port: int, **options: Any) -> Any:
    if isinstance(dialer := options["sasl_oauth_token_provider"], Dialer):
        return await dialer.dial(host, port, options, first="on_close" not in options)
    return await create_conn(host, port, **options)


aiokafka.client.create_conn = _create_conn


class FixedToken(AbstractTokenProvider):  # type: ignore[misc]
    """Gives aiokafka the token that was fetched for one connection."""

    def __init__(self, token: str, extensions: dict[str, str]) -> None:
        self._token = token
        self._extensions = extensions

    async def token(self) -> str:
        return self._token

    def extensions(self) -> dict[str, str]:
        return self._extensions


class Connection(AIOKafkaConnection):  # type: ignore[misc]
    """Notices silence and a refused token, ends before its SASL session, and produces cheaply."""

    def __init__(self, host: str, port: int, **options: Any) -> None:
        super().__init__(host, port, **options)
        self._options = options
        self._silence = silence_of(host, port)
        self._replace_at = float("inf")
        self._opened_at = self._heard_at = monotonic()
        self._muted_until = float("-inf")
        self._check: asyncio.TimerHandle | None = None

    @classmethod
    async def open(cls, host: str, port: int, options: dict[str, Any]) -> Self:
        connection = cls(host, port, **options)
        await connection.connect()
        return connection

    def connected(self) -> bool:
        """A client asks before each request, and opens another connection if the answer is no."""
        may_be_dead = self._heard_at < self._silence.began_at
        if (may_be_dead or monotonic() >= self._replace_at) and not self._requests:
            self.close(CloseReason.IDLE_DROP)
        return bool(super().connected())

    def close(self, reason: Any = None, exc: BaseException | None = None) -> Any:
        """Close at once. aiokafka would first wait for the broker to take all unsent bytes."""
        if self._writer:
            self._writer.transport.abort()
        return super().close(reason, exc)

    def send(self, request: Any, expect_response: bool = True) -> Any:
        if self._check is None:
            self._schedule_check(None, 0, monotonic())
        if isinstance(request, ProduceRequest) and expect_response and self._writer:
            prepared = request.prepare(self._versions)
            if prepared.API_VERSION in _PRODUCE_VERSIONS:
                return self._produce(prepared)
        reply = super().send(request, expect_response)
        return self._log_in(reply) if isinstance(request, SaslAuthenticateRequest) else reply

    def _handle_frame(self, frame: bytes) -> None:
        reply = self._requests[0][2]
        self._heard_at = monotonic()
        super()._handle_frame(frame)
        if reply.done() and not reply.cancelled() and not reply.exception():
            # Under a quota, the broker ignores the connection for as long as it says here.
            delay_ms = getattr(reply.result(), "throttle_time_ms", 0)
            self._muted_until = self._heard_at + delay_ms / 1000

    def _schedule_check(self, progress: object, silent_seconds: float, began_at: float) -> None:
        self._check = self._loop.call_later(
            aligned(_CHECK_SECONDS), self._check_silence, progress, silent_seconds, began_at
        )

    def _check_silence(self, last_progress: object, silent_seconds: float, began_at: float) -> None:
        """Seconds are counted in checks, so that a pause of this process is no silence."""
        if not self._requests:
            self._check = None
            return
        number, request, _ = self._requests[0]
        unsent = self._writer.transport.get_write_buffer_size()
        progress = (number, unsent, len(self._reader._buffer))
        if progress != last_progress or monotonic() < self._muted_until:
            self._schedule_check(progress, 0, monotonic())
            return
        silent_seconds += _CHECK_SECONDS
        overdue = silent_seconds - getattr(request, "max_wait_time", 0) / 1000
        patience = self._patience(request, began_at)
        if overdue >= patience:
            self._silence.record(began_at)
            for _, _, reply in self._requests:
                if not reply.done():
                    reply.set_exception(RequestTimedOutError(f"{self.host}:{self.port} is silent"))
            self.close(CloseReason.CONNECTION_TIMEOUT)
            return
        has_just_passed = 0 <= overdue - _SILENT_SECONDS < _CHECK_SECONDS
        if has_just_passed and patience == _NEW_SILENT_SECONDS and self._versions:
            self._silence.record(began_at)
            self._silence.probe(partial(self.open, self.host, self.port, self._options))
        self._schedule_check(progress, silent_seconds, began_at)

    def _patience(self, request: Any, began_at: float) -> float:
        """For how many seconds this request may be overdue."""
        is_held = getattr(request, "API_KEY", None) in _HELD_REQUESTS
        if not is_held and began_at - self._opened_at >= _SILENT_SECONDS:
            return _SILENT_SECONDS
        if self._versions and self._silence.has_lasted(_PROBE_SECONDS):
            return _SILENT_SECONDS
        return _HELD_SECONDS + _SILENT_SECONDS if is_held else _NEW_SILENT_SECONDS

    def _produce(self, request: Any) -> Any:
        """Send as aiokafka would, but copy the records once and not eight times.

        A record batch may be a tuple of its parts.
        """
        number = self._next_correlation_id()
        header = request.build_request_header(correlation_id=number, client_id=self._client_id)
        parts = [header.encode(), _TEXT.encode(request.transactional_id)]
        parts.append(
            struct.pack(">hii", request.required_acks, request.timeout, len(request.topics))
        )
        for topic, batches in request.topics:
            parts += (_TEXT.encode(topic), struct.pack(">i", len(batches)))
            for partition, batch in batches:
                own = batch if isinstance(batch, tuple) else (batch,)
                parts += (struct.pack(">ii", partition, sum(map(len, own))), *own)
        self._writer.write(b"".join([struct.pack(">i", sum(map(len, parts))), *parts]))
        reply = self._loop.create_future()
        self._requests.append((number, request, reply))
        return wait_for(reply, self._request_timeout)

    async def _log_in(self, reply: Awaitable[Any]) -> Any:
        asked_at = monotonic()
        response = await reply
        if self._sasl_mechanism == "OAUTHBEARER" and response.sasl_auth_bytes:  # an error's details
            raise SaslAuthenticationFailed
        if lifetime_ms := getattr(response, "session_lifetime_ms", 0):
            self._replace_at = asked_at + lifetime_ms / 1000 * SESSION_SHARE
        return response
