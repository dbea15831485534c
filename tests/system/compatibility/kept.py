"""Reading a kept set, and putting its topics on a broker. `make` says what a set has."""

import gzip
import json
import shutil
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from msgspec import msgpack

from streamproc.model.dumps import load_record
from streamproc.model.records import Record
from tests.support.commands import json_lines, streamproc
from tests.support.deployment import Deployment
from tests.support.paths import FIXTURES

CONFIG = "streamproc.toml"
HERE = ("--config", CONFIG, "--state", "state")

# Records keep their times, since a lane knows its topic by them. The broker must take any.
ANY_TIME = {"retention.ms": "-1", "message.timestamp.after.max.ms": str(2**63 - 1)}

_EMPTY_PARCEL = b"\x90"


class Kept:
    def __init__(self, folder):
        self.folder = folder
        self.about = json.loads((folder / "about.json").read_text())
        self.name, self.made_ms = self.about["name"], self.about["made_ms"]

    def lay_out(self):
        """Into the working folder, since every path in a set is relative."""
        shutil.copy(self.folder / CONFIG, CONFIG)
        shutil.copytree(self.folder / "tracks", "tracks")

    def answers(self):
        return json.loads((self.folder / "answers.json").read_text())

    def follow_up(self, name):
        lines = (self.folder / "next" / f"{name}.jsonl").read_bytes().splitlines()
        return [*map(load_record, lines)]

    def dump(self):
        lines = gzip.decompress((self.folder / "topics.jsonl.gz").read_bytes()).splitlines()
        return [*map(load_record, lines)]


def kept_sets():
    return [Kept(path.parent) for path in sorted(FIXTURES.glob("format-*/about.json"))]


@contextmanager
def clock_at(ms):
    """For commands that run in this process."""
    with patch("time.time_ns", lambda: ms * 10**6), patch("time.time", lambda: ms / 1000):
        yield


def ask(question, now_ms):
    with clock_at(now_ms):
        done = streamproc(*question, *HERE)
    assert done.exit_code != 2 and done.stdout, done.output
    answer = json_lines(done.stdout) if done.stdout[:2] == '{"' else [json.loads(done.stdout)]
    return {"question": question, "exit_code": done.exit_code, "answer": answer}


class Fleet(Deployment):
    """It has the set's name, which its rows use. So a broker can take each set only once."""

    def __init__(self, address, name):
        settings = Path(CONFIG).read_text()
        super().__init__(address, Path.cwd())
        self.name = name
        self.intake, self.edges, self.dead_letters = map(self.topic, ("intake", "edges", "dead"))
        self.config.write_text(f'{settings}brokers = "{address}"\nsession_timeout = "3s"\n')

    async def send(self, records):
        for topic in dict.fromkeys(record.topic for record in records):
            sends = [
                {
                    "partition": record.partition,
                    "key": record.key,
                    "value": record.value,
                    "headers": [*record.headers],
                    "timestamp_ms": record.timestamp,
                }
                for record in records
                if record.topic == topic
            ]
            await self.produce(topic, sends)

    async def settle(self):
        """Wait until each lane, in the order of the flow, has committed all of its input."""
        inputs = {"plain": "plain", "events": "events_v1", "orders": "orders_v1"}
        lanes = {f"ingest-{source}": topic for source, topic in inputs.items()}
        lanes |= {"ingest-intake": "intake", "jobs": "jobs", "graph": "graph"}
        for lane, topic in lanes.items():
            last = {
                record.partition: record.offset for record in await self.read(self.topic(topic))
            }

            async def has_read(lane=lane, last=last):
                at = positions(await self.read(self.topic(f"{lane}-changelog")))
                return all(at.get(partition, 0) > offset for partition, offset in last.items())

            await self.wait_for(has_read)


def positions(changelog):
    """By partition: the offset that its lane reads next."""
    rows = [record for record in changelog if record.key == b"\0position"]
    return {row.partition: msgpack.decode(row.value)["offset"] or 0 for row in rows}


def keep_everything():
    """Set each limit of age, in the working folder's configuration, to centuries."""
    ages = ("chunk_age", "run_memory", "history", "reads", "writes", "dead_letter_age")
    limits = "".join(f'{age} = "9999w"\n' for age in ages)
    settings = Path(CONFIG).read_text()
    Path(CONFIG).write_text(settings.replace("[kafka]", f"[limits]\n{limits}\n[kafka]"))


async def put_back(fleet, dump, topics):
    """`topics` gives the number of partitions of each."""
    for topic, partitions in topics.items():
        records = [record for record in dump if record.topic == topic]
        compacted = topic.endswith(("-changelog", "-edges"))
        policy = {"cleanup.policy": "compact" if compacted else "delete"}
        await fleet.create(topic, partitions, ANY_TIME | policy)
        if topic.endswith(("-jobs", "-graph")):
            changelog = [record for record in dump if record.topic == f"{topic}-changelog"]
            records = [*at_their_offsets(records, positions(changelog))]
        await fleet.send(records)


def at_their_offsets(records, read_next):
    """Positions count the markers of transactions too. Empty batches take their place."""
    for partition in {record.partition for record in records}:
        by_offset = {record.offset: record for record in records if record.partition == partition}
        like = by_offset[max(by_offset)]
        for offset in range(max(like.offset + 2, read_next.get(partition, 0))):
            place = (like.topic, partition, offset, like.timestamp)
            yield by_offset.get(offset) or Record(*place, None, _EMPTY_PARCEL, like.headers)
