"""Faust's tables, as the lanes that this worker runs. They take the place of Faust's recovery."""

import asyncio
from collections.abc import Callable, Collection
from typing import Any, cast

from faust import stores
from faust.stores import memory
from faust.tables import TableManager
from faust.types import TP

from streamproc.fleet.faust_internals import FAUST_LOG
from streamproc.fleet.lane import Lane

STORE_URL = "lanes://"
stores.STORES.aliases["lanes"] = f"{__name__}:LaneStore"


class LaneStore(memory.Store[int, Lane]):
    """One table's running lanes, by partition. Their rows are in the worker's RocksDB."""

    async def run_only(self, partitions: Collection[int]) -> None:
        start_lane: Callable[[int], Lane] = (self.options or {})["start_lane"]
        await asyncio.gather(*(self.data[n].stop() for n in self.data if n not in partitions))
        self.data = {n: self.data.get(n) or start_lane(n) for n in partitions}


class LaneTables(TableManager):
    """Each lane is taken over by itself, and those that stay run on through a rebalance."""

    logger = FAUST_LOG

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._assigned: Collection[TP] = ()
        self._adjusting = asyncio.Lock()

    async def on_start(self) -> None:
        """There is nothing to recover before the group has given out lanes."""

    async def wait_until_tables_registered(self) -> None:
        """Faust calls this just before it subscribes."""
        for table in self.values():
            self.app.topics.add(table.changelog_topic)

    async def wait_until_recovery_completed(self) -> bool:
        return False  # Faust's word for "not stopped meanwhile"

    def on_partitions_revoked(self, revoked: set[TP]) -> None:
        """Every rebalance revokes everything. It is fencing that protects a lane, not the group."""

    async def on_rebalance(
        self, assigned: set[TP], revoked: set[TP], newly_assigned: set[TP], generation_id: int = 0
    ) -> None:
        self._assigned = assigned
        self.add_future(self._end_rebalance())  # heartbeats wait for this callback to return

    async def on_stop(self) -> None:
        await self._adjust()

    async def _end_rebalance(self) -> None:
        self.app.on_rebalance_end()
        await self._adjust()

    async def _adjust(self) -> None:
        async with self._adjusting:
            assigned = () if self.should_stop else self._assigned
            await asyncio.gather(
                *(
                    cast(LaneStore, table.data).run_only(
                        [n for topic, n in assigned if topic == table.changelog_topic_name]
                    )
                    for table in self.values()
                )
            )
