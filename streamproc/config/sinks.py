"""What every sink can be told. Each catalog's module adds its own keys in a subclass."""

from typing import Annotated, Any

from msgspec import Meta, msgpack

from streamproc.config.rules import Pattern, matches
from streamproc.config.section import Section, TopicName
from streamproc.config.security import FileName, Secret
from streamproc.model.datasets import Dataset
from streamproc.model.digests import digest_of
from streamproc.model.times import Duration

Url = Annotated[str, Meta(pattern=r"^https?://[^\s/@?#]+(/[^\s?#]*)?\Z")]


class SinkSettings(Section, frozen=True, kw_only=True):
    type: str
    name: TopicName | None = None
    include: tuple[Pattern, ...] = ()
    exclude: tuple[Pattern, ...] = ()
    max_removals: Annotated[int, Meta(ge=0, lt=2**62)] = 100
    """Edges an hour. More wait for `sinks confirm`."""
    linger: Duration = Duration("1s")
    """How long changes gather before they are sent."""
    backoff: Duration = Duration("500ms")
    """The first pause after a failure. Each further one is twice as long."""
    patience: Duration = Duration("30s")
    """How long a command goes on trying a catalog that takes nothing."""
    recheck: Duration = Duration("1h")
    """When to look again for the datasets that the catalog did not know."""
    repair_every: Duration | None = None

    @property
    def destination(self) -> str:
        """If this changes, the catalog is another, and gets everything."""
        return ""

    def takes(self, dataset: Dataset) -> bool:
        def is_among(patterns: tuple[Pattern, ...]) -> bool:
            return any(matches(pattern, dataset.namespace, dataset.name) for pattern in patterns)

        return (not self.include or is_among(self.include)) and not is_among(self.exclude)

    def digest(self) -> bytes:
        return digest_of(msgpack.encode(self, enc_hook=str, order="deterministic"))


class HttpSinkSettings(SinkSettings, frozen=True, kw_only=True):
    url: Url = ""
    token: Secret | None = None
    """A file is read again for each request, so the token in it can be rotated."""
    token_url: Url | None = None
    client_id: str | None = None
    client_secret: Secret | None = None
    scope: str | None = None
    rate: Annotated[float, Meta(gt=0, le=1e9)] = 50
    """Operations a second. A request counts as many as it has items."""
    timeout: Duration = Duration("30s")
    ca_file: FileName | None = None
    proxy: Secret | None = None

    def __post_init__(self) -> None:
        """A subclass that needs no url, or signs in otherwise, replaces this."""
        if not self.url:
            raise ValueError("needs a url")
        if self.token and self.token_url:
            raise ValueError("give token or token_url, not both")
        if len({not self.token_url, not self.client_id, not self.client_secret}) > 1:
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
