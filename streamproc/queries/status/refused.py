"""The requests that a server, or the workers of a fleet, have refused."""

from collections.abc import Iterator, Sequence
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import astuple

from streamproc.queries.base import MAX_PER_PAGE, Query
from streamproc.queries.endpoint import Deployment, Parameters, endpoint
from streamproc.queries.responses import PartialResponse, coverage


class RefusedJson(Struct):
    """Like requests of one sender. `token` is a name. With status 200, part of a batch was refused.

    `address` is that of the connection. `user_agent` and `forwarded_for` are the sender's claims.
    """

    last_time: str
    first_time: str
    count: int
    status: int
    cause: str
    route: str
    token: str | None
    address: str | None
    forwarded_for: str | None
    user_agent: str | None
    worker: str


class Refusals(Struct):
    """What one process has refused."""

    requests: list[RefusedJson]
    dropped: int


class RefusedQuery(Query[Refusals], frozen=True):
    """Each serving process answers this from memory, under its URL. No lane does."""

    def wants(self, lane: str) -> bool:
        return False


class RefusedParameters(Parameters, kw_only=True):
    limit: Annotated[int, Meta(ge=1, le=MAX_PER_PAGE, description="The most rows to give.")] = 100


class RefusedResponse(PartialResponse):
    """The newest of `total` rows since each process started. `dropped` requests made room."""

    requests: list[RefusedJson]
    total: int
    dropped: int

    def csv_rows(self) -> Iterator[Sequence[object]]:
        yield RefusedJson.__struct_fields__
        yield from map(astuple, self.requests)


@endpoint("refused", "The requests that were refused, with who sent them and why")
async def get_refused(deployment: Deployment, parameters: RefusedParameters) -> RefusedResponse:
    """Shows why a producer's events do not arrive: a bad token, or a body that cannot be read."""
    answers = await deployment.ask(RefusedQuery())
    unavailable = answers.unavailable
    if not (answers.by_lane or unavailable):
        unavailable = {"requests": "only a running server knows them; ask it at its URL"}
    rows = [row for each in answers.by_lane.values() for row in each.requests]
    rows.sort(key=lambda row: row.last_time, reverse=True)
    dropped = sum(each.dropped for each in answers.by_lane.values())
    response = RefusedResponse(
        rows[: parameters.limit], len(rows), dropped, **coverage(unavailable)
    )
    response.complete &= len(rows) <= parameters.limit and not dropped
    return response
