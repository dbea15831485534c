"""Opening one connection, with the credentials of the moment, and saying why that fails."""

import asyncio
import logging
import ssl
from functools import cache, partial
from importlib.util import find_spec
from time import monotonic
from typing import Any

from aiokafka import errors

from streamproc.config.security import Sasl, Tls
from streamproc.kafka.aiokafka_connections import Connection, Dialer, FixedToken
from streamproc.kafka.credentials import TokenProvider, read_credential, tls_context
from streamproc.kafka.errors import KafkaFailure, LoginFailure
from streamproc.kafka.silent_brokers import silence_of

log = logging.getLogger(__name__)

_PAUSE_SECONDS = 1  # aiokafka would try a refused login again at once
_REFUSED_PAUSE_SECONDS = 0.2  # and a dead broker, fifty times a second for each client
_REMIND_SECONDS = 60


class Connector(Dialer):
    """Opens connections with freshly read credentials, and explains why a login failed."""

    def __init__(self, tls: Tls | None, sasl: Sasl | None) -> None:
        self._tls = tls
        self._sasl = sasl
        self._tokens = TokenProvider(sasl) if sasl and sasl.mechanism == "OAUTHBEARER" else None
        self._warned_at = float("-inf")
        self.has_connected = False
        """Once it has, a refusal may be a rotation that is half done, and is worth waiting out."""
        self.hint = ""
        """What the last attempt suggests, for a client that then could not start."""

    async def dial(self, host: str, port: int, options: dict[str, Any], first: bool) -> Connection:
        try:
            return await self._connect(host, port, options)
        except ConnectionError:
            await asyncio.sleep(0 if first else _REFUSED_PAUSE_SECONDS)
            raise
        except KafkaFailure as failure:
            if first:
                raise
            if monotonic() - self._warned_at >= _REMIND_SECONDS:
                self._warned_at = monotonic()
                log.warning("Cannot open a new connection, and will keep trying: %s.", failure)
            await asyncio.sleep(_PAUSE_SECONDS)
            raise errors.KafkaConnectionError(str(failure)) from None

    async def _connect(self, host: str, port: int, options: dict[str, Any]) -> Connection:
        options = options | await self._security_options()
        open_connection = partial(Connection.open, host, port, options)
        try:
            connection = await silence_of(host, port).connect(open_connection)
        except (OSError, errors.KafkaError) as error:
            if problem := self._login_problem(error):
                if self._tokens:
                    self._tokens.expire()
                raise LoginFailure(f"Kafka at {host}:{port} {problem}") from None
            cut_off = isinstance(error, errors.KafkaError | ConnectionResetError | ssl.SSLError)
            self.hint = f"it closed the connection; {self._tls_hint()}" if cut_off else ""
            raise
        self.has_connected = True
        self.hint = (
            "" if self._sasl else "it closed the connection; if it needs SASL, add [kafka.sasl]"
        )
        return connection

    async def _security_options(self) -> dict[str, Any]:
        tls, sasl = self._tls, self._sasl
        transport = "SSL" if tls else "PLAINTEXT"
        options: dict[str, Any] = {
            "security_protocol": f"SASL_{transport}" if sasl else transport,
            "ssl_context": tls_context(tls) if tls else None,
        }
        if not sasl:
            return options
        options["sasl_mechanism"] = sasl.mechanism
        if self._tokens:
            options["sasl_oauth_token_provider"] = FixedToken(
                await self._tokens.get(), sasl.extensions
            )
        elif sasl.mechanism == "GSSAPI":
            if not find_spec("gssapi"):
                raise LoginFailure("kafka.sasl: GSSAPI needs a package; run: pip install gssapi")
            options["sasl_kerberos_service_name"] = sasl.kerberos_service or "kafka"
            options["sasl_kerberos_domain_name"] = sasl.kerberos_domain
        else:
            options["sasl_plain_username"] = read_credential(sasl.username, "sasl.username")
            options["sasl_plain_password"] = read_credential(sasl.password, "sasl.password")
        return options

    def _login_problem(self, error: Exception) -> str | None:
        """What to fix, if the error is a refused login. The broker's text may quote a token."""
        mechanism = self._sasl.mechanism if self._sasl else ""
        match error:
            case ssl.SSLCertVerificationError():
                return (
                    f"has a certificate that is not trusted ({error.verify_message.rstrip('.')}); "
                    "give its authority in kafka.tls.ca_file, and a name that it bears in "
                    "kafka.brokers"
                )
            case errors.SaslAuthenticationFailed():
                what = "token" if self._tokens else "credentials"
                return f"refused the {mechanism} {what}; check [kafka.sasl]"
            case errors.UnsupportedSaslMechanismError():
                return f"does not offer {mechanism}; check kafka.sasl.mechanism"
            case errors.IllegalSaslStateError():
                return "takes no SASL on this port; remove [kafka.sasl], or give another port"
        alert = error.__cause__ or error  # in TLS 1.3 it comes in place of the first answer
        reason = getattr(alert, "reason", None) or ""
        if isinstance(alert, ssl.SSLError) and "CERTIFICATE" in reason:
            return "needs a client certificate that it trusts; check kafka.tls.cert_file"
        return None

    def _tls_hint(self) -> str:
        if self._tls:
            return "check that this port takes TLS, and that it trusts kafka.tls.cert_file"
        return "if it needs TLS, add [kafka.tls]"


@cache
def connector(tls: Tls | None, sasl: Sasl | None) -> Connector:
    """The one `Connector` for these settings. All their clients share it, and so its token."""
    return Connector(tls, sasl)
