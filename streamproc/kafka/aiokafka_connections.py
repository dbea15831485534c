"""The private names of aiokafka's connections that we rely on. Importing this applies the patch.

Stock aiokafka takes its credentials once for a client's life, hides why a connection failed, takes
a refused token for a login, and uses a SASL session until the broker cuts it off.
"""

import struct
from abc import ABC, abstractmethod
from collections.abc import Awaitable
from time import monotonic
from typing import Any

import aiokafka.client
from aiokafka.abc import AbstractTokenProvider
from aiokafka.conn import AIOKafkaConnection, CloseReason, create_conn
from aiokafka.errors import SaslAuthenticationFailed
from aiokafka.protocol.admin import SaslAuthenticateRequest
from aiokafka.protocol.produce import ProduceRequest
from aiokafka.protocol.types import String
from aiokafka.util import wait_for

SESSION_SHARE = 0.8
"""Of a SASL session's lifetime, after which its connection is replaced."""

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
    """Notices a refused token, closes before its SASL session expires, and produces cheaply."""

    _replace_at = float("inf")

    def connected(self) -> bool:
        """A client asks before each request, and opens another connection if the answer is no."""
        if monotonic() >= self._replace_at and not self._requests:
            self.close(CloseReason.IDLE_DROP)
        return bool(super().connected())

    def send(self, request: Any, expect_response: bool = True) -> Any:
        if isinstance(request, ProduceRequest) and expect_response and self._writer:
            prepared = request.prepare(self._versions)
            if prepared.API_VERSION in _PRODUCE_VERSIONS:
                return self._produce(prepared)
        reply = super().send(request, expect_response)
        return self._log_in(reply) if isinstance(request, SaslAuthenticateRequest) else reply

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
