"""The base class of the configuration's tables, and the value types that they share."""

from typing import Annotated

from msgspec import Meta, Struct

Positive = Annotated[int, Meta(gt=0, lt=2**62)]
TopicName = Annotated[
    str,
    Meta(
        pattern=r"^[A-Za-z0-9._-]{1,249}\Z", description='1 to 249 letters, digits, ".", "_" or "-"'
    ),
]


class Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A table of a TOML file. It is immutable, and an unknown key in it is an error."""
