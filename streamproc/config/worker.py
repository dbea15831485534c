"""The `[worker]` table."""

from typing import Annotated
from urllib.parse import urlsplit

from msgspec import Meta

from streamproc.config.section import Section


class Worker(Section, frozen=True):
    """The settings of a long-running process: a worker, or `serve`."""

    memory_mb: Annotated[int, Meta(ge=16, le=2**24)] = 256
    """The cap on RocksDB's caches and write buffers, for all lanes together."""
    standbys: Annotated[int, Meta(ge=0, le=100)] = 1
    """How many other workers keep a standby of each lane."""
    advertised_url: str | None = None
    """Where the other workers reach this one."""

    def __post_init__(self) -> None:
        if (url := self.advertised_url) is not None and not _is_base_url(url):
            raise ValueError(  # it does not quote the URL, which may hold a password
                "advertised_url must be like http://host:6066, with no password, query or fragment"
            )


def _is_base_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        has_address = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    is_plain = url.isprintable() and not any(character in url for character in " @?#")
    return parts.scheme in ("http", "https") and has_address and is_plain
