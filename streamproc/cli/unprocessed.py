"""Asks a state directory or a server for the input that has not reached the graph."""

from msgspec import DecodeError, json

from streamproc.checks.unprocessed import BACKLOG_PATH, NAMING_PATH
from streamproc.cli.client import QueryClient
from streamproc.cli.output.exits import CommandError
from streamproc.model.datasets import Dataset
from streamproc.model.lanes import DEAD_LETTER_LANE
from streamproc.queries.graph.raw_names import RawNamesQuery
from streamproc.queries.ingest.dead_letters import IsReplicaQuery
from streamproc.queries.ingest.naming_dead_letters import (
    NamingDeadLetters,
    NamingDeadLettersQuery,
)
from streamproc.state.store import StateError

_DATASETS_PER_REQUEST = 1_000


def backlog_of(client: QueryClient) -> list[str]:
    """Say what input waits to be processed, or why that is not known."""
    try:
        if client.url:
            return json.decode(client.post(BACKLOG_PATH), type=list[str])
        if any(client.ask(IsReplicaQuery()).by_lane.values()):
            return ["a worker's folder shows no backlog or dead letters; ask with --url"]
    except (CommandError, StateError, DecodeError) as error:
        return [str(error)]
    return []


def dead_letters_naming(client: QueryClient, datasets: list[Dataset]) -> NamingDeadLetters:
    none = [0] * len(datasets)
    if not datasets:
        return NamingDeadLetters(none)
    try:
        if client.url:
            return _ask_server(client, datasets)
        query = NamingDeadLettersQuery(client.ask_graph(RawNamesQuery(datasets)))
        return NamingDeadLetters(client.ask(query).by_lane.get(DEAD_LETTER_LANE, none))
    except (CommandError, StateError, DecodeError) as error:
        return NamingDeadLetters(none, [str(error)])


def _ask_server(client: QueryClient, datasets: list[Dataset]) -> NamingDeadLetters:
    whole = NamingDeadLetters([])
    for start in range(0, len(datasets), _DATASETS_PER_REQUEST):
        body = json.encode(datasets[start : start + _DATASETS_PER_REQUEST])
        part = json.decode(client.post(NAMING_PATH, body), type=NamingDeadLetters)
        whole.counts += part.counts
        whole.unread = whole.unread or part.unread
    return whole
