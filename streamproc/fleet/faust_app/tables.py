"""Starts and stops this worker's lanes after each rebalance, in place of Faust's table recovery.

There is one Faust table for each changelog topic. It has no rows: its store has the supervisors of
that topic's lanes, whose rows are in RocksDB.
"""

import asyncio
from collections.abc import Callable, Mapping
from typing import Any, cast

from faust import stores
from faust.stores import memory
from faust.tables import TableManager
from faust.types import TP

from streamproc.fleet.changelog.restore import Changelog
from streamproc.fleet.faust_app.internals import FAUST_LOG, App
from streamproc.fleet.lane.supervisor import LaneSupervisor
from streamproc.runtime.lane_status import Role

STORE_URL = "lanes://"
stores.STORES.aliases["lanes"] = f"{__name__}:LaneRegistry"


class LaneRegistry(memory.Store[Changelog, LaneSupervisor]):
    """The store of one table: the lanes of its changelog that run or have a standby here."""

    async def apply_roles(self, roles: Mapping[Changelog, Role]) -> None:
        """Run exactly these lanes. One whose role has not changed is left running."""
        changelogs = {*self.data, *roles}
        await asyncio.gather(*(self._apply_role(each, roles.get(each)) for each in changelogs))

    async def _apply_role(self, changelog: Changelog, role: Role | None) -> None:
        start_lane: Callable[[Changelog, Role], LaneSupervisor] = (self.options or {})["start_lane"]
        lane = self.data.get(changelog)
        if lane and lane.status.role != role:
            await lane.stop()
            del self.data[changelog]
        if role and changelog not in self.data:
            self.data[changelog] = start_lane(changelog, role)


class LaneTables(TableManager):
    """The table manager, which applies each new assignment to the tables.

    Each lane restores by itself, and the lanes that stay here keep running through a rebalance.
    """

    logger = FAUST_LOG

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._roles: Mapping[Changelog, Role] = {}
        self._applying = asyncio.Lock()

    async def on_start(self) -> None:
        """There is nothing to recover before the group has given out lanes."""

    async def wait_until_tables_registered(self) -> None:
        """Subscribe to the changelogs. Faust calls this just before it joins the group."""
        for table in self.values():
            self.app.topics.add(table.changelog_topic)

    async def wait_until_recovery_completed(self) -> bool:
        return False  # Faust's word for "not stopped meanwhile"

    def on_partitions_revoked(self, revoked: set[TP]) -> None:
        """Do nothing. Every rebalance revokes all, and it is the fence that protects a lane."""

    async def on_rebalance(
        self, assigned: set[TP], revoked: set[TP], newly_assigned: set[TP], generation_id: int = 0
    ) -> None:
        self._roles = cast(App, self.app).lane_assignor.adopt()
        self.add_future(self._end_rebalance())  # heartbeats wait for this callback to return

    async def on_stop(self) -> None:
        async with self._applying:
            await self._apply_roles({})

    async def _end_rebalance(self) -> None:
        app = cast(App, self.app)
        app.on_rebalance_end()
        async with self._applying:
            if self.should_stop:
                return
            try:
                roles = self._roles
                await self._apply_roles(roles)
                if roles is self._roles:  # otherwise a later rebalance may have given lanes back
                    await app.lane_assignor.wipe_unassigned_lanes()
            except Exception as error:
                app.fail(error)

    async def _apply_roles(self, roles: Mapping[Changelog, Role]) -> None:
        changes = []
        for table in self.values():
            topic = table.changelog_topic_name
            of_table = {each: role for each, role in roles.items() if each.topic == topic}
            changes.append(cast(LaneRegistry, table.data).apply_roles(of_table))
        await asyncio.gather(*changes)
