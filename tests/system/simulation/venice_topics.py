"""A world's versions as Kafka records: chunked, compressed, interleaved, by leaders that crash."""

import json
from dataclasses import dataclass

from msgspec import structs

from tests.support.driver import NOW_MS
from tests.support.events import run_event
from tests.support.venice import wire
from tests.system.simulation.venice_world import Write, venice_partition

STORE, VIEW = "orders", "byregion"


@dataclass(frozen=True)
class Entry:
    """A whole put or delete, at the place of its last message."""

    partition: int
    offset: int
    key: str
    value: str | None
    write: Write | None
    """None in the batch section."""


def text_of(world, key, value):
    """Lineage says that the value's table feeds the key's, at a time that must not matter."""
    if world.payload == "records":
        return value
    return json.dumps(run_event([f"raw.{value}"], [f"mart.{key}"], at=sum(value.encode()) % 7))


class Topic:
    def __init__(self, world, version):
        self._world, self._version, self._rng = world, version, world.rng
        suffix = {"version": "", "capture": "_cc", "view": f"_{VIEW}_mv"}[world.topic_kind]
        self.name = f"{STORE}_v{version.number}{suffix}"
        self.entries = []
        self._captures = world.topic_kind == "capture"
        self._chunked = self._rng.random() < 0.7
        compression = self._rng.choice([0, wire.GZIP, wire.ZSTD])
        options = {
            "chunked": self._chunked,
            "compression": compression,
            "guid": self._rng.randbytes(16),
        }
        if compression == wire.ZSTD and not self._captures:  # which has no push to announce one
            options["dictionary"] = self._rng.randbytes(20) + b'"namespace": '
        self._partitions = [
            wire.Partition(self.name, n, **options) for n in range(version.partitions)
        ]
        self._old_chunks = {}
        # Offsets fall from version to version, and tell which one an output came from.
        self._base = (9 - version.number) * 100_000
        self._time_ms = NOW_MS - 10**6 + version.number * 10**5
        self._write()

    def records(self):
        stored = (record for partition in self._partitions for record in partition.records)
        return [structs.replace(record, offset=self._base + record.offset) for record in stored]

    def _write(self):
        for partition in self._partitions:
            partition.start_of_segment()
            if not self._captures:
                partition.start_of_push()
        self._interleave([self._batch(number) for number in range(self._world.rt_partitions)])
        for partition in self._partitions:
            if not self._captures:
                partition.end_of_push()
        self._interleave([self._leader(stream) for stream in self._version.streams])

    def _interleave(self, writers):
        """Each writer is a generator that pauses after every message."""
        while writers:
            if next(writer := self._rng.choice(writers), "done") == "done":
                writers.remove(writer)

    def _batch(self, partition):
        """Its footers count in another topic, and a repush copies vectors in no order."""
        offset = 0
        for key, value in self._version.batch.items():
            if venice_partition(key, self._world.rt_partitions) == partition:
                offset += self._rng.randint(1, 2000)
                misleading = {"footer": (0, offset), "vector": [self._rng.randrange(5000)]}
                options = self._rng.choice([{}, misleading])
                yield from self._record(key, value, None, options)

    def _leader(self, stream):
        rng, done, crashes = self._rng, 0, self._rng.randrange(3)
        while done < len(stream):
            write = stream[done].write
            steps = self._record(write.key, write.value, write, self._position(stream[done]))
            done += 1
            for _ in steps:
                yield
                if crashes and rng.random() < 0.07:
                    crashes, done = crashes - 1, rng.randrange(done)
                    break

    def _position(self, applied):
        world, write = self._world, applied.write
        headers, options = {}, {}
        if world.upstream_by == "header":
            headers["partition"] = venice_partition(write.key, world.rt_partitions)
        if write.key in world.unpositioned:
            pass
        elif world.position_by == "header":
            headers |= {"cluster": write.region, "offset": write.offset}
        elif world.position_by == "footer":
            options = {"footer": (write.region, write.offset), "upstream_time": 1000 + write.time}
            if self._rng.random() < 0.5:
                options["vector"] = applied.vector
        else:
            options["vector"] = applied.vector
        stamps = [(f"sp-upstream-{name}", b"%d" % number) for name, number in headers.items()]
        return {**options, "headers": stamps}

    def _record(self, key, value, write, options):
        rng = self._rng
        for number in self._world.destinations(key, self._version):
            partition = self._partitions[number]
            partition.version = rng.randint(9, 14)
            self._time_ms += 1
            *chunks, last = self._messages(partition, key, value, time_ms=self._time_ms, **options)
            for chunk in chunks + rng.sample(chunks, min(len(chunks), rng.choice([0, 0, 1]))):
                partition.append(chunk)
                yield
            (record,) = partition.append(last)
            self.entries.append(Entry(number, self._base + record.offset, key, value, write))
            if self._world.topic_kind == "version":
                partition.clean_up(self._old_chunks.get(key, []), footer=options.get("footer"))
                self._old_chunks[key] = chunks
                if rng.random() < 0.1:
                    partition.heartbeat()
            yield

    def _messages(self, partition, key, value, **options):
        rng, encoded_key = self._rng, wire.avro_string(key)
        data = value and wire.avro_string(text_of(self._world, key, value))
        if self._chunked and (data or self._captures) and rng.random() < 0.5:
            options["chunk_bytes"] = max(2, len(data or b"") // rng.randint(1, 3))
            if not self._captures and rng.random() < 0.5:
                options["metadata_chunk_bytes"] = rng.randint(4, 12)
        if self._captures:
            vector = options.pop("vector", [])
            return partition.change_event_messages(encoded_key, data, vector, **options)
        if data is None:
            return [partition.delete_message(encoded_key, **options)]
        return partition.put_messages(encoded_key, data, **options)
