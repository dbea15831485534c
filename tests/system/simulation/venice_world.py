"""A Venice store's random history, as plain data: what was written, and what each version did."""

import hashlib
from dataclasses import dataclass, field

KEYS = [f"k{n}" for n in range(8)]


@dataclass(frozen=True)
class Write:
    """One record of one region's RT log. Its time is unique, and the latest write wins."""

    time: int
    region: int
    partition: int
    offset: int
    key: str
    value: str | None


@dataclass(frozen=True)
class Applied:
    """A write that won when a leader read it, with its key's checkpoint vector after it."""

    write: Write
    vector: tuple


@dataclass
class Version:
    number: int
    partitions: int
    """Of the topic that is read."""
    resync: bool
    forced: bool
    """Its partition count changed."""
    rewind: int
    """The time from which it reads the RT. Its batch stands for every earlier write."""
    batch: dict
    streams: list = field(default_factory=list)
    """For each RT partition, what its leader applied, in order."""

    def final_values(self):
        values = self.batch | {a.write.key: a.write.value for s in self.streams for a in s}
        return {key: value for key, value in values.items() if value is not None}


def venice_partition(key, count):
    return int.from_bytes(hashlib.md5(bytes([2 * len(key)]) + key.encode()).digest()) % count


class World:
    def __init__(self, rng):
        self.rng = rng
        self.topic_kind = rng.choice(["version", "capture", "view", "view", "view"])
        self.payload = rng.choice(["records", "records", "lineage"])
        self.on_swap = rng.choice(["continue", "auto", "resync"])
        self.regions = rng.randint(1, 3)
        self.rt_partitions = rng.choice([1, 2, 4])
        is_view, is_capture = self.topic_kind == "view", self.topic_kind == "capture"
        self.upstream_by = rng.choice(["header", "key"]) if is_view else "own"
        self.position_by = "vector" if is_capture else rng.choice(["header", "footer", "vector"])
        self.unpositioned = set(rng.sample(KEYS, rng.choice([0, 0, 0, 2, len(KEYS)])))
        self.copied = set(rng.sample(KEYS, rng.choice([0, 3]))) if is_view else set()
        self.writes = self._writes()
        self.versions = []
        self._push_versions()

    def __str__(self):
        return str({k: v for k, v in vars(self).items() if k not in ("rng", "writes", "versions")})

    def destinations(self, key, version):
        if self.topic_kind != "view":
            return [venice_partition(key, version.partitions)]
        first = KEYS.index(key)
        return sorted({n % version.partitions for n in (first, first + (key in self.copied))})

    def _writes(self):
        rng, writes, offsets = self.rng, [], {}
        # A vector cannot tell offset 0 from none. In Venice a control message has that offset.
        lowest = 1 if self.position_by == "vector" else 0
        for time in range(rng.randint(10, 50)):
            key, region = rng.choice(KEYS), rng.randrange(self.regions)
            log = (region, venice_partition(key, self.rt_partitions))
            offset = offsets.get(log, rng.choice([lowest, lowest, 900]))
            offsets[log] = offset + rng.randint(1, 3)
            value = None if rng.random() < 0.15 else f"w{time}"
            writes.append(Write(time, *log, offset, key, value))
        return writes

    def _push_versions(self):
        """Each rewinds to a time that the one before had reached in every region."""
        rng, count, end = self.rng, self.rng.choice([1, 2, 2, 3]), len(self.writes)
        pushed = {key: f"p{key}" for key in rng.sample(KEYS, 3) if self.topic_kind != "capture"}
        reached = [0] * self.regions
        for number in range(1, count + 1):
            partitions = self.versions[-1].partitions if self.versions else None
            if self.topic_kind != "view":
                partitions = self.rt_partitions
            elif not partitions or rng.random() < 0.15:
                partitions = rng.randint(1, 3)
            forced = number > 1 and partitions != self.versions[-1].partitions
            reads_push = self.on_swap == "auto" and self.topic_kind != "capture"
            resync = number > 1 and (forced or reads_push or self.on_swap == "resync")
            rewind = rng.randint(0, min(reached))
            snapshot = pushed | {
                w.key: w.value for w in self.writes[: rng.randint(rewind, min(reached))]
            }
            if resync and number == count:  # only a resync can see what a push alone changes
                snapshot[rng.choice(KEYS)] = f"q{number}"
                if self.payload == "lineage":
                    snapshot.pop(rng.choice(KEYS), None)
            batch = {k: v for k, v in snapshot.items() if v and self.topic_kind != "capture"}
            reached = [end if number == count else rng.randint(time, end) for time in reached]
            version = Version(number, partitions, resync, forced, rewind, batch)
            for partition in range(self.rt_partitions):
                read = [w for w in self.writes if w.partition == partition]
                version.streams.append(
                    self._lead([w for w in read if rewind <= w.time < reached[w.region]])
                )
            self.versions.append(version)

    def _lead(self, writes):
        """Read the regions in some interleaving, and pass on only the writes that win."""
        logs = [[w for w in writes if w.region == region] for region in range(self.regions)]
        weights = [self.rng.choice([1, 1, 10]) for _ in logs]
        applied, latest, vectors = [], {}, {}
        while any(logs):
            (log,) = self.rng.choices(
                logs, [w * bool(g) for w, g in zip(weights, logs, strict=True)]
            )
            write = log.pop(0)
            if write.time > latest.get(write.key, -1):
                latest[write.key] = write.time
                vector = vectors.setdefault(write.key, [])
                vector += [0] * (write.region + 1 - len(vector))
                vector[write.region] = write.offset
                applied.append(Applied(write, tuple(vector)))
        return applied
