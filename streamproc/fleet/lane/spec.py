"""The description of a kind of lane, from which a worker can run any of its partitions."""

from collections.abc import Callable
from typing import Protocol

from msgspec import Struct

from streamproc.config.settings import Config
from streamproc.fleet.lane.loop import LaneLoop
from streamproc.fleet.lane.steps import Step
from streamproc.fleet.topics import Topics


class Feed(Protocol):
    """Decides what a lane reads, and when."""

    async def run(self, loop: LaneLoop) -> None:
        """Drive one lane's loop, until it is cancelled or something fails."""
        ...


class LaneSpec(Struct, frozen=True, kw_only=True):
    """The lanes that run one stage on one input: one for each partition of the changelog topic."""

    stage: str
    lane_name: Callable[[int], str]
    """Gives the name of the lane of a partition."""
    feed: Feed
    new_step: Callable[[Config, Topics, str], Step]
    """Makes a fresh stage for the lane of that name."""
    changelog_topic: str
