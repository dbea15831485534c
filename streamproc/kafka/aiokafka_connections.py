"""The private names of aiokafka's connections that we rely on. Importing this applies the patch.

Stock aiokafka takes its credentials once for a client's life, hides why a connection failed, takes
a refused token for a login, and uses a SASL session until the broker cuts it off.
"""

from abc import ABC, abstractmethod
from collections.abc import Awaitable
from time import monotonic
from typing import Any

import aiokafka.client
from aiokafka.abc import AbstractTokenProvider
from aiokafka.conn import AIOKafkaConnection, CloseReason, create_conn
from aiokafka.errors import SaslAuthenticationFailed
from aiokafka.protocol.admin import SaslAuthenticateRequest

SESSION_SHARE = 0.8
"""Of a SASL session's lifetime, after which its connection is replaced."""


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
    """A connection that notices a refused token, and closes before its SASL session expires."""

    _replace_at = float("inf")

    def connected(self) -> bool:
        """A client asks before each request, and opens another connection if the answer is no."""
        if monotonic() >= self._replace_at and not self._requests:
            self.close(CloseReason.IDLE_DROP)
        return bool(super().connected())

    def send(self, request: Any, expect_response: bool = True) -> Any:
        reply = super().send(request, expect_response)
        return self._log_in(reply) if isinstance(request, SaslAuthenticateRequest) else reply

    async def _log_in(self, reply: Awaitable[Any]) -> Any:
        asked_at = monotonic()
        response = await reply
        if self._sasl_mechanism == "OAUTHBEARER" and response.sasl_auth_bytes:  # an error's details
            raise SaslAuthenticationFailed
        if lifetime_ms := getattr(response, "session_lifetime_ms", 0):
            self._replace_at = asked_at + lifetime_ms / 1000 * SESSION_SHARE
        return response
