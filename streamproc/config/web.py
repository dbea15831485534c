"""The `[web]` table."""

from ipaddress import ip_address
from typing import Literal

from streamproc.config.section import Section
from streamproc.config.security import Secret

LOOPBACK = "127.0.0.1"


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Web(Section, frozen=True, eq=False):  # compared by identity, so that it has a hash
    """Where the web server listens, and who may use it."""

    bind: str = LOOPBACK
    """The address to listen on."""
    intake_token: Secret | None = None
    """The token for sending events."""
    read_token: Secret | None = None
    """The token for queries. Workers also send it to each other."""
    admin_token: Secret | None = None
    """The token for raw dead letters and for operators' commands. It may read too."""
    allow_unauthenticated: bool = False
    """Beyond loopback, leave open the routes that have no token."""
    allowed_hosts: tuple[str, ...] = ()
    """Names, other than loopback's own, under which a proxy reaches a server on loopback."""
    log_format: Literal["text", "json"] = "text"
    """Whether log lines are text or JSON objects."""

    def __post_init__(self) -> None:
        has_token = self.intake_token or self.read_token or self.admin_token
        if not (self.is_local or has_token or self.allow_unauthenticated):
            raise ValueError(
                f'bind = "{self.bind}" is not loopback, so it needs intake_token, read_token or '
                "admin_token; or allow_unauthenticated = true"
            )

    @property
    def is_local(self) -> bool:
        return is_loopback(self.bind)
