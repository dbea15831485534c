"""Where a command that reads gets its answers: from a state folder, or from a server by --url."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, wraps
from pathlib import Path
from typing import Any, TextIO, TypeVar
from urllib.parse import urlsplit

import click
import msgspec
from click.core import ParameterSource

from streamproc.cli.options import config_option, state_option
from streamproc.cli.output.exits import WRONG_USAGE, CommandError
from streamproc.cli.output.text import command_line, printable, quoted
from streamproc.config.settings import Config
from streamproc.model.lanes import GRAPH_LANE
from streamproc.naming.credentials import without_credentials
from streamproc.queries.base import Answers, Query, ask_lanes
from streamproc.queries.graph.queries import Choice, NotFound, Unsettled, unsettled
from streamproc.queries.status.summary import graph_is_elsewhere
from streamproc.state.rocks import Database
from streamproc.state.store import Store

A = TypeVar("A")

_TIMEOUT_SECONDS = 60


class HttpStatusError(CommandError):
    """The server at --url answered with an error status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class QueryClient:
    def __init__(
        self, state: Path | None, url: str | None, config: Config, token: str = ""
    ) -> None:
        self._token = token
        self.state = state
        self.url = url and url.rstrip("/")
        self._config = config

    @property
    def arguments(self) -> list[object]:
        """For a command that is suggested next."""
        return ["--url", self.url] if self.url else ["--state", self.state]

    def ask(self, query: Query[A]) -> Answers[A]:
        if self.url:
            return self._ask_server(query)
        return self._ask_folder(query, self._database)

    def ask_afresh(self, query: Query[A]) -> Answers[A]:
        """`ask` sees a folder as it was at the first question. This may be called on any thread."""
        if not self.state:
            return self._ask_server(query)
        with Database(self.state, read_only=True) as database:
            return self._ask_folder(query, database)

    def _ask_folder(self, query: Query[A], database: Database) -> Answers[A]:
        lanes = {*database.lane_names(), *([] if graph_is_elsewhere(database) else [GRAPH_LANE])}
        return ask_lanes(query, sorted(lanes), database, self._config)

    def ask_graph(self, query: Query[A]) -> A:
        answers = self.ask(query)
        if GRAPH_LANE in answers.by_lane:
            return answers.by_lane[GRAPH_LANE]
        if why := answers.unavailable.get(GRAPH_LANE):
            raise CommandError(f"the graph is unavailable: {why}")
        raise CommandError(f"{self.state} is the folder of a worker that does not hold the graph")

    @cached_property
    def _database(self) -> Database:
        """Read-only, so that it works while another process writes."""
        if not self.state:
            raise click.UsageError("Give --state DIR, or --url for a running server or fleet.")
        return click.get_current_context().with_resource(Database(self.state, read_only=True))

    def get(self, path: str) -> bytes:
        """A route of the server."""
        return self._request(path, None, {})

    def post(self, path: str) -> bytes:
        return self._request(path, b"", {})

    def _ask_server(self, query: Query[A]) -> Answers[A]:
        from streamproc.web import rpc

        body, kind = rpc.encode_query(query), {"Content-Type": rpc.MSGPACK}
        try:
            return rpc.decode_answers(query, self._request(rpc.ASK_PATH, body, kind))
        except msgspec.DecodeError:
            raise CommandError("what answers at --url is not streamproc of this release") from None

    def _request(self, path: str, body: bytes | None, headers: dict[str, str]) -> bytes:
        from http.client import HTTPException  # these are slow to import
        from urllib.error import HTTPError
        from urllib.request import Request, urlopen

        shown = without_credentials(self.url or "")
        try:
            request = Request(f"{self.url}{path}", body, headers)
            if self._token:
                request.add_unredirected_header("Authorization", f"Bearer {self._token}")
            with urlopen(request, timeout=_TIMEOUT_SECONDS) as response:
                return bytes(response.read())
        except HTTPError as error:
            with error:
                said = error.read(300).decode(errors="replace")
            message = f"{shown} answered {error.code}: {said}"
            if error.code == 401:
                message += " Give it in STREAMPROC_TOKEN, or with --token-file."
            raise HttpStatusError(error.code, message) from None
        except (OSError, HTTPException, ValueError) as error:
            cause = getattr(error, "reason", error)
            raise CommandError(
                f"no streamproc worker or server answers at {shown}: {cause}"
            ) from None


def _token(file: TextIO | None) -> str:
    """There is no option for the token itself, which `ps` would show."""
    token = (file.read() if file else os.environ.get("STREAMPROC_TOKEN", "")).strip()
    if not (token.isascii() and token.isprintable()):
        raise click.UsageError("The token must be one line of ASCII.")
    return token


def client_options(command: Callable[..., None]) -> Callable[..., None]:
    """Passes `where: Where` and `config: Config`. An option wins over the other's variable."""

    @state_option(required=False)
    @click.option(
        "--url",
        metavar="URL",
        envvar="STREAMPROC_URL",
        show_envvar=True,
        help="A running `serve`, or any worker of a fleet.",
    )
    @click.option(
        "--token-file",
        type=click.File(encoding="utf-8-sig", errors="replace"),
        metavar="FILE",
        help="The token for --url, unless it is in STREAMPROC_TOKEN.",
    )
    @config_option
    @wraps(command)
    def with_where(
        state: Path | None, url: str | None, token_file: TextIO | None, config: Config, **rest: Any
    ) -> None:
        if state and url:
            source = click.get_current_context().get_parameter_source
            typed = [
                name for name in ("state", "url") if source(name) is ParameterSource.COMMANDLINE
            ]
            if len(typed) != 1:
                raise click.UsageError("Give --state or --url, not both.")
            state, url = (state, None) if typed == ["state"] else (None, url)
        if url and urlsplit(url).scheme not in ("http", "https"):
            raise click.BadParameter("it must begin with http:// or https://", param_hint="--url")
        command(client=QueryClient(state, url, config, _token(token_file)), config=config, **rest)

    return with_where


RE_RESOLVING = (
    "The graph is being re-resolved under changed rules, so some edges still follow the old ones. "
    "If nothing is running on this state, `run` with its --state and --config finishes that."
)

REBUILDING = "A rebuild has not caught up yet, so these are the edges as they were before it."


def warn_if(why: Unsettled | None) -> None:
    if why:
        message = REBUILDING if why == "rebuilding" else RE_RESOLVING
        click.echo(f"{click.style('warning:', fg='yellow')} {message}", err=True)


@contextmanager
def open_graph_lane(state: Path) -> Iterator[Store]:
    """Read-only, so that it works while another process writes."""
    with Database(state, read_only=True) as database:
        if graph_is_elsewhere(database):
            raise CommandError(f"{state} is the folder of a worker that does not hold the graph")
        lane = database.lane(GRAPH_LANE)
        warn_if(unsettled(lane))
        yield lane


_CHOICES_SHOWN = 20


def failure_of(error: NotFound, client: QueryClient, in_one_word: bool = False) -> CommandError:
    """`in_one_word` is for a command that has no --namespace."""
    datasets = [_as_arguments(choice, in_one_word) for choice in error.datasets]
    if error.kind == "ambiguous":
        return CommandError(_offer(error, "Choose one:", datasets), WRONG_USAGE)
    if near := datasets or error.near_columns:
        return CommandError(_offer(error, "Did you mean:", near))
    if error.kind == "column":
        return CommandError(_offer(error, "These are named:", error.known_columns))
    return CommandError(
        _offer(error, "To see what is:", [command_line("edges", *client.arguments)])
    )


def _as_arguments(choice: Choice, in_one_word: bool) -> str:
    if in_one_word and choice.needs_namespace:
        return quoted(f"{choice.dataset.namespace}/{choice.dataset.name.lstrip('/')}")
    name, namespace = quoted(choice.dataset.name), quoted(choice.dataset.namespace)
    return f"{name} --namespace {namespace}" if choice.needs_namespace else name


def _offer(error: NotFound, lead: str, choices: Sequence[str]) -> str:
    shown = [printable(choice) for choice in choices[:_CHOICES_SHOWN]]
    if len(choices) > len(shown):
        shown.append(f"and {len(choices) - len(shown):,} more")
    return "\n  ".join([f"{printable(error.message)}. {lead}", *shown])
