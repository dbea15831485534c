"""A small view topic with a replay, unfinished chunks and dead letters, for the HTTP API."""

import json
import subprocess

from streamproc.model.dumps import dump_record
from streamproc.model.records import Record
from tests.support.deployment import command
from tests.support.events import dataset, run_event

SECRET = b"hunter2"

EVENTS = [
    run_event(["db.a"], [dataset("db.b", columns={"y": [("db.a", "x")]})]),
    run_event(["db.b"], [f"db.t{n}" for n in range(5)], job="fan"),
    run_event(*([{"namespace": f"x://{n}", "name": "twin"}] for n in "pq"), job="copy"),
]


def records():
    def record(partition, offset, value, **headers):
        named = [(f"sp-{k.replace('_', '-')}", str(v).encode()) for k, v in headers.items()]
        return Record("view", partition, offset, 1, SECRET, value, named)

    for partition in range(2):
        for n, event in enumerate([*EVENTS, EVENTS[0]]):
            value = json.dumps(event).encode()
            yield record(partition, n, value, upstream_partition=n % 3, upstream_offset=7)
        for n in (4, 5):
            yield record(partition, n, SECRET, chunk_id=n, chunk_index=0, chunk_count=3)
        for n in (6, 7):
            yield record(partition, n, b"{" + SECRET)


def fill(folder):
    (dump := folder / "dump.jsonl").write_bytes(b"\n".join(map(dump_record, records())))
    done = subprocess.run(command("run", dump, "--state", folder / "state"), capture_output=True)
    assert done.returncode == 3, done.stderr
