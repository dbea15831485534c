"""Who has asked: the log lines that name a token's holder, and the list of refused requests."""

import logging
from contextlib import suppress
from ipaddress import ip_address
from typing import NamedTuple

from aiohttp.web import Request
from cachetools import TTLCache

from streamproc.model.times import format_time, wall_clock_ms
from streamproc.queries.status.refused import Refusals, RefusedJson

log = logging.getLogger(__name__)

MAX_REFUSED_ROWS = 200
_MAX_AGENT_CHARACTERS = 200
_QUIET_SECONDS = 60


class Sender(NamedTuple):
    """All that is kept of a request. Its URL and body may have secrets, and are left out."""

    route: str
    token: str | None
    address: str | None
    forwarded_for: str | None
    user_agent: str | None

    @classmethod
    def of(cls, request: Request, route: str, name: str | None, offered: list[str]) -> "Sender":
        agent = request.headers.get("User-Agent", "")
        for token in filter(None, offered):
            agent = agent.replace(token, "***")
        agent = ascii(agent[:_MAX_AGENT_CHARACTERS])[1:-1]
        forwarded_for = None
        with suppress(ValueError):  # the last address is the one that the nearest proxy saw
            last = request.headers.get("X-Forwarded-For", "").rpartition(",")[2]
            forwarded_for = str(ip_address(last.partition("%")[0].strip()))
        return cls(route, name, request.remote, forwarded_for, agent or None)


class RequestLog:
    """Counts like refusals in one row, so that one failing producer does not hide the others."""

    def __init__(self) -> None:
        self._refused: dict[tuple[Sender, int, str], tuple[int, int, int]] = {}
        """The count, and the first and last time. The row that was last counted comes last."""
        self._dropped = 0
        self._logged: TTLCache[object, bool] = TTLCache(10_000, _QUIET_SECONDS)

    def asked(self, sender: Sender, *, always: bool) -> None:
        """Log a token's use of a route: once a minute for each address, unless `always`."""
        address = sender.forwarded_for or sender.address
        key = (sender.token, sender.route, address)
        if sender.token and (always or key not in self._logged):
            self._logged[key] = True
            log.info('"%s" asked %s, from %s.', sender.token, sender.route, address)

    def refused(self, sender: Sender, status: int, cause: str) -> None:
        """`cause` is a fixed phrase, which quotes nothing of the request."""
        key, now_ms = (sender, status, cause), wall_clock_ms()
        count, first_ms, _ = self._refused.pop(key, (0, now_ms, now_ms))
        self._refused[key] = (count + 1, first_ms, now_ms)
        if len(self._refused) > MAX_REFUSED_ROWS:
            self._dropped += self._refused.pop(next(iter(self._refused)))[0]
        if (line := (sender.token, sender.route, cause)) not in self._logged:
            self._logged[line] = True
            who = f'"{sender.token}" at ' if sender.token else ""
            address = sender.forwarded_for or sender.address
            log.warning("Refused %s from %s%s: %s.", sender.route, who, address, cause)

    def refusals(self, worker: str) -> Refusals:
        rows = [
            RefusedJson(
                format_time(last_ms) or "",
                format_time(first_ms) or "",
                count,
                status,
                cause,
                worker=worker,
                **sender._asdict(),
            )
            for (sender, status, cause), (count, first_ms, last_ms) in self._refused.items()
        ]
        return Refusals(rows[::-1], self._dropped)
