from collections import defaultdict
from zlib import crc32

import pytest
from msgspec import msgpack
from msgspec.structs import replace

from streamproc.config.settings import Config
from streamproc.model.datasets import Dataset
from streamproc.model.descriptions import Description, encode_descriptions
from streamproc.model.messages import Ranked, Replaced
from streamproc.model.records import Record
from streamproc.model.reports import Facts, Mention, Partition, Report
from streamproc.operations.backup.repartition import repartition
from streamproc.operations.lanes.folder import Lanes
from streamproc.operations.tables import jobs_partitioning
from streamproc.stages.ingest.stage import IngestStage
from streamproc.stages.jobs.stage import JobsStage
from streamproc.stages.jobs.trouble_index import TroubleIndex
from streamproc.state.folder import open_database
from streamproc.state.keys import text_key
from streamproc.state.store import StateError
from streamproc.state.tables import State, table_of
from tests.support.fleet_events import event, reruns

NOW_MS = 1_750_000_000_000


def test_an_unknown_table_is_refused():
    with pytest.raises(StateError, match='"novel"'):
        list(repartition([(text_key("novel", "job", "a", "b"), msgpack.encode(1))], 2))


def lanes_after(messages, count):
    """What that many jobs lanes come to hold by themselves."""
    config = Config()
    with open_database() as database:
        for lane in range(count):
            state = State(database.lane(str(lane)))
            own = [message for message in messages if crc32(message.claimant) % count == lane]
            JobsStage(config).process(own, state, NOW_MS)
            database.write({str(lane): state.changes()})
            state = State(database.lane(str(lane)))
            for claimant in {message.claimant for message in own}:
                TroubleIndex(config)._review(state, claimant)  # as it would some minutes later
            database.write({str(lane): state.changes()})
        return {lane: dict(Lanes(database).rows(str(lane))) for lane in range(count)}


@pytest.mark.parametrize(("before", "after"), [(1, 3), (3, 1), (2, 3)])
def test_rows_land_where_that_many_lanes_would_have_put_them(before, after):
    wide = event("wide", ["raw.w"], "mart.w", [f"{n:0200}" for n in range(2500)])
    values = [*reruns(80), event("a\0b\1", ["raw.x"], "mart.x"), wide]
    records = [Record("t", 0, n, timestamp=0, key=None, value=v) for n, v in enumerate(values)]
    config = Config()
    with open_database() as database:
        ingest = IngestStage(config, config.intake)
        messages = ingest.process(records, State(database.lane("ingest")), NOW_MS).messages
    ahead = replace(messages[0].report, run_id="ahead", time_us=(NOW_MS + 3_600_000) * 1000)
    messages.append(replace(messages[0], report=ahead))
    table = ahead.facts.mentions[0].dataset
    owned = encode_descriptions([(table, "declares", Description(owners=("sales",)))])
    messages[0] = replace(messages[0], report=replace(messages[0].report, descriptions=owned))
    partitions = tuple(Partition(table, (("id", str(n)),)) for n in range(1_010))
    many = replace(messages[0].report, run_id="many", phase="running", partitions=partitions)
    messages.append(replace(messages[0], report=many))
    for n, (parent, message) in enumerate(zip("ppq", messages, strict=False)):
        mentions = (Mention(Dataset("n", str(n)), read=True), Mention(table, written=True))
        facts, time_us = Facts(mentions=mentions), (NOW_MS + n) * 1000
        write = Report("n", "regions", str(n), time_us, "complete", facts, parent=parent)
        messages.append(replace(message, claimant=text_key("job", "n", "regions"), report=write))
    failed = replace(write, job_name="failing", time_us=NOW_MS * 1000, phase="failed")
    messages.append(replace(messages[1], claimant=text_key("job", "n", "failing"), report=failed))
    retiring = replace(write, job_name="old", phase="whole", facts=Facts(), retires="unused")
    messages.append(replace(messages[1], claimant=text_key("job", "n", "old"), report=retiring))
    origin = messages[0].origin
    messages += [Replaced(text_key("key", "s", str(n)), b"1", (), origin, "s") for n in range(9)]
    delete = Record("out", 0, 0, None, b"k", None)
    messages += [Ranked(text_key("records", str(n), ""), b"1", delete) for n in range(9)]

    rows = [row for lane in lanes_after(messages, before).values() for row in lane.items()]
    moved = defaultdict(dict)
    for lane, key, value in repartition(rows, after):
        moved[lane][key] = value

    assert moved == lanes_after(messages, after)
    assert any(key.startswith(text_key("part")) for key, _ in rows)
    filled = {table_of(key).partition("/")[0] for key, _ in rows}
    divided = {table for table, rule in jobs_partitioning().items() if rule != "copy"}
    assert filled == divided | {"expiring-source", "scrub"}
