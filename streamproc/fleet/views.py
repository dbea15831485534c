"""The routes as Faust web views, answering for the whole fleet."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any

from aiohttp.web import Request, StreamResponse
from faust import App
from faust.web import View

from streamproc.fleet.roster import Roster
from streamproc.queries.workers import LaneReport, lane_reports

Handler = Callable[[Request], Awaitable[StreamResponse]]


class FleetLanes:
    """`expected` are lanes that exist even before the group has said where they are."""

    def __init__(self, roster: Roster, expected: list[str]) -> None:
        self._roster = roster
        self._expected = expected
        self.url = roster.me.url

    def here(self) -> list[str]:
        return list(filter(self._roster.serves, self._roster.lanes))

    def elsewhere(self) -> Mapping[str, str | None]:
        roster = self._roster
        owners: dict[str, str | None] = dict.fromkeys(self._expected)
        for lane, place in roster.places.items():
            owners[lane] = None if place.owner == roster.me.url else place.owner
        return {lane: owner for lane, owner in owners.items() if not roster.serves(lane)}

    def expected(self) -> list[str]:
        return [*self._expected, *self._roster.places]

    def peers(self) -> list[str]:
        return sorted({peer.url for peer in self._roster.members} - {self.url})

    def reports(self) -> list[LaneReport]:
        return lane_reports(self._roster.lanes)

    def is_stuck(self) -> bool:
        return False  # a worker's stages run on the event loop, so a stuck one answers no probe


def add_views(app: App, handlers: Iterable[tuple[str, str, Handler]]) -> None:
    """Serve each handler under its method and path."""
    for method, path, handler in handlers:
        app.page(path)(_view(method, path, handler))


def _view(method: str, path: str, handler: Handler) -> type[View]:
    async def handle(self: View, request: Any, **_: str) -> Any:
        return await handler(request)

    return type(f"View{path}", (View,), {method.lower(): handle})
