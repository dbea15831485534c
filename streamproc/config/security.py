"""Secrets, and the `[kafka.tls]` and `[kafka.sasl]` tables."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, field

from streamproc.config.section import Section
from streamproc.model.text import decode_file

FileName = Annotated[str, Meta(pattern=r"^[^\x00]+\Z", description="the name of a file")]


class FromFile(Section, frozen=True):
    """A value that is written as `{ file = "PATH" }`, and read whenever it is needed."""

    file: FileName


class UnreadableSecret(Exception):
    """A secret's file cannot be read. The message quotes neither its name nor its contents."""

    def __init__(self, os_message: str | None) -> None:
        super().__init__(f"cannot read its file: {os_message or 'it is not UTF-8'}")
        self.os_message = os_message
        """None if the file was read, but is not UTF-8."""


class Secret:
    """A setting that no repr or message shows. It is given as text, or as a file to read."""

    def __init__(self, source: str | FromFile) -> None:
        self._source = source

    def __repr__(self) -> str:
        return "<secret>"

    @property
    def file(self) -> str | None:
        return self._source.file if isinstance(self._source, FromFile) else None

    def read(self) -> str:
        """Its text, with any whitespace. A file is read on each call, so that it can be rotated."""
        if isinstance(self._source, str):
            return self._source
        try:
            return decode_file(Path(self._source.file).read_bytes())
        except OSError as error:
            raise UnreadableSecret(error.strerror) from None
        except UnicodeDecodeError:
            raise UnreadableSecret(None) from None


class Tls(Section, frozen=True):
    """The certificates for connections to Kafka."""

    ca_file: FileName | None = None
    """The PEM authorities that sign the brokers' certificates, in place of the system's."""
    cert_file: FileName | None = None
    """This client's PEM certificate and chain, for mutual TLS."""
    key_file: FileName | None = None
    """Its private key, if that is not in `cert_file`."""
    key_password: Secret | None = None
    """The password of an encrypted key."""

    def __post_init__(self) -> None:
        if (self.key_file or self.key_password) and not self.cert_file:
            raise ValueError("a key needs its cert_file")


class Sasl(Section, frozen=True, eq=False):  # compared by identity, so that it has a hash
    """How to log in to Kafka."""

    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "GSSAPI"]
    """Decides which of the other keys are needed or allowed."""
    username: str | FromFile | None = None
    """For PLAIN and SCRAM, with `password`."""
    password: Secret | None = None
    token: Secret | None = None
    """For OAUTHBEARER: the token itself."""
    token_callable: str | None = None
    """For OAUTHBEARER: a "module:function" that returns a token."""
    token_url: str | None = None
    """For OAUTHBEARER: an endpoint that grants tokens to `client_id` with `client_secret`."""
    client_id: str | None = None
    client_secret: Secret | None = None
    scope: str | None = None
    """The scope to ask `token_url` for."""
    extensions: dict[str, str] = field(default_factory=dict)
    """SASL extensions, which are sent with the token."""
    kerberos_service: str | None = None
    """For GSSAPI: the brokers' service name, by default "kafka"."""
    kerberos_domain: str | None = None
    """For GSSAPI: the host in the brokers' principal, by default each broker's own."""

    def __post_init__(self) -> None:
        given = [key for key in self.__struct_fields__[1:] if getattr(self, key)]
        method, needed, optional = self._login_keys(given)
        if missing := [key for key in needed if key not in given]:
            raise ValueError(f"{method} needs {' and '.join(missing)}")
        if unwanted := [key for key in given if key not in (*needed, *optional)]:
            raise ValueError(f"{unwanted[0]} does not go with {method}")
        if self.token_url and not self.token_url.startswith(("https://", "http://")):
            raise ValueError("token_url must begin with https:// or http://")
        if self.token_callable and not _names_a_callable(self.token_callable):
            raise ValueError('token_callable is written as "module:function"')

    def _login_keys(self, given: list[str]) -> tuple[str, list[str], list[str]]:
        """The name of the login method, the keys that it needs, and those that it may have."""
        if self.mechanism == "GSSAPI":
            return self.mechanism, [], ["kerberos_service", "kerberos_domain"]
        if self.mechanism != "OAUTHBEARER":
            return self.mechanism, ["username", "password"], []
        if "token_url" in given:
            return "token_url", ["token_url", "client_id", "client_secret"], ["scope", "extensions"]
        for method in ("token_callable", "token"):
            if method in given:
                return method, [method], ["extensions"]
        raise ValueError("OAUTHBEARER needs token_url, token_callable or token")


def _names_a_callable(text: str) -> bool:
    module, _, name = text.partition(":")
    return all(part.isidentifier() for part in f"{module}.{name}".split("."))
