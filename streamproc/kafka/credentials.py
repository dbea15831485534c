"""Reading the secrets, certificates and tokens for a connection. No message here quotes one."""

import asyncio
import inspect
import pkgutil
import ssl
from contextlib import suppress
from functools import lru_cache
from http.client import HTTPException
from threading import Lock
from time import monotonic
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import Request, urlopen

import msgspec

from streamproc.config.oauth import ClientCredentialsGrant, is_temporary_failure
from streamproc.config.security import FromFile, Sasl, Secret, Tls, UnreadableSecret
from streamproc.config.settings import MIB
from streamproc.kafka.errors import KafkaFailure, LoginFailure

_TOKEN_REQUEST_SECONDS = 10


def read_credential(value: Secret | FromFile | str | None, key: str) -> str:
    """The text of a setting, or "" if it is not set. A file's final line breaks are dropped.

    `key` is its place under `[kafka]`, which a `LoginFailure` names.
    """
    secret = value if isinstance(value, Secret) else Secret(value or "")
    text = _read(secret, key)
    if secret.file is None:
        return text
    text = text.rstrip("\r\n")
    if not text:
        raise LoginFailure(f"kafka.{key}: {secret.file} is empty")
    return text


def _read(secret: Secret, key: str) -> str:
    try:
        return secret.read()
    except UnreadableSecret as error:
        if error.os_message is None:
            raise LoginFailure(f"kafka.{key}: {secret.file} is not UTF-8 text") from None
        raise LoginFailure(f"kafka.{key}: cannot read {secret.file}: {error.os_message}") from None


def tls_context(tls: Tls) -> ssl.SSLContext:
    """The context for the certificates as their files now have them."""
    files = {"ca_file": tls.ca_file, "cert_file": tls.cert_file, "key_file": tls.key_file}
    contents = tuple(
        _read(Secret(FromFile(file)), f"tls.{key}") for key, file in files.items() if file
    )
    return _load_context(tls, read_credential(tls.key_password, "tls.key_password"), contents)


@lru_cache(maxsize=4)
def _load_context(tls: Tls, password: str, _contents: tuple[str, ...]) -> ssl.SSLContext:
    """Loading is slow. `_contents` is in the cache's key, so only a changed file repeats it."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if tls.ca_file:
            context.load_verify_locations(tls.ca_file)
        else:
            context.load_default_certs()
    except OSError:
        raise LoginFailure(f"kafka.tls.ca_file: {tls.ca_file} holds no PEM certificate") from None
    if tls.cert_file:
        try:
            context.load_cert_chain(tls.cert_file, tls.key_file, password)
        except (OSError, ValueError):
            raise LoginFailure(
                f"kafka.tls: cannot load {tls.cert_file} with the key in "
                f"{tls.key_file or 'the same file'}; both must be PEM and belong together, and "
                "an encrypted key needs its key_password"
            ) from None
    return context


class TokenProvider:
    """Supplies OAUTHBEARER's token from `token`, `token_callable` or `token_url`.

    Faust's consumer thread uses it too, so it is tied to no event loop.
    """

    def __init__(self, sasl: Sasl) -> None:
        self._sasl = sasl
        self._lock = Lock()
        self._grant = ClientCredentialsGrant(sasl.client_id or "", sasl.scope, default_lifetime=0)

    async def get(self) -> str:
        if self._sasl.token_callable:
            return await _call_for_token(self._sasl.token_callable)
        if self._sasl.token_url:
            return await asyncio.to_thread(self._granted_token, self._sasl.token_url)
        return read_credential(self._sasl.token, "sasl.token")

    def expire(self) -> None:
        """Make the next `get` ask `token_url` again, as after a broker has refused the token."""
        self._grant.expire()

    def _granted_token(self, url: str) -> str:
        with self._lock:  # a worker opens dozens of connections at once, and one token serves all
            if self._grant.needs_renewal(monotonic()):
                self._renew(url)
            return self._grant.token

    def _renew(self, url: str) -> None:
        requested_at = monotonic()
        secret = read_credential(self._sasl.client_secret, "sasl.client_secret")
        authorization = self._grant.authorization(secret)
        where = "kafka.sasl.token_url"  # the URL itself may contain a secret
        try:
            form = urlencode(self._grant.form).encode()
            request = Request(url, form, {"Accept": "application/json"})
            request.add_unredirected_header("Authorization", authorization)
            with urlopen(request, timeout=_TOKEN_REQUEST_SECONDS) as response:
                self._grant.accept(response.read(MIB), requested_at)
        except HTTPError as error:
            with suppress(OSError):
                error.close()
            if is_temporary_failure(error.code):
                raise KafkaFailure(f"{where} answers HTTP {error.code}") from None
            raise LoginFailure(
                f"{where} refused to give a token, with HTTP {error.code}; check it, client_id, "
                "client_secret and scope"
            ) from None
        except OSError as error:
            reason = getattr(error, "reason", error)
            raise KafkaFailure(f"{where} does not answer: {reason}") from None
        except msgspec.DecodeError:
            raise LoginFailure(f"{where} did not answer with an access_token in JSON") from None
        except (HTTPException, ValueError):
            raise LoginFailure(f"{where} is not the URL of an HTTP server") from None


async def _call_for_token(name: str) -> str:
    """Call the user's "module:function", which may block or be a coroutine function."""
    where = f"kafka.sasl.token_callable: {name}"
    try:
        function = pkgutil.resolve_name(name)
    except (ImportError, AttributeError) as error:
        raise LoginFailure(f"{where} cannot be imported ({error}); check PYTHONPATH") from None
    except Exception as error:
        raise LoginFailure(f"{where} raised {type(error).__name__} on import") from None
    try:
        result = await asyncio.to_thread(function)
        if inspect.isawaitable(result):
            result = await result
    except Exception as error:  # its text may quote a secret
        raise LoginFailure(f"{where} raised {type(error).__name__}; call it to see why") from None
    token = result[0] if isinstance(result, tuple) and result else result
    if not (token and isinstance(token, str)):
        raise LoginFailure(f"{where} must return a token as text, or a tuple that begins with one")
    return token
