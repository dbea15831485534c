"""The dead letters of a server or a fleet, by --url."""

from typing import TypeVar
from urllib.parse import quote

import msgspec
from msgspec import Struct

from streamproc.cli.client import QueryClient
from streamproc.cli.output.exits import CommandError
from streamproc.model.dumps import load_dead_letter
from streamproc.model.records import DeadLetter, Origin
from streamproc.runtime.dead_letters import DeadLetterSummary

T = TypeVar("T")

_PATH = "/api/v1/dead-letters"


class _Letter(Struct):
    id: str
    topic: str
    partition: int
    offset: int
    source: str | None
    cause: str
    message: str
    bytes: int
    time_ms: int | None
    why_not_replayable: str | None

    def listed(self) -> DeadLetterSummary:
        origin = Origin(self.topic, self.partition, self.offset)
        about = self.source or "", self.cause, self.message, self.bytes
        return DeadLetterSummary(self.id, origin, *about, self.time_ms, self.why_not_replayable)


class _Page(Struct):
    letters: list[_Letter]
    next: str | None
    unavailable: dict[str, str]


class _Raw(Struct):
    letter: _Letter
    dump: msgspec.Raw


def all_listed(client: QueryClient) -> tuple[list[DeadLetterSummary], dict[str, str]]:
    """And what the server could not read."""
    pages = [_get(client, f"{_PATH}?limit=1000", _Page)]
    while cursor := pages[-1].next:
        pages.append(_get(client, f"{_PATH}?limit=1000&cursor={quote(cursor)}", _Page))
    letters = [letter.listed() for page in pages for letter in page.letters]
    return letters, {place: why for page in pages for place, why in page.unavailable.items()}


def content(client: QueryClient, letter_id: str) -> tuple[DeadLetterSummary, DeadLetter]:
    raw = _get(client, f"{_PATH}/{quote(letter_id, safe='', errors='replace')}", _Raw)
    return raw.letter.listed(), load_dead_letter(bytes(raw.dump))


def _get(client: QueryClient, path: str, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(client.get(path), type=shape)
    except msgspec.DecodeError:
        raise CommandError("what answers at --url is not streamproc of this release") from None
