"""Secrets, certificates and tokens, as they are now. No message here quotes one."""

import asyncio
import inspect
import pkgutil
import ssl
from base64 import b64encode
from contextlib import suppress
from functools import lru_cache
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from threading import Lock
from time import monotonic
from urllib.error import HTTPError
from urllib.parse import quote_plus, urlencode
from urllib.request import Request, urlopen

import msgspec
from msgspec import Struct

from streamproc.config.security import FromFile, Sasl, Secret, Tls
from streamproc.config.settings import MIB
from streamproc.kafka.errors import KafkaFailure, LoginFailure

_ENDPOINT_SECONDS = 10


def reveal(value: Secret | FromFile | str | None, key: str) -> str:
    """`key` is its place under `[kafka]`, for messages."""
    source = value.source if isinstance(value, Secret) else value
    if not isinstance(source, FromFile):
        return source or ""
    if text := _read(source.file, key).rstrip("\r\n"):
        return text
    raise LoginFailure(f"kafka.{key}: {source.file} is empty")


def _read(file: str, key: str) -> str:
    try:
        return Path(file).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise LoginFailure(f"kafka.{key}: cannot read {file}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise LoginFailure(f"kafka.{key}: {file} is not UTF-8 text") from None


def tls_context(tls: Tls) -> ssl.SSLContext:
    files = {"ca_file": tls.ca_file, "cert_file": tls.cert_file, "key_file": tls.key_file}
    contents = tuple(_read(file, f"tls.{key}") for key, file in files.items() if file)
    return _load(tls, reveal(tls.key_password, "tls.key_password"), contents)


@lru_cache(maxsize=4)
def _load(tls: Tls, password: str, _contents: tuple[str, ...]) -> ssl.SSLContext:
    """Loading is slow, so it is done again only when the files' contents have changed."""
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


class _Grant(Struct):
    access_token: str
    expires_in: float = 0


class Tokens:
    """OAUTHBEARER's tokens. Faust's thread asks for them too."""

    def __init__(self, sasl: Sasl) -> None:
        self._sasl = sasl
        self._lock = Lock()
        self._granted = ""
        self._renew_at = float("-inf")

    async def get(self) -> str:
        if self._sasl.token_callable:
            return await _call(self._sasl.token_callable)
        if self._sasl.token_url:
            return await asyncio.to_thread(self._from_endpoint, self._sasl.token_url)
        return reveal(self._sasl.token, "sasl.token")

    def forget(self) -> None:
        self._renew_at = float("-inf")

    def _from_endpoint(self, url: str) -> str:
        with self._lock:  # a worker opens dozens of connections at once, and one token serves all
            if (asked_at := monotonic()) >= self._renew_at:
                grant = _ask_endpoint(url, self._sasl)
                self._granted, self._renew_at = grant.access_token, asked_at + grant.expires_in / 2
            return self._granted


async def _call(name: str) -> str:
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


def _ask_endpoint(url: str, sasl: Sasl) -> _Grant:
    """The client credentials grant of RFC 6749."""
    form = {"grant_type": "client_credentials"} | ({"scope": sasl.scope} if sasl.scope else {})
    secret = reveal(sasl.client_secret, "sasl.client_secret")
    basic = b64encode(f"{quote_plus(sasl.client_id or '')}:{quote_plus(secret)}".encode())
    where = "kafka.sasl.token_url"  # the URL itself may hold a secret
    try:
        request = Request(url, urlencode(form).encode(), {"Accept": "application/json"})
        request.add_unredirected_header("Authorization", f"Basic {basic.decode()}")
        with urlopen(request, timeout=_ENDPOINT_SECONDS) as reply:
            return msgspec.json.decode(reply.read(MIB), type=_Grant, strict=False)
    except HTTPError as error:
        with suppress(OSError):
            error.close()
        if error.code >= 500 or error.code == HTTPStatus.TOO_MANY_REQUESTS:
            raise KafkaFailure(f"{where} answers HTTP {error.code}") from None
        raise LoginFailure(
            f"{where} refused to give a token, with HTTP {error.code}; check it, client_id, "
            "client_secret and scope"
        ) from None
    except OSError as error:
        raise KafkaFailure(f"{where} does not answer: {getattr(error, 'reason', error)}") from None
    except msgspec.DecodeError:
        raise LoginFailure(f"{where} did not answer with an access_token in JSON") from None
    except (HTTPException, ValueError):
        raise LoginFailure(f"{where} is not the URL of an HTTP server") from None
