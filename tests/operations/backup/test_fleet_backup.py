import asyncio
import json

import pytest
from aiokafka.admin import NewPartitions

from streamproc.config.loading import load_config
from streamproc.fleet.lane.steps import ingest_step, jobs_step
from streamproc.fleet.topics import Topics
from streamproc.kafka.admin import open_admin
from streamproc.kafka.reader import open_reader
from streamproc.model.lanes import GRAPH_LANE
from streamproc.operations.lanes.fleet import open_fleet
from streamproc.stages.graph.scrub import may_have_old_names
from streamproc.stages.graph.sightings import past_of
from streamproc.state.tables import State
from tests.support.commands import json_lines, streamproc, write_lines
from tests.support.deployment import Deployment, fold
from tests.support.fleet_events import edge_event, event, reruns

EVENTS = reruns(40)
DOOMED = [event(f"doomed{n}", ["raw.new"], f"mart.d{n}", second=9) for n in range(4)]
EARLIER = [event(f"doomed{n}", ["raw.old"], f"mart.d{n}", second=1) for n in range(4)]
FAILS = [each.replace(b"COMPLETE", b"FAIL") for each in DOOMED]


@pytest.fixture
def fleet(broker, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    deployment = Deployment(broker.address, tmp_path)
    yield deployment
    deployment.close()


async def state(deployment, *arguments, exit_code=0):
    done = await asyncio.to_thread(
        streamproc, "state", *arguments, "--config", str(deployment.config)
    )
    assert done.exit_code == exit_code, done.output
    return done.output


def run(*events, options=()):
    return json_lines(streamproc("run", write_lines("events.jsonl", *events), *options).stdout)


async def leave_waiting(fleet, *lanes):
    """Run only these lanes, once each, as a worker does that then stops."""
    config = load_config(fleet.config)
    topics = Topics(config)
    async with open_admin(config.kafka) as admin:
        await topics.create(admin)
    async with open_fleet(config, exclusive=True) as owned:
        for lane in lanes:
            if lane.startswith("jobs/"):
                step = jobs_step(config, topics, lane)
            else:
                step = ingest_step(config, topics, lane, config.intake)
            async with open_reader(config.kafka, *owned.input_of(lane)) as reader:
                reader.seek(at.offset if (at := owned.position(lane)) else 0)

                async def fetch():
                    return await reader.fetch_toward((await reader.span()).stop)

                # A commit returns before its markers are written, and its records can be read.
                records = await fleet.wait_for(fetch)
            tables = State(owned.store(lane))
            outbox = step(records, tables, records[-1].timestamp).output
            await owned.send(lane, tables.changes(), outbox, reader.here())


async def test_a_folder_moves_to_a_fleet_which_is_undone_and_grown(fleet):
    first = [*EVENTS[:20], *EARLIER, *DOOMED]
    run(*first, options=("--state", "folder"))
    await state(fleet, "export", "moved", "--state", "folder")
    assert "whole graph" in await state(fleet, "import", "moved")
    assert not await fleet.partitions(fleet.edges)
    await state(fleet, "import", "moved", "--yes")
    async with open_fleet(load_config(fleet.config), exclusive=False) as lanes:
        graph = State(lanes.store(GRAPH_LANE))
        assert not may_have_old_names(graph), "it was taken for state of an earlier format"
        assert past_of(graph, 0).lost_until_ms is None

    worker = fleet.start_worker()
    await fleet.wait_for_graph(fold(run(*first)))
    second = [*EVENTS[20:], *FAILS[:2]]
    await fleet.produce(fleet.intake, second)
    await fleet.wait_for_graph(expected := fold(run(*first, *second)))
    assert "live workers: streamproc-" in await state(fleet, "export", "no", exit_code=1)
    assert "live workers" in await state(fleet, "import", "moved", "--yes", exit_code=1)
    assert "Nothing was changed" in await state(fleet, "import", "moved")
    worker.stop()
    await state(fleet, "export", "good")

    # The mistake: another graph takes its place, is published, and reaches the worker's folder.
    run(edge_event("wrong"), options=("--state", "wrong"))
    await state(fleet, "export", "bad", "--state", "wrong")
    await state(fleet, "import", "bad", "--yes")
    worker = fleet.start_worker()
    await fleet.wait_for_graph(fold(run(edge_event("wrong"), *second)))
    worker.stop()

    async with fleet.admin() as admin:
        grown = map(fleet.topic, ("jobs", "jobs-changelog"))
        await admin.create_partitions({topic: NewPartitions(3) for topic in grown})
    too_early = fleet.start_worker()
    await fleet.wait_for(lambda: too_early.died)
    assert too_early.exit_code() == 1 and "streamproc state import" in too_early.log
    assert "3 jobs lanes" in await state(fleet, "import", "good", "--yes")
    async with fleet.admin() as admin:
        offsets = await admin.list_consumer_group_offsets(fleet.name)
    assert (fleet.topic("jobs"), 2) in offsets
    worker = fleet.start_worker()
    await fleet.wait_for_graph(expected)
    await fleet.produce(fleet.intake, FAILS[2:])
    await fleet.wait_for_graph(fold(run(*first, *second, *FAILS)))
    worker.stop()

    # Under another name, the same edges topic goes on only from an export that matches it.
    await state(fleet, "export", "last")
    fleet.name += "b"
    fleet.configure()
    assert "does not end where" in await state(fleet, "import", "good", exit_code=1)
    assert "None is published again" in await state(fleet, "import", "last")


async def test_a_fleet_moves_to_a_folder_with_what_waited_between_its_stages(fleet):
    events = [*EVENTS, *EARLIER, *DOOMED]
    await fleet.create(fleet.intake)
    await fleet.produce(fleet.intake, events)
    await leave_waiting(fleet, "ingest/intake/0", "jobs/0")

    assert "waited between stages" in await state(fleet, "export", "backup")
    assert await fleet.read(fleet.edges) == []
    plan = await state(fleet, "import", "backup", "--state", "folder", "--yes")
    assert f'to offset {len(events)} of "{fleet.intake}"' in plan

    changes = run(options=("--state", "folder"))
    assert fold(json.loads(json.dumps(changes))) == fold(run(*events))
    changes += run(*FAILS, options=("--state", "folder"))
    assert fold(changes) == fold(run(*events, *FAILS))
