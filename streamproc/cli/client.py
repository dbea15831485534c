"""How a command runs its queries: on a state directory, or on the server at --url."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, wraps
from pathlib import Path
from typing import Any, TypeVar

import click
import msgspec

from streamproc.cli.credentials import check_url, credential_options
from streamproc.cli.options import NAME, config_option, state_option, url_option, was_typed
from streamproc.cli.output.exits import CommandError
from streamproc.cli.output.text import counted, say, warn
from streamproc.config.settings import Config
from streamproc.model.datasets import Dataset
from streamproc.model.lanes import DEAD_LETTER_LANE, GRAPH_LANE
from streamproc.model.times import format_time
from streamproc.operations.lanes.reader import lanes_to_ask, open_reader
from streamproc.operations.remote import Credentials, Server, ServerError
from streamproc.queries.base import BEING_SCRUBBED, Answers, Query, ask_lanes
from streamproc.queries.endpoint import ApiError, Deployment, Endpoint, Parameters, with_scope
from streamproc.queries.graph.raw_names import RawNamesQuery
from streamproc.queries.graph.view import GraphView, Unsettled
from streamproc.queries.ingest.dead_letters import IsReplicaQuery
from streamproc.queries.ingest.naming_dead_letters import NamingDeadLettersQuery
from streamproc.queries.scope import LeftOut, joined
from streamproc.queries.unprocessed import BACKLOG_PATH, NAMING_PATH, NamingDeadLetters
from streamproc.stages.graph.scrub import has_old_names
from streamproc.stages.remembered_settings import stored_scopes
from streamproc.state.rocks import Database
from streamproc.state.store import KeyValueStore, StateError
from streamproc.state.tables import State

A = TypeVar("A")

_DATASETS_PER_REQUEST = 1_000

RE_RESOLVING = (
    "The graph is being re-resolved under changed rules, so some edges still follow the old ones. "
    "If nothing is running on this state, `run` with its --state and --config finishes that."
)
_SCOPES_NOT_STORED = (
    "The state does not have these scopes yet, so a command with no --config would answer "
    "otherwise. `run` with this --state and --config stores them."
)
_REBUILDING = "A rebuild has not caught up yet, so these are the edges as they were before it."


class HttpStatusError(CommandError):
    """The server at --url answered with an error status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class QueryClient:
    """Runs queries for a command, which need not know whether it has --state or --url."""

    def __init__(
        self,
        state: Path | None,
        url: str | None,
        config: Config,
        credentials: Credentials | None = None,
    ) -> None:
        self.server = Server(url or "", credentials or Credentials())
        self.state = state
        self.url = url and url.rstrip("/")
        self._config = config
        self.scope: str | None = None
        """The text of --scope, which is empty for the default. None if the command has no scope."""
        self.left_out: LeftOut | None = None

    @property
    def arguments(self) -> list[object]:
        """The options that point a suggested next command at the same place."""
        place: list[object] = ["--url", self.url] if self.url else ["--state", self.state]
        return [*place, "--scope", self.scope] if self.scope else place

    def ask(self, query: Query[A]) -> Answers[A]:
        """Run a query. All calls see a state directory as it was at the first."""
        query = msgspec.structs.replace(query, scope=query.scope or self.scope)
        answers = self._ask_server(query) if self.url else self._ask_database(query, self._database)
        if answers.scope_error:
            raise click.BadParameter(answers.scope_error, param_hint="--scope")
        self.left_out = joined(self.left_out, answers.left_out)
        return answers

    def json(self, response: object) -> bytes:
        """Encode a response, with what the scope has left out of the answers so far."""
        return msgspec.json.encode(with_scope(response, self.left_out))

    def report_scope(self) -> None:
        """Say on stderr which scope applied, and what it left out."""
        if not (left := self.left_out):
            return
        counts = {"dataset": len(left.datasets), "job": len(left.jobs)}
        what = " and ".join(counted(count, noun) for noun, count in counts.items() if count)
        if what:
            least = "at least " if left.more else ""
            say(f"The scope {left.scope} left out {least}{what}. For everything, give --scope all.")
        else:
            say(f"The scope {left.scope} left nothing out.")
        scopes = self._config.scopes
        if (
            self.state
            and scopes
            and scopes != stored_scopes(State(self._database.lane(GRAPH_LANE)))
        ):
            warn(_SCOPES_NOT_STORED)

    def call(self, endpoint: Endpoint, parameters: Parameters) -> Any:
        """Return the response that an endpoint gives over HTTP, or end the command."""
        return self.run(lambda deployment: endpoint.function(deployment, parameters))

    def run(self, question: Callable[[Deployment], Awaitable[A]]) -> A:
        """Run an async function of a `Deployment`. An `ApiError` ends the command."""

        async def answer() -> A:
            return await question(_ClientDeployment(self, self._config))

        try:
            return asyncio.run(answer())
        except _Unanswered as error:
            raise error.cause from None
        except ApiError as error:
            if error.status == 503 and self.state and _graph_is_elsewhere(self._database):
                raise _no_graph_in(self.state) from None
            raise HttpStatusError(error.status, str(error)) from error

    def ask_afresh(self, query: Query[A]) -> Answers[A]:
        """Run a query on the state as it is now. This may be called on any thread."""
        if not self.state:
            return self._ask_server(query)
        with open_reader(self.state, self._config) as database:
            return self._ask_database(query, database)

    def _ask_database(self, query: Query[A], database: Database) -> Answers[A]:
        return ask_lanes(query, lanes_to_ask(database), database, self._config)

    def ask_graph(self, query: Query[A]) -> A:
        """Return the graph lane's answer, or end the command if it gives none."""
        answers = self.ask(query)
        if GRAPH_LANE in answers.by_lane:
            return answers.by_lane[GRAPH_LANE]
        if why := answers.unavailable.get(GRAPH_LANE):
            raise CommandError(f"the graph is unavailable: {why}")
        raise _no_graph_in(self.state)

    def require_scrubbed(self) -> None:
        """End the command if queries would be answered from a scrubbed copy of the directory."""
        if self.state and self._database.folder != self.state:
            raise CommandError(f"the graph is unavailable: {BEING_SCRUBBED}")

    @cached_property
    def _database(self) -> Database:
        """The state directory, opened read-only so that another process may be writing to it."""
        if not self.state:
            raise click.UsageError("Give --state DIR, or --url for a running server or fleet.")
        return click.get_current_context().with_resource(open_reader(self.state, self._config))

    def get(self, path: str) -> bytes:
        """GET a route of the server, and return the body."""
        return self._request(path, None, {})

    def post(self, path: str, body: bytes = b"") -> bytes:
        """POST to a route of the server, and return the body of its response."""
        return self._request(path, body, {})

    def _ask_server(self, query: Query[A]) -> Answers[A]:
        from streamproc.web import rpc

        headers = {"Content-Type": rpc.MSGPACK}
        reply = self._request(rpc.ASK_PATH, rpc.encode_query(query), headers)
        try:
            return rpc.decode_answers(query, reply)
        except msgspec.DecodeError:
            raise CommandError("what answers at --url is not streamproc of this release") from None

    def _request(self, path: str, body: bytes | None, headers: dict[str, str]) -> bytes:
        try:
            return self.server.request(path, body, headers)
        except ServerError as error:
            if error.status is None:
                raise CommandError(str(error)) from None
            raise HttpStatusError(error.status, str(error)) from None


class _Unanswered(ApiError):
    """A client's failure, as an endpoint can catch it. `QueryClient.run` raises the cause again."""

    def __init__(self, cause: Exception) -> None:
        super().__init__(503, str(cause))
        self.cause = cause


class _ClientDeployment:
    """A client as the `Deployment` of an endpoint. With --url, `config` is not the server's."""

    def __init__(self, client: QueryClient, config: Config) -> None:
        self._client = client
        self.config = config

    async def ask(self, query: Query[A]) -> Answers[A]:
        try:
            return self._client.ask(query)
        except (CommandError, StateError) as error:
            raise _Unanswered(error) from None

    async def await_backlog(self) -> list[str]:
        try:
            if self._client.url:
                return msgspec.json.decode(self._client.post(BACKLOG_PATH), type=list[str])
            if any(self._client.ask(IsReplicaQuery()).by_lane.values()):
                return ["a worker's folder shows no backlog or dead letters; ask with --url"]
        except (CommandError, StateError, msgspec.DecodeError) as error:
            return [str(error)]
        return []

    async def dead_letters_naming(self, datasets: list[Dataset]) -> NamingDeadLetters:
        none = [0] * len(datasets)
        if not datasets:
            return NamingDeadLetters(none)
        try:
            if self._client.url:
                return self._naming_at_server(datasets)
            query = NamingDeadLettersQuery(self._client.ask_graph(RawNamesQuery(datasets)))
            return self._client.ask(query).by_lane.get(DEAD_LETTER_LANE, NamingDeadLetters(none))
        except (CommandError, StateError, msgspec.DecodeError) as error:
            return NamingDeadLetters(none, [str(error)])

    def _naming_at_server(self, datasets: list[Dataset]) -> NamingDeadLetters:
        whole = NamingDeadLetters([])
        for start in range(0, len(datasets), _DATASETS_PER_REQUEST):
            body = msgspec.json.encode(datasets[start : start + _DATASETS_PER_REQUEST])
            part = msgspec.json.decode(self._client.post(NAMING_PATH, body), type=NamingDeadLetters)
            whole.counts += part.counts
            whole.unread = whole.unread or part.unread
            whole.searched = max(whole.searched, part.searched)
        return whole


def client_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add `deployment_options` and --scope, for a question about lineage."""

    @deployment_options
    @click.option(
        "--scope",
        type=NAME,
        metavar="SCOPE",
        envvar="STREAMPROC_SCOPE",
        show_envvar=True,
        help="A name from [scopes], all, or patterns of datasets, such as '!*.dbt_dev.*'.",
    )
    @wraps(command)
    def with_scope_option(client: QueryClient, scope: str | None, **rest: Any) -> None:
        client.scope = scope or ""
        try:
            command(client=client, **rest)
        finally:
            client.report_scope()

    return with_scope_option


def deployment_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add --state, --url, its credentials and --config, and pass on `client` and `config`.

    If there is both a state and a URL, the one on the command line wins over the one in a variable.
    """

    @state_option(required=False)
    @url_option
    @credential_options
    @config_option
    @wraps(command)
    def with_client(
        state: Path | None,
        url: str | None,
        credentials: Credentials,
        config: Config,
        **rest: Any,
    ) -> None:
        if state and url:
            if was_typed("state") == was_typed("url"):
                raise click.UsageError("Give --state or --url, not both.")
            if was_typed("state"):
                url = None
            else:
                state = None
        check_url(url)
        client = QueryClient(state, url, config, credentials)
        command(client=client, config=config, **rest)

    return with_client


def warn_if_unsettled(unsettled: Unsettled | None) -> None:
    if unsettled:
        warn(_REBUILDING if unsettled == "rebuilding" else RE_RESOLVING)


def warn_if_history_is_lost(lost_until_ms: int | None) -> None:
    if lost_until_ms is not None:
        warn(
            f"the answer may be incomplete: history up to {format_time(lost_until_ms)} is past "
            "limits.history, or from before an upgrade or a repair."
        )


def _no_graph_in(state: Path | None) -> CommandError:
    return CommandError(f"{state} is the folder of a worker that does not hold the graph")


def _graph_is_elsewhere(database: Database) -> bool:
    """Whether this is the state directory of a fleet worker that has no copy of the graph."""
    return GRAPH_LANE not in database.lane_names() and database.is_replica()


@contextmanager
def open_graph_lane(state: Path, config: Config) -> Iterator[KeyValueStore]:
    """Open a state directory's graph lane read-only, for work that is not a query."""
    with open_reader(state, config) as database:
        if _graph_is_elsewhere(database):
            raise _no_graph_in(state)
        lane = database.lane(GRAPH_LANE)
        if has_old_names(State(lane)):
            raise CommandError(f"the graph is unavailable: {BEING_SCRUBBED}")
        warn_if_unsettled(GraphView(lane).unsettled())
        yield lane
