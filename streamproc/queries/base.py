"""What a query is. The same query runs on a state directory, in a server, or across a fleet."""

from collections.abc import Iterable
from typing import Any, ClassVar, Generic, TypeVar, get_args, get_origin

from msgspec import Struct, field

from streamproc.config.settings import Config
from streamproc.model.lanes import GRAPH_LANE, is_jobs
from streamproc.naming.stored_names import shows_credentials
from streamproc.queries.scope import (
    LeftOut,
    ScopedStore,
    ScopeFilter,
    filter_for,
    joined,
)
from streamproc.stages.graph.scrub import may_have_old_names
from streamproc.state.rocks import Database
from streamproc.state.rocks_reads import Snapshot
from streamproc.state.store import KeyValueStore
from streamproc.state.tables import State

A = TypeVar("A")

MAX_PER_PAGE = 1_000

BEING_SCRUBBED = (
    "the answer has names that an earlier release stored with credentials; ask again once `run`, "
    "`serve` or the workers of this release have removed those"
)


class Query(Struct, Generic[A], frozen=True, tag=True, kw_only=True):
    """A read of some lanes' committed state, like an interactive query in Kafka Streams.

    A subclass has its arguments as fields, and names the type of one lane's answer as the type
    parameter. Both travel between processes as MessagePack, tagged with the class's name, so that
    name must be unique. A server finds the subclass by itself: see `web.discovery`.
    """

    local_only: ClassVar[bool] = False
    """Set this to keep the query off /api/v1/ask, where the read token may run any other."""
    follows_scope: ClassVar[bool] = True
    """Clear this in a query about the deployment itself, such as what a sink has delivered."""

    scope: str | None = None
    """As `choose_scope` reads it, or None for everything. `InScope` and the client set it."""

    def wants(self, lane: str) -> bool:
        """Whether this lane is to be asked."""
        raise NotImplementedError

    def answer(self, lane: str, store: KeyValueStore, config: Config) -> A:
        """Answer from one lane's committed rows. A server calls this off its event loop."""
        raise NotImplementedError


class Answers(Struct, Generic[A]):
    """The answer of each lane that a query wants."""

    by_lane: dict[str, A] = field(default_factory=dict)
    unavailable: dict[str, str] = field(default_factory=dict)
    """The lanes that could not be asked, and why. While there is one, the rest is incomplete."""
    left_out: LeftOut | None = None
    """Set if a scope applied."""
    scope_error: str = ""
    """Why the query's scope could not be used. No lane has answered then."""

    def add(self, other: "Answers[A]") -> None:
        self.by_lane |= other.by_lane
        self.unavailable |= other.unavailable
        self.left_out = joined(self.left_out, other.left_out)
        self.scope_error = self.scope_error or other.scope_error


def answers_type(query_type: Any) -> Any:
    """Return `Answers[X]` for a class that derives from `Query[X]`, at any remove."""
    origin = get_origin(query_type) or query_type
    inherited: Any = Answers if origin is Query else answers_type(origin.__orig_bases__[0])
    arguments = get_args(query_type)
    return inherited[arguments] if arguments else inherited


def ask_lanes(
    query: Query[A], lanes: Iterable[str], database: Database | Snapshot, config: Config
) -> Answers[A]:
    """Run a query on those of a database's lanes that it wants."""
    answers: Answers[A] = Answers()
    wanted = list(filter(query.wants, lanes))
    try:
        scope = _scope_for(query, wanted, database, config)
    except ValueError as error:
        return Answers(scope_error=str(error))
    answers.left_out = scope.left_out if scope else None
    for lane in wanted:
        store: KeyValueStore = database.lane(lane)
        if scope:
            store = ScopedStore(store, scope)
        answer = query.answer(lane, store, config)
        if lane == GRAPH_LANE and may_have_old_names(State(store)) and shows_credentials(answer):
            answers.unavailable[lane] = BEING_SCRUBBED
        else:
            answers.by_lane[lane] = answer
    return answers


def _scope_for(
    query: Query[A], lanes: list[str], database: Database | Snapshot, config: Config
) -> ScopeFilter | None:
    has_lineage = any(lane == GRAPH_LANE or is_jobs(lane) for lane in lanes)
    if query.scope is None or not (query.follows_scope and has_lineage):
        return None
    return filter_for(query.scope, config, database.lane(GRAPH_LANE))
