"""The `[web]` table."""

from ipaddress import ip_address
from typing import Annotated, Literal

from msgspec import Meta, field

from streamproc.config.section import Section
from streamproc.config.security import Secret

LOOPBACK = "127.0.0.1"
ROLES = ("intake", "read", "admin")

TokenName = Annotated[
    str,
    Meta(pattern=r"^[A-Za-z0-9._@-]{1,64}\Z", description="1 to 64 letters, digits or .-_@"),
]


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
    intake_tokens: dict[TokenName, Secret] = field(default_factory=dict)
    """More tokens for sending events, by the name that the log shows."""
    read_tokens: dict[TokenName, Secret] = field(default_factory=dict)
    """More tokens for queries."""
    admin_tokens: dict[TokenName, Secret] = field(default_factory=dict)
    """More tokens for operators."""
    allow_unauthenticated: bool = False
    """Beyond loopback, leave open the routes that have no token."""
    allowed_hosts: tuple[str, ...] = ()
    """Names, other than loopback's own, under which a proxy reaches a server on loopback."""
    log_format: Literal["text", "json"] = "text"
    """Whether log lines are text or JSON objects."""

    def __post_init__(self) -> None:
        for role in ROLES:
            if f"{role}_token" in getattr(self, f"{role}_tokens"):
                raise ValueError(f"{role}_tokens: the name {role}_token is that of another key")
        has_token = any(map(self.tokens_of, ROLES))
        if not (self.is_local or has_token or self.allow_unauthenticated):
            raise ValueError(
                f'bind = "{self.bind}" is not loopback, so it needs intake_token, read_token or '
                "admin_token; or allow_unauthenticated = true"
            )

    def tokens_of(self, role: str) -> dict[str, Secret]:
        """A role's tokens by name. One that is given alone is named after its key."""
        alone: Secret | None = getattr(self, f"{role}_token")
        return {**({f"{role}_token": alone} if alone else {}), **getattr(self, f"{role}_tokens")}

    @property
    def is_local(self) -> bool:
        return is_loopback(self.bind)
