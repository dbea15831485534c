"""Change records of a view topic: 20% replays, and 1% in chunks among the others."""

import random
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from zlib import crc32

from benchmarks.cluster import PARTITIONS, Message
from streamproc.envelopes.venice.partitioner import default_partition
from tests.support.venice.wire import Partition, avro_string

RT_PARTITIONS = 16
_CHUNKS = 3
_CHUNK_BYTES = 67
_SMALLEST_BYTES = 100
_LARGEST_BYTES = 20_000
_LONGEST_REPLAY = 19
_REPLAY_CHANCE = 0.25 / 10  # after each new record; a replay is of 10 records on average


class Tally:
    """A count and checksum of values, which does not depend on their order."""

    def __init__(self) -> None:
        self.count = self.sum = 0

    def add(self, value: bytes) -> None:
        self.count += 1
        self.sum += crc32(value)


def plain_messages(count: int, expected: Tally) -> Iterator[Message]:
    """The workload with positions in headers. It adds each value that is no replay to `expected`.

    The key is the RT partition, since Quix Streams keeps state only by message key.
    """

    def write(view: int, rt: int, offset: int, value: str, chunked: bool) -> list[Message]:
        data = value.encode()
        expected.add(data)
        key = b"rt-%d" % rt
        at = position(rt, offset)
        if not chunked:
            return [Message(view, key, data, at)]
        chunk = (("sp-chunk-id", b"%d" % offset), ("sp-chunk-count", b"%d" % _CHUNKS))
        messages = []
        for index in range(_CHUNKS):
            headers = (*at, *chunk, ("sp-chunk-index", b"%d" % index))
            start = index * _CHUNK_BYTES
            messages.append(Message(view, key, data[start : start + _CHUNK_BYTES], headers))
        return messages

    return _interleaved(count, write)


def real_messages(count: int, expected: Tally) -> Iterator[Message]:
    """The plain workload as in production: a trace header, JSON of many sizes, and no chunks."""
    rng = random.Random(2)
    words = [rng.randbytes(rng.randint(2, 6)).hex() for _ in range(300)]
    fields = (f'"{rng.choice(words[:40])}":"{rng.choice(words)}",' for _ in range(500_000))
    text = "".join(fields).encode()

    def write(view: int, rt: int, offset: int, value: str, chunked: bool) -> list[Message]:
        size = round(_SMALLEST_BYTES * (_LARGEST_BYTES / _SMALLEST_BYTES) ** rng.random())
        start = rng.randrange(len(text) - size)
        data = text[start : start + size]
        expected.add(data)
        trace = ("traceparent", f"00-{value[:32]}-{value[32:48]}-01".encode())
        return [Message(view, b"rt-%d" % rt, data, (trace, *position(rt, offset)))]

    return _interleaved(count, write)


def position(rt: int, offset: int) -> tuple[tuple[str, bytes], ...]:
    return ("sp-upstream-partition", b"%d" % rt), ("sp-upstream-offset", b"%d" % offset)


def venice_messages(count: int, expected: Tally) -> Iterator[Message]:
    """The workload in Venice's envelope: a footer has the offset, and the key the RT partition."""
    views = [Partition("", number, chunked=True) for number in range(PARTITIONS)]
    keys = defaultdict(list)
    for key in (avro_string(f"key-{number}") for number in range(10_000)):
        keys[default_partition(key, RT_PARTITIONS)].append(key)

    def write(view: int, rt: int, offset: int, value: str, chunked: bool) -> list[Message]:
        expected.add(f'"{value}"'.encode())
        key = keys[rt][offset % len(keys[rt])]
        size = _CHUNK_BYTES + 1 if chunked else None
        made = views[view].put_messages(
            key, avro_string(value), chunk_bytes=size, footer=(0, offset)
        )
        return [Message(view, each.key, each.value) for each in made]

    for view in views:
        for record in (*view.start_of_push(), *view.end_of_push()):
            yield Message(view.number, record.key, record.value)
    yield from _interleaved(count, write)


def _interleaved(
    count: int, write: Callable[[int, int, int, str, bool], list[Message]]
) -> Iterator[Message]:
    rng = random.Random(1)
    offsets = [0] * RT_PARTITIONS
    latest: list[deque[Message]] = [deque(maxlen=_LONGEST_REPLAY) for _ in range(PARTITIONS)]
    chunks: list[list[Message]] = [[] for _ in range(PARTITIONS)]
    chunked_rt = [0] * PARTITIONS
    made = 0
    while made < count:
        view, rt = rng.randrange(PARTITIONS), rng.randrange(RT_PARTITIONS)
        made += 1
        # Other RT partitions come between the chunks, and the chunks' own does not.
        if chunks[view] and (rt == chunked_rt[view] or rng.random() < 0.3):
            yield chunks[view].pop(0)
            continue
        offsets[rt] += 1
        chunked = not chunks[view] and rng.random() < 0.01
        first, *rest = write(view, rt, offsets[rt], rng.randbytes(100).hex(), chunked)
        yield first
        if chunked:
            chunks[view], chunked_rt[view] = rest, rt
        else:
            latest[view].append(first)
        if rng.random() < _REPLAY_CHANCE:
            again = list(latest[view])[-rng.randint(1, _LONGEST_REPLAY) :]
            made += len(again)
            yield from again
    for rest in chunks:
        yield from rest
