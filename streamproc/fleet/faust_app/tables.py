"""Faust's tables, as the lanes that this worker has. They take the place of Faust's recovery."""

import asyncio
from collections.abc import Callable, Mapping
from typing import Any, cast

from faust import stores
from faust.stores import memory
from faust.tables import TableManager
from faust.types import TP

from streamproc.fleet.changelog.restore import Changelog
from streamproc.fleet.faust_app.internals import FAUST_LOG, App
from streamproc.fleet.lane.supervisor import Lane
from streamproc.runtime.lane_status import Role

STORE_URL = "lanes://"
stores.STORES.aliases["lanes"] = f"{__name__}:LaneStore"


class LaneStore(memory.Store[Changelog, Lane]):
    """The lanes of one table that run or have a standby here. Their rows are in RocksDB."""

    async def keep_only(self, roles: Mapping[Changelog, Role]) -> None:
        lanes = {*self.data, *roles}
        await asyncio.gather(*(self._give(changelog, roles.get(changelog)) for changelog in lanes))

    async def _give(self, changelog: Changelog, role: Role | None) -> None:
        start_lane: Callable[[Changelog, Role], Lane] = (self.options or {})["start_lane"]
        if (lane := self.data.get(changelog)) and lane.status.role != role:
            await lane.stop()
            del self.data[changelog]
        if role and changelog not in self.data:
            self.data[changelog] = start_lane(changelog, role)


class LaneTables(TableManager):
    """Each lane is taken over by itself, and those that stay run on through a rebalance."""

    logger = FAUST_LOG

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._roles: Mapping[Changelog, Role] = {}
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
        self._roles = cast(App, self.app).lane_assignor.adopt()
        self.add_future(self._end_rebalance())  # heartbeats wait for this callback to return

    async def on_stop(self) -> None:
        async with self._adjusting:
            await self._keep_only({})

    async def _end_rebalance(self) -> None:
        app = cast(App, self.app)
        app.on_rebalance_end()
        async with self._adjusting:
            if self.should_stop:
                return
            try:
                await self._keep_only(roles := self._roles)
                if roles is self._roles:  # or a later rebalance may have given some back
                    app.lane_assignor.drop_other_copies()
            except Exception as error:
                app.fail(error)

    async def _keep_only(self, roles: Mapping[Changelog, Role]) -> None:
        await asyncio.gather(
            *(
                cast(LaneStore, table.data).keep_only(
                    {c: role for c, role in roles.items() if c.topic == table.changelog_topic_name}
                )
                for table in self.values()
            )
        )
