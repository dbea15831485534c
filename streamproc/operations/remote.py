"""Requests to a running server or fleet, perhaps through a proxy that wants its own credentials."""

import os
import re
from base64 import b64encode
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING

from streamproc.naming.credentials import address_without_credentials

if TYPE_CHECKING:
    from urllib.error import HTTPError

TOKEN_HEADER = "Streamproc-Token"
"""Has the token where `Authorization` is for a proxy."""

_TIMEOUT_SECONDS = 60
_PART_BYTES = 2**20
_MAX_ERROR_BYTES = 2**20
_DETAIL_CHARACTERS = 300
_HEADER_LINE = re.compile(r"([\w!#$%&'*+.^`|~-]+):[ \t]*([ -~]+)", re.ASCII)


class ServerError(Exception):
    """A request failed. The message has no secret. `status` is None if nothing answered."""

    def __init__(
        self, message: str, status: int | None = None, body: bytes = b"", retry_after: str = ""
    ) -> None:
        super().__init__(message)
        self.status = status
        self.body = body
        self.retry_after = retry_after


class Credentials:
    """The headers that prove who asks, to the server and to a proxy in front of it."""

    def __init__(self, token: str = "", header_lines: str = "", basic_auth: str = "") -> None:
        """Raises `ValueError`, which quotes nothing."""
        token, basic_auth = token.strip(), basic_auth.strip("\r\n")
        if not (token.isascii() and token.isprintable()):
            raise ValueError("The token must be one line of ASCII.")
        self.headers: dict[str, str] = {}
        for number, line in enumerate(header_lines.splitlines(), 1):
            if header := _HEADER_LINE.fullmatch(line.strip()):
                self.headers[header[1].title()] = header[2]
            elif line.strip():
                raise ValueError(f'Line {number} of the headers must be "Name: value", in ASCII.')
        if basic_auth:
            if ":" not in basic_auth:
                raise ValueError("STREAMPROC_BASIC_AUTH must be USER:PASSWORD.")
            if "Authorization" in self.headers:
                raise ValueError("Give STREAMPROC_BASIC_AUTH or an Authorization header, not both.")
            self.headers["Authorization"] = f"Basic {b64encode(os.fsencode(basic_auth)).decode()}"
        if token and "Authorization" in self.headers:
            self.headers[TOKEN_HEADER] = token
        elif token:
            self.headers["Authorization"] = f"Bearer {token}"
        values = list(self.headers.values())
        secrets = {*values, *(each.split()[-1] for each in values), basic_auth.partition(":")[2]}
        self._secrets = sorted(filter(None, secrets), key=len, reverse=True)

    @classmethod
    def read(cls, token: str | None = None, header_lines: str | None = None) -> "Credentials":
        """Take what is not given from the environment."""
        return cls(
            os.environ.get("STREAMPROC_TOKEN", "") if token is None else token,
            os.environ.get("STREAMPROC_HEADERS", "") if header_lines is None else header_lines,
            os.environ.get("STREAMPROC_BASIC_AUTH", ""),
        )

    def conceal(self, text: str) -> str:
        """A proxy's error page may quote the request."""
        for secret in self._secrets:
            text = re.sub(rf"(?<![A-Za-z]){re.escape(secret)}(?![A-Za-z])", "***", text)
        return text


class Server:
    """Makes blocking requests. It follows no redirect, so credentials go to this URL alone."""

    def __init__(self, url: str, credentials: Credentials) -> None:
        self.url = url.rstrip("/")
        self.shown = address_without_credentials(self.url)
        self._credentials = credentials

    def request(
        self, path: str, body: bytes | None = None, headers: Mapping[str, str] | None = None
    ) -> bytes:
        """GET a path, or POST a body to it. Return the response's body, or raise `ServerError`."""
        with self._open(path, body, headers) as response:
            return bytes(response.read())

    def download(self, path: str) -> Iterator[bytes]:
        """GET a body that may be large, in parts. The caller must check that it is whole."""
        from http.client import HTTPException

        with self._open(path, None, None) as response:
            try:
                while part := response.read(_PART_BYTES):
                    yield part
            except (OSError, HTTPException):
                raise ServerError(f"the answer of {self.shown} was cut off; see its log") from None

    @contextmanager
    def _open(
        self, path: str, body: bytes | None, headers: Mapping[str, str] | None
    ) -> Iterator[IO[bytes]]:
        from http.client import HTTPException, InvalidURL  # these are slow to import
        from urllib.error import HTTPError
        from urllib.parse import urlsplit
        from urllib.request import HTTPRedirectHandler, Request, build_opener

        class NoRedirects(HTTPRedirectHandler):
            def redirect_request(self, *arguments: object, **keywords: object) -> None:
                return None

        all_headers = {"User-Agent": "streamproc", **(headers or {}), **self._credentials.headers}
        nothing_at = f"no streamproc worker or server answers at {self.shown}"
        try:
            if "@" in urlsplit(self.url).netloc:  # urllib would send it to DNS, as part of the host
                raise InvalidURL
            request = Request(f"{self.url}{path}", body, all_headers)
            try:
                with build_opener(NoRedirects).open(request, timeout=_TIMEOUT_SECONDS) as response:
                    yield response
            except HTTPError as error:
                with error:
                    raise self._refusal(error) from None
        except (OSError, HTTPException, ValueError) as error:
            cause = self._credentials.conceal(str(getattr(error, "reason", error)))
            if isinstance(error, InvalidURL | ValueError):  # it quotes the URL, and so any password
                cause = "--url must be like http://host:6066, with no user or password"
            raise ServerError(f"{nothing_at}: {cause}") from None

    def _refusal(self, error: "HTTPError") -> ServerError:
        body = error.read(_MAX_ERROR_BYTES)
        text = self._credentials.conceal(body.decode(errors="replace"))
        detail = " ".join(text.split())[:_DETAIL_CHARACTERS]
        if 300 <= error.code < 400:
            target = re.split("[?#]", error.headers.get("Location", ""))[0]
            target = self._credentials.conceal(address_without_credentials(target))
            detail = (
                f"a redirect to {target[:_DETAIL_CHARACTERS]}, which is not followed. Correct "
                "--url or, if that is a login page, give the proxy's header in STREAMPROC_HEADERS."
            )
        elif error.code == 401 and b"this needs web." in body:
            detail += " Give it in STREAMPROC_TOKEN, or with --token-file."
        elif error.code == 401:
            detail = (
                "a proxy wants credentials. Give them in STREAMPROC_BASIC_AUTH or "
                "STREAMPROC_HEADERS, or with --header-file."
            )
        message = f"{self.shown} answered {error.code}: {detail}"
        return ServerError(message, error.code, body, error.headers.get("Retry-After", ""))
