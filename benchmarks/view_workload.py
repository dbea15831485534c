"""Change records of a view topic: 20% replays, and 1% in slices among the others."""

import random
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from zlib import crc32

from benchmarks.cluster import PARTITIONS, Message
from streamproc.envelopes.venice.partitioner import default_partition
from tests.support.venice.wire import Partition, avro_string

RT_PARTITIONS = 16
_SLICES = 3
_SLICE_BYTES = 67
_LONGEST_REPLAY = 19
_REPLAY_CHANCE = 0.25 / 10  # after each new record; a replay is of 10 records on average


class Tally:
    """Of values, in any order."""

    def __init__(self) -> None:
        self.count = self.sum = 0

    def add(self, value: bytes) -> None:
        self.count += 1
        self.sum += crc32(value)


def plain_messages(count: int, expected: Tally) -> Iterator[Message]:
    """The key is the RT partition, since Quix Streams keeps state only by message key."""

    def write(view: int, rt: int, offset: int, value: str, sliced: bool) -> list[Message]:
        expected.add(data := value.encode())
        key, at = b"rt-%d" % rt, position(rt, offset)
        if not sliced:
            return [Message(view, key, data, at)]
        chunk = (("sp-chunk-id", b"%d" % offset), ("sp-chunk-count", b"%d" % _SLICES))
        return [
            Message(view, key, piece, (*at, *chunk, ("sp-chunk-index", b"%d" % index)))
            for index in range(_SLICES)
            for piece in [data[index * _SLICE_BYTES :][:_SLICE_BYTES]]
        ]

    return _interleaved(count, write)


def position(rt: int, offset: int) -> tuple[tuple[str, bytes], ...]:
    return ("sp-upstream-partition", b"%d" % rt), ("sp-upstream-offset", b"%d" % offset)


def venice_messages(count: int, expected: Tally) -> Iterator[Message]:
    """A footer holds the offset, and the key decides the RT partition."""
    views = [Partition("", number, chunked=True) for number in range(PARTITIONS)]
    keys = defaultdict(list)
    for key in (avro_string(f"key-{number}") for number in range(10_000)):
        keys[default_partition(key, RT_PARTITIONS)].append(key)

    def write(view: int, rt: int, offset: int, value: str, sliced: bool) -> list[Message]:
        expected.add(f'"{value}"'.encode())
        key, size = keys[rt][offset % len(keys[rt])], _SLICE_BYTES + 1 if sliced else None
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
    rng, offsets = random.Random(1), [0] * RT_PARTITIONS
    latest: list[deque[Message]] = [deque(maxlen=_LONGEST_REPLAY) for _ in range(PARTITIONS)]
    slices: list[list[Message]] = [[] for _ in range(PARTITIONS)]
    sliced_rt = [0] * PARTITIONS
    made = 0
    while made < count:
        view, rt = rng.randrange(PARTITIONS), rng.randrange(RT_PARTITIONS)
        made += 1
        # Other RT partitions come between the slices, and the slices' own does not.
        if slices[view] and (rt == sliced_rt[view] or rng.random() < 0.3):
            yield slices[view].pop(0)
            continue
        offsets[rt] += 1
        sliced = not slices[view] and rng.random() < 0.01
        first, *rest = write(view, rt, offsets[rt], rng.randbytes(100).hex(), sliced)
        yield first
        if sliced:
            slices[view], sliced_rt[view] = rest, rt
        else:
            latest[view].append(first)
        if rng.random() < _REPLAY_CHANCE:
            again = list(latest[view])[-rng.randint(1, _LONGEST_REPLAY) :]
            made += len(again)
            yield from again
    for rest in slices:
        yield from rest
