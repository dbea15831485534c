"""Make the set of the present format: `python -m tests.system.compatibility.make`.

Run it once when FORMAT_VERSION rises, and never make an older set again. It needs Linux's
`unshare`, and what scripts/kafka needs. It writes to tests/fixtures/format-N:

state.tar.gz     the folder that `streamproc run` left, without RocksDB's log
state.export     that folder's export
answers.json     what commands said of that folder
topics.jsonl.gz  a record dump of a fleet that read the same: changelogs, inputs and edges
next/            records that go on from there
about.json       the time, and each topic's partitions

The dump has the graph lane as it was after the story's first act, the jobs lanes after the second,
and ingest after the third. So it is a fleet whose later stages lag, with unread internal messages.
"""

import asyncio
import gzip
import json
import shutil
import subprocess
import tarfile
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from streamproc import demo
from streamproc.model.dumps import dump_record
from streamproc.model.times import wall_clock_ms
from streamproc.state.store import FORMAT_VERSION
from tests.support.broker import Broker
from tests.support.deployment import command
from tests.support.paths import FIXTURES
from tests.system.compatibility import story
from tests.system.compatibility.kept import ANY_TIME, CONFIG, HERE, Fleet, ask

NAME = f"format{FORMAT_VERSION}"

# RocksDB writes the host's name into each table file, so the command gets a host name of its own.
_NAMELESS = ["unshare", "--map-root-user", "--uts", "sh", "-c", 'hostname kept && exec "$@"', "-"]

_SOURCES = ("plain", "events_v1", "orders_v1")
_INGEST = [f"ingest-{source}-changelog" for source in ("plain", "events", "orders", "intake")]
_DUMPED_AFTER_ACT = [
    ["graph-changelog", "edges"],
    ["jobs-changelog", "graph"],
    [*_INGEST, "jobs", "intake", *_SOURCES],
]


def main():
    if (destination := FIXTURES / f"format-{FORMAT_VERSION}").exists():
        raise SystemExit(f"{destination} exists, and a kept set is never made again")
    with TemporaryDirectory() as scratch, chdir(scratch):
        (out := Path("out").resolve()).mkdir()
        told = story.Story(NAME)
        for folder in (out, Path()):
            (folder / CONFIG).write_text(story.SETTINGS.format(name=NAME))
            shutil.copytree(demo.TRACKS, folder / "tracks")
        files = [shutil.copy(path, path.name) for path in story.FILES]
        (out / "next").mkdir()
        for name, records in told.follow_ups.items():
            (out / "next" / f"{name}.jsonl").write_bytes(as_dump(records))

        made_ms = keep_folder(out, told, files)
        broker = Broker(Path("kafka").resolve())
        broker.start()
        try:
            topics = asyncio.run(keep_fleet(out, told, files, Fleet(broker.address, NAME)))
        finally:
            broker.stop()
        write_json(out / "about.json", {"name": NAME, "made_ms": made_ms, "topics": topics})
        shutil.copytree(out, destination, copy_function=shutil.copyfile)


def keep_folder(out, told, files):
    Path("topics.jsonl").write_bytes(as_dump(record for act in told.acts for record in act))
    run("run", *files[:-1])
    run("run", files[-1])
    run("run", "topics.jsonl", "--records-out", "forwarded.jsonl", exit_code=3)
    run(*story.MARK)
    run("state", "export", "state.export")
    shutil.copyfile("state.export", out / "state.export")
    with tarfile.open(out / "state.tar.gz", "w:gz") as archive:
        for path in sorted(Path("state").rglob("*")):
            if path.is_file() and not path.name.startswith("LOG"):
                entry = tarfile.TarInfo(str(path))  # with no owner
                entry.size = path.stat().st_size
                with path.open("rb") as file:
                    archive.addfile(entry, file)
    made_ms = wall_clock_ms()
    questions = [[word.format(name=NAME) for word in each] for each in story.QUESTIONS]
    write_json(out / "answers.json", [ask(question, made_ms) for question in questions])
    Path("datahub.json").unlink()
    return made_ms


async def keep_fleet(out, told, files, fleet):
    for topic in _SOURCES:
        await fleet.create(fleet.topic(topic), settings=ANY_TIME)
    records, partitions = [], {}
    try:
        for act, dumped in zip(told.acts, _DUMPED_AFTER_ACT, strict=True):
            worker = fleet.start_worker("worker")
            if act is told.acts[0]:
                await fleet.wait_for(lambda: fleet.partitions(fleet.intake))
                for batch in (files[:-1], files[-1:]):
                    sent = fleet.streamproc("send", *batch)
                    assert sent.returncode == 0, sent.stderr
                    await fleet.settle()
            await fleet.send(act)
            await fleet.settle()
            await fleet.wait_for(lambda worker=worker: is_delivered(fleet, worker))
            worker.stop()
            for topic in map(fleet.topic, dumped):
                records += await fleet.read(topic)
                partitions[topic] = await fleet.partitions(topic)
    finally:
        fleet.close()
    (out / "topics.jsonl.gz").write_bytes(gzip.compress(as_dump(records), mtime=0))
    return partitions


def is_delivered(fleet, worker):
    asked = fleet.streamproc(
        "sinks", "status", "--json", "--url", f"http://127.0.0.1:{worker.port}"
    )
    return '"up to date"' in asked.stdout


def run(*arguments, exit_code=0):
    done = subprocess.run([*_NAMELESS, *command(*arguments, *HERE)], capture_output=True, text=True)
    assert done.returncode == exit_code, done.stderr


def as_dump(records):
    return b"".join(dump_record(record) + b"\n" for record in records)


def write_json(path, value):
    path.write_text(json.dumps(value, indent=1) + "\n")


if __name__ == "__main__":
    main()
