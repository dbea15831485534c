import json
import os
import signal
import subprocess
import time
from base64 import b64encode

from tests.support.broker import free_port
from tests.support.deployment import PATIENCE_SECONDS, Deployment, command, joined
from tests.support.fleet_events import event, position

EVENT = event("job", ["raw.a"], "mart.a")


def line(topic, partition=0, value=b"v", key=None, headers=(), timestamp=None):
    def text(data):
        return None if data is None else b64encode(data).decode()

    fields = {"topic": topic, "partition": partition, "offset": 0, "timestamp": timestamp}
    fields |= {"key": text(key), "value": text(value)}
    return json.dumps({**fields, "headers": {name: text(v) for name, v in headers}}).encode()


def send(fleet, lines, *options):
    path = fleet.folder / "input.jsonl"
    path.write_bytes(b"\n".join(lines))
    return fleet.streamproc("send", path, *options)


async def test_events_go_to_the_intake_and_a_bad_line_is_named(fleet):
    done = send(fleet, [EVENT, line("view", partition="first"), EVENT])
    assert (done.returncode, done.stdout) == (3, "")
    assert "input.jsonl:2: invalid record dump" in done.stderr
    assert f"Sent 2 records to {fleet.intake}." in done.stderr
    records = await fleet.read(fleet.intake)
    assert [(record.partition, record.value) for record in records] == [(0, EVENT), (1, EVENT)]


async def test_dumped_records_keep_their_place_order_key_headers_and_time(fleet):
    view, now = await fleet.create(fleet.topic("view"), 2), int(time.time() * 1000)
    values = [b"small", None, os.urandom(2_000_000), *(b"%d" % n for n in range(3000))]
    headers = [[*position(4, n), ("flag", None)] for n in range(len(values))]
    lines = [line(view, 1, v, b"k", h, now - 5) for v, h in zip(values, headers, strict=True)]
    assert send(fleet, lines).returncode == 0
    records = await fleet.read(view)
    assert {(record.partition, record.timestamp) for record in records} == {(1, now - 5)}
    assert joined(records) == [(b"k", v, dict(h)) for v, h in zip(values, headers, strict=True)]

    copy = await fleet.create(fleet.topic("copy"), 2)
    dump = [line(view, 1, r.value, r.key, r.headers) for r in records]
    assert send(fleet, dump, "--topic", copy).returncode == 0  # slices are not sliced again
    assert joined(await fleet.read(copy)) == joined(records)


async def test_partitions_and_topics_are_merged_only_where_no_watermark_breaks(fleet):
    one = await fleet.create(fleet.topic("one"))
    done = send(fleet, [line("a", 5), line("b", 0), EVENT], "--topic", one)
    assert done.returncode == 0
    assert [record.value for record in await fleet.read(one)] == [b"v", b"v", EVENT]

    done = send(fleet, [line("a", 5, headers=position(0, 1))], "--topic", one)
    assert done.returncode == 1
    assert "a:5:0 has a position or is a slice, so it must stay in partition 5" in done.stderr

    done = send(fleet, [line(topic, headers=position(0, 1)) for topic in "ab"], "--topic", one)
    assert done.returncode == 1
    assert '"a" and "b" both have records of upstream partition 0' in done.stderr
    assert len(await fleet.read(one)) == 3


async def test_a_record_that_no_message_can_carry_is_rejected_alone(fleet):
    one = await fleet.create(fleet.topic("one"))
    done = send(fleet, [line(one, key=b"k" * 950_000), line(one, value=b"next")])
    assert done.returncode == 3
    assert f"{one}:0:0: too large" in done.stderr
    assert [record.value for record in await fleet.read(one)] == [b"next"]


async def test_a_venice_message_is_sent_whole_or_not_at_all(fleet):
    store = fleet.topic("store")
    fleet.configure({"store": store, "envelope": "venice", "router_url": "http://127.0.0.1:1"})
    followed, unknown = [await fleet.create(topic) for topic in (f"{store}_v1", fleet.topic("x"))]
    chunk, garbled = b"\x17\x0e" + os.urandom(973_000), bytes(973_000)
    lines = [line(unknown, value=chunk, key=b"\0k"), line(followed, value=garbled)]
    lines += [line(followed), line(followed, value=chunk * 2), line(followed, value=b"later")]
    done = send(fleet, lines)
    assert done.returncode == 1
    assert (
        f'{followed}:0:0 is about 1,946,104 bytes, more than the topic "{followed}"' in done.stderr
    )
    assert "max.message.bytes" in done.stderr and "Traceback" not in done.stderr
    assert [record.value for record in await fleet.read(unknown)] == [chunk]
    assert [record.value for record in await fleet.read(followed)] == [garbled, b"v"]


async def test_venice_partitions_and_versions_are_never_merged(fleet):
    one, venice = await fleet.create(fleet.topic("one")), {"key": b"\0k", "value": b"\x17\x0e"}
    done = send(fleet, [line("s_v1", 1, **venice)], "--topic", one)
    assert done.returncode == 1
    assert "s_v1:1:0 is a Venice message, so it must stay in partition 1" in done.stderr
    done = send(fleet, [line(topic, **venice) for topic in ("s_v1", "s_v2")], "--topic", one)
    assert done.returncode == 1
    assert '"s_v1" and "s_v2" are both Venice topics' in done.stderr


async def test_a_stream_is_sent_as_it_comes_and_can_be_interrupted(fleet):
    sending = command("send", "-", "--config", fleet.config)
    with subprocess.Popen(sending, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        for count in (1, 2):
            process.stdin.write(EVENT + b"\n")
            process.stdin.flush()
            await fleet.read_at_least(fleet.intake, count)
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE_SECONDS) == 130
        assert b"Traceback" not in process.stderr.read()


def test_a_missing_topic_is_named(fleet):
    missing = fleet.topic("missing")
    for done in (send(fleet, [EVENT], "--topic", missing), send(fleet, [line(missing)])):
        assert done.returncode == 1
        assert f'the topic "{missing}" does not exist' in done.stderr
    assert send(fleet, [EVENT], "--topic", missing, "--create").returncode == 0


def test_a_missing_broker_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("STREAMPROC_URL", f"http://127.0.0.1:{free_port()}")
    fleet = Deployment(f"127.0.0.1:{free_port()}", tmp_path)
    done = send(fleet, [EVENT])
    assert done.returncode == 1
    assert done.stderr.startswith(f"Error: cannot reach Kafka at {fleet.address}")
    assert 'add --url "$STREAMPROC_URL"' in done.stderr
