"""What a `DeadLetterStore` promises, on the stores that need no broker."""

import msgspec
import pytest

from streamproc.cli.client import QueryClient
from streamproc.cli.dead_letter_stores import ServerStore
from streamproc.cli.output.exits import CommandError
from streamproc.config.settings import Config
from streamproc.embedded import Runtime, open_database
from streamproc.model.records import DeadLetter, Record
from streamproc.operations.dead_letters.directory import DirectoryStore
from streamproc.operations.dead_letters.store import DeadLetterFilter, NoSuchDeadLetter
from streamproc.queries.base import MAX_PER_PAGE
from streamproc.queries.ingest.dead_letters import DeadLetterSummary
from streamproc.state.rocks import Database
from tests.support.serving import serving

BROKEN = [Record("t", 0, n, 1, b"k", b"{%d" % n) for n in range(MAX_PER_PAGE + 1)]
"""More than one page of a server, and more than one batch of a replay."""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dead-letters")
    with open_database(folder / "state") as database:
        Runtime(database, Config(), lambda _: None).process(BROKEN)
    with serving(folder) as running:
        yield running


@pytest.fixture(params=["directory", "server"])
def store(request, server):
    if request.param == "server":
        yield ServerStore(QueryClient(None, server.url, Config()))
    else:
        with Database(server.state, read_only=True) as database:
            yield DirectoryStore(database)


async def test_a_store_lists_every_dead_letter_once(store):
    offsets = sorted(summary.offset for summary in await store.summaries())
    assert offsets == [record.offset for record in BROKEN]
    assert not store.unavailable


async def test_a_store_gives_the_original_bytes_of_what_it_lists(store):
    summary = (await store.summaries())[-1]
    raw = await store.get(summary.id)
    assert raw.summary == summary
    assert raw.dead_letter.record.value == BROKEN[summary.offset].value


async def test_a_store_refuses_an_unknown_id(store):
    with pytest.raises((NoSuchDeadLetter, CommandError), match="no dead letter has the id"):
        await store.get("0" * 12)


async def test_a_directory_replays_in_bounded_batches():
    with open_database() as database:
        Runtime(database, Config(), lambda _: None).process(BROKEN)
        results = []
        store = DirectoryStore(database, Runtime(database, Config(), results.append))
        replayed = await store.replay(await store.summaries())
    assert [len(each.dead_letters) for each in results if each.dead_letters] == [1_000, 1]
    assert replayed.any_rejected


def test_a_summary_without_a_source_survives_json_and_matches_the_empty_source():
    summary = DeadLetterSummary.of(DeadLetter(BROKEN[0], "invalid JSON", "cut short"), None)
    decoded = msgspec.json.decode(msgspec.json.encode(summary), type=DeadLetterSummary)
    assert (decoded, decoded.source, decoded.replayable) == (summary, None, False)
    assert DeadLetterFilter(source="").select([decoded]) == [summary]
    assert DeadLetterFilter(source="t").select([decoded]) == []
