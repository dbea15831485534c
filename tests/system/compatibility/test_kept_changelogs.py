"""A worker restores from the changelogs of an earlier release, and goes on."""

import json
from pathlib import Path

import pytest

from tests.support.deployment import fold
from tests.system.compatibility.kept import Fleet, keep_everything, positions, put_back
from tests.system.compatibility.rows import NEEDED, read_every_row


@pytest.fixture
def fleet(broker, kept):
    keep_everything()  # a worker's clock is the real one
    fleet = Fleet(broker.address, kept.name)
    yield fleet
    fleet.close()


def but_the_route(edges):
    """The edge that forwarding makes names the broker, whose port differs from run to run."""
    return [edge for edge in edges if not edge["target"]["name"].endswith("-forwarded")]


def by_names(edges):
    return {(edge["target"]["name"], edge["source"]["name"]): edge for edge in edges}


def removed_in(sink):
    """A line may still be half written."""
    lines = (line.lstrip(",") for line in sink.read_text().splitlines() if line.endswith("}}"))
    proposals = map(json.loads, lines)
    return [each["entityUrn"] for each in proposals if '"removed":true' in each["aspect"]["value"]]


def test_the_dump_has_unread_internal_messages(kept):
    dump = kept.dump()
    for topic in (f"{kept.name}-jobs", f"{kept.name}-graph"):
        at = positions([record for record in dump if record.topic == f"{topic}-changelog"])
        assert any(r.topic == topic and r.offset >= at[r.partition] for r in dump)


async def test_a_worker_restores_and_goes_on(fleet, kept):
    await put_back(fleet, kept.dump(), kept.about["topics"])

    async def changes():
        return but_the_route(json.loads(record.value) for record in await fleet.read(fleet.edges))

    async def news():
        """`fold` fails on a version that is skipped or repeated."""
        await fleet.settle()
        every = await changes()
        return len(every) - published, by_names(fold(every).values())

    published = len(await changes())
    worker = fleet.start_worker()

    # The unread messages bring it to where the folder is, which read the same events.
    (then,) = [each["answer"] for each in kept.answers() if each["question"] == ["edges"]]
    expected = by_names(but_the_route(then))
    count, graph = await news()
    assert graph.keys() == expected.keys()
    for key, edge in expected.items():
        assert (graph[key]["columns"], graph[key]["jobs"]) == (edge["columns"], edge["jobs"])
    assert count == 4  # two edges of each later act

    for name in ("replays", "last-slice", "manifest", "run-end", "edge-returns", "key-deleted"):
        await fleet.send(kept.follow_up(name))
    count, graph = await news()
    added = {(f"mart.{word}", f"raw.{word}") for word in ("sliced", "chunked", "waiting")}
    assert graph.keys() - expected.keys() == {*added, ("mart.vips", "sales.orders")}
    assert expected.keys() - graph.keys() == {("mart.live", "raw.live")}
    assert count == 4 + 5

    sink = Path("datahub.json")
    await fleet.wait_for(lambda: sink.exists() and "mart.waiting" in sink.read_text())
    # Only the restored rows can tell the sink that it once sent this job.
    await fleet.wait_for(lambda: any("mart.live" in urn for urn in removed_in(sink)))
    assert not any("mart.revenue" in urn for urn in removed_in(sink))
    worker.stop()
    assert await fleet.read(fleet.topic("forwarded")) == []
    assert await fleet.read(fleet.dead_letters) == []
    assert read_every_row(worker.state) >= NEEDED - {"unfinished", "chunk", "part"}
