"""What the sections of the configuration are made of."""

import re
from typing import Annotated

from msgspec import Meta, Struct

Positive = Annotated[int, Meta(gt=0, lt=2**62)]
TopicName = Annotated[str, Meta(pattern=r"^[A-Za-z0-9._-]{1,249}\Z")]

_UNIT_MS = {"ms": 1, "s": 1_000, "m": 60_000, "h": 3_600_000, "d": 86_400_000, "w": 604_800_000}


class Duration:
    """A length of time, written as "90s", "24h" or "7d"."""

    def __init__(self, text: str) -> None:
        match = re.fullmatch(r"([0-9]{1,6}) ?(ms|s|m|h|d|w)", text)
        if not match:
            raise ValueError(f'expected a duration such as "90s", "24h" or "7d", got "{text}"')
        self.text = text
        self.ms = int(match[1]) * _UNIT_MS[match[2]]

    def __str__(self) -> str:
        return self.text


class Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass
