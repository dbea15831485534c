"""The `[[sinks]]` entries. Each kind of catalog adds its own keys in a subclass."""

from typing import Annotated, Any

from msgspec import Meta, msgpack

from streamproc.config.rules import Pattern, matches
from streamproc.config.section import Section, TopicName
from streamproc.config.security import FileName, Secret
from streamproc.model.datasets import Dataset
from streamproc.model.digests import digest_of
from streamproc.model.times import Duration

Url = Annotated[
    str,
    Meta(
        pattern=r"^https?://[^\s/@?#]+(/[^\s?#]*)?\Z",
        description="an http:// or https:// URL with no user, password or query",
    ),
]


class SinkSettings(Section, frozen=True, kw_only=True):
    """The keys that every sink has."""

    type: str
    """The kind of catalog: a built-in one, or the name of an entry point."""
    name: TopicName | None = None
    """The name under which its state is stored, by default the type."""
    include: tuple[Pattern, ...] = ()
    """If there are any, both datasets of an edge must match one for it to be sent."""
    exclude: tuple[Pattern, ...] = ()
    """An edge is not sent if either of its datasets matches one."""
    max_removals: Annotated[int, Meta(ge=0, lt=2**62)] = 100
    """The deletion limit, in edges an hour. More wait for `sinks confirm`."""
    linger: Duration = Duration("1s")
    """How long changes are collected before they are sent."""
    backoff: Duration = Duration("500ms")
    """The first pause after a failure. Each further one is twice as long."""
    patience: Duration = Duration("30s")
    """How long a command retries a catalog that accepts nothing."""
    recheck: Duration = Duration("1h")
    """When to look again for the datasets that the catalog did not know."""
    repair_every: Duration | None = None
    """How often to run `sinks repair`. By default never."""

    @property
    def destination(self) -> str:
        """Identifies the catalog's instance. When it changes, every item is sent again."""
        return ""

    def takes(self, dataset: Dataset) -> bool:
        """Whether the dataset passes `include` and `exclude`."""

        def is_among(patterns: tuple[Pattern, ...]) -> bool:
            return any(matches(pattern, dataset.namespace, dataset.name) for pattern in patterns)

        return (not self.include or is_among(self.include)) and not is_among(self.exclude)

    def digest(self) -> bytes:
        """Changes with any setting but a secret's value, so that the sink can tell."""
        return digest_of(msgpack.encode(self, enc_hook=str, order="deterministic"))


class HttpSinkSettings(SinkSettings, frozen=True, kw_only=True):
    """The keys of a sink that uses `streamproc.sinks.http.Http`."""

    url: Url = ""
    """The catalog's base URL."""
    token: Secret | None = None
    """A bearer token. A file is read again for each request, so that it can be rotated."""
    token_url: Url | None = None
    """An OAuth endpoint that grants tokens to `client_id` with `client_secret`."""
    client_id: str | None = None
    client_secret: Secret | None = None
    scope: str | None = None
    """The scope to ask for with a token."""
    rate: Annotated[float, Meta(gt=0, le=1e9)] = 50
    """The rate limit, in operations a second. A request counts as many as it has items."""
    timeout: Duration = Duration("30s")
    """The time limit of one request."""
    ca_file: FileName | None = None
    """A PEM bundle of authorities, in place of the system's."""
    proxy: Secret | None = None
    """The URL of an HTTP proxy. It is a secret because it may contain a password."""

    def __post_init__(self) -> None:
        """A subclass that needs no url, or signs in otherwise, replaces this."""
        if not self.url:
            raise ValueError("needs a url")
        if self.token and self.token_url:
            raise ValueError("give token or token_url, not both")
        oauth_keys = (self.token_url, self.client_id, self.client_secret)
        if any(oauth_keys) and not all(oauth_keys):
            raise ValueError("token_url, client_id and client_secret go together")

    @property
    def destination(self) -> str:
        return self.url.rstrip("/")


class Sink:
    """One `[[sinks]]` entry: a kind of catalog, with settings of that kind's own type.

    `kind` is a subclass of `streamproc.sinks.Catalog`, which `open_catalog` there instantiates.
    """

    def __init__(self, kind: type[Any], settings: SinkSettings) -> None:
        self.kind = kind
        self.settings = settings
        self.name = settings.name or settings.type
