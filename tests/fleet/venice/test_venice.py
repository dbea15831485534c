"""A worker makes of Venice's messages what `streamproc run` makes of them."""

import json
import shutil

import pytest

from streamproc.model.dumps import dump_record, load_record
from tests.support.deployment import fold
from tests.support.venice.stores import Version, forwarded, lineage, wait_for_targets
from tests.support.venice.wire import avro_string

SCHEMAS = {"envelope": "venice", "key_schema": '"string"', "value_schemas.1": '"string"'}


@pytest.mark.parametrize("encoder", ["stand-alone", "Venice's schemas"])
async def test_both_payloads_match_run_after_a_kill_inside_a_30_mb_value(fleet, request, encoder):
    corpus = None if encoder == "stand-alone" else request.getfixturevalue("corpus")
    out = fleet.topic("out")
    versions = records, events = [
        Version(fleet, fleet.topic(f"{store}_v1"), chunked=True, own_schemas=corpus)
        for store in ("orders", "events")
    ]
    fleet.configure(
        {"topic": records.topic, "payload": "records", "records_topic": out, **SCHEMAS},
        {"topic": events.topic, **SCHEMAS},
    )
    big = json.dumps({**json.loads(lineage("big")), "padding": "0123456789" * 3_000_000})
    halves = []
    for version in versions:
        version.push({"a": lineage("a"), "gone": lineage("gone")})
        (partition,) = version.partitions
        large, small = (
            partition.put_messages(*map(avro_string, item), chunk_bytes=size, footer=(0, offset))
            for item, size, offset in [(("big", big), 900_000, 5), (("b", lineage("b")), 300, 4)]
        )
        partition.append(*large[:9], small[0], *large[9:17])
        await version.put("half", lineage("half"), rt_offset=3).send()
        halves.append([*large[17:25], *small[1:], *large[25:]])

    worker = fleet.start_worker()
    assert set(await forwarded(fleet, out, 3)) == {"a", "gone", "half"}
    await wait_for_targets(fleet, ["a", "gone", "half"])
    worker.kill()
    shutil.rmtree(worker.state)
    for version, rest in zip(versions, halves, strict=True):
        version.partitions[0].append(*rest)
        version.put("half", lineage("replayed"), rt_offset=3)
        version.partitions[0].delete(avro_string("gone"), footer=(0, 6))
        await version.send()
    worker = fleet.start_worker()

    dump, records_out = fleet.folder / "dump.jsonl", fleet.folder / "records.jsonl"
    dump.write_bytes(b"\n".join(dump_record(r) for v in versions for r in v.partitions[0].records))
    run = fleet.streamproc("run", dump, "--records-out", records_out)
    assert run.returncode == 0, run.stderr
    await wait_for_targets(fleet, ["a", "b", "big", "half"])
    await fleet.wait_for_graph(fold(map(json.loads, run.stdout.splitlines())))

    from_run = map(load_record, records_out.read_bytes().splitlines())
    from_worker = sorted(await fleet.read_at_least(out, 6), key=lambda record: record[0])
    assert from_worker == sorted(
        ((r.key, r.value, dict(r.headers)) for r in from_run), key=lambda record: record[0]
    )
    assert [(json.loads(key), value and json.loads(value)) for key, value, _ in from_worker] == [
        ("a", lineage("a")),
        ("b", lineage("b")),
        ("big", big),
        ("gone", lineage("gone")),
        ("gone", None),
        ("half", lineage("half")),
    ]
    worker.stop()
    assert await fleet.read(fleet.dead_letters) == []
