"""What the name of a Venice topic says."""

import re

from msgspec import Struct

VIEW_SUFFIX = "_mv"

_NAME = re.compile(r"(?P<store>.+)_v(?P<version>[0-9]{1,9})(?:_(?P<view>.+)_mv|(?P<cc>_cc))?")


class VeniceTopic(Struct, frozen=True):
    """The parts of a name such as `orders_v3`, `orders_v3_byregion_mv` or `orders_v3_cc`."""

    store: str
    version: int
    view: str | None = None
    """The name of the materialized view, if the topic is one."""
    change_capture: bool = False

    @classmethod
    def parse(cls, name: str) -> "VeniceTopic | None":
        match = _NAME.fullmatch(name)
        if not match:
            return None
        return cls(match["store"], int(match["version"]), match["view"], bool(match["cc"]))

    @property
    def partitioned_like_its_store(self) -> bool:
        return self.view is None


def topic_suffix(view: str | None, change_capture: bool) -> str:
    """What follows the version in a topic's name."""
    if view:
        return f"_{view}{VIEW_SUFFIX}"
    return "_cc" if change_capture else ""
