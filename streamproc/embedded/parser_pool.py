"""Parses the events of files ahead of the runtime, on every core, while that pays.

Sending an event to another process costs CPU, so most input never goes there. The pool times a
sample of the events, starts its processes once slow ones have taken a second, and stops using them
when they find the events quick. It changes no result: the items keep their order, and whatever a
process did not parse is left for the ingest stage.
"""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from queue import SimpleQueue
from typing import TYPE_CHECKING, Self, TypeGuard

import msgspec
from msgspec.structs import astuple

from streamproc.config.settings import MIB, Config
from streamproc.embedded.batches import BATCH_BYTES, BATCH_RECORDS, Item
from streamproc.files.items import Idle
from streamproc.model.records import FILE_PARTITION, BadRecord, DeadLetter, Record
from streamproc.model.reports import Parsed
from streamproc.runtime.machine import usable_cores, usable_memory_bytes
from streamproc.stages.ingest.payloads import ParsedRecord, parser_settings, shared_parser

if TYPE_CHECKING:
    from streamproc.embedded.parser_process import Answer, ParserProcess

QUICK_SECONDS = 0.0004
"""An event that parses in less, plus `QUICK_SECONDS_PER_BYTE`, is not worth sending."""
QUICK_SECONDS_PER_BYTE = 60e-9
START_AFTER_SECONDS = 1.0
"""Of parsing beyond what is quick. Starting the processes costs about as much."""
_LONGEST_COUNTED_SECONDS = 0.25  # one event alone, which may load sqlglot, starts nothing
_ITEMS_BETWEEN_SAMPLES = 200

_MAX_PROCESSES = 8  # with more, all would wait for the runtime
_PROCESS_BYTES = 256 * MIB
_CHUNK_ITEMS = 100
_CHUNK_BYTES = 64 * 1024
# More than a batch, so that the processes have work while the runtime commits one.
_AHEAD_ITEMS = BATCH_RECORDS * 3 // 2
_AHEAD_BYTES = BATCH_BYTES * 3 // 2

_decode = msgspec.msgpack.Decoder(Parsed).decode


@dataclass
class _Chunk:
    """Consecutive items, whose events go to one process together."""

    items: list[Item | Idle] = field(default_factory=list)
    size: int = 0
    progress: int = 0
    """The bytes of input that were read for it."""
    answer: "Future[Answer | None]" = field(init=False)


class ParserPool:
    """Only a command makes one, so a program that embeds the runtime gets no processes."""

    def __init__(self, config: Config, on_progress: Callable[[int], None]) -> None:
        self._settings = parser_settings(config, config.intake)
        self._event_bytes = config.limits.event_bytes
        self._on_progress = on_progress
        self._size = pool_size(config)
        self._processes: list[ParserProcess] = []
        self._free: SimpleQueue[ParserProcess] = SimpleQueue()
        self._threads = ThreadPoolExecutor(self._size or 1, "parser")
        self._warming: list[Future[Answer | None]] = []
        self._filling: _Chunk | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    def advance(self, byte_count: int) -> None:
        """For the file reader. Progress is passed on once the input has been parsed."""
        if self._filling:
            self._filling.progress += byte_count
        else:
            self._on_progress(byte_count)

    def parse_ahead(self, given: Iterable[Item | Idle]) -> Iterator[Item | Idle]:
        """The same items in the same order, some of them as a `ParsedRecord`."""
        items = iter(given)
        while self._size and (yield from self._parse_here(items)):
            yield from self._parse_in_processes(items)
        self._stop()
        yield from items

    def _parse_here(self, items: Iterator[Item | Idle]) -> Generator[Item | Idle, None, bool]:
        """Go on until the processes are needed and ready, and say so, or until the items end."""
        parse = shared_parser(*self._settings).parse
        excess_seconds = 0.0
        for item in items:
            if self._is_event(item):
                value = item.value or b""
                began = time.thread_time()
                with suppress(BadRecord):
                    item = _with_result(item, parse(value))
                seconds = min(time.thread_time() - began, _LONGEST_COUNTED_SECONDS)
                excess_seconds += seconds - _quick_seconds(1, len(value))
            elif isinstance(item, Idle):
                excess_seconds = 0  # one core keeps up with this input
                yield item
                continue
            yield item
            if excess_seconds >= START_AFTER_SECONDS:
                if self._is_ready(item):
                    return True
            elif excess_seconds <= 0:
                excess_seconds = 0
                yield from islice(items, _ITEMS_BETWEEN_SAMPLES)
        return False

    def _is_ready(self, item: Item) -> bool:
        """Start the processes if need be. Each warms up on this item, and one is enough."""
        if not self._warming:
            from streamproc.embedded.parser_process import ParserProcess  # slow to import

            try:
                for _ in range(self._size):
                    self._processes.append(ParserProcess(self._settings))
                    self._free.put(self._processes[-1])
                self._warming = [self._send([item]) for _ in self._processes]
            except (OSError, RuntimeError):  # the system allows no more processes or threads
                self._stop()
                return True
        return any(each.done() for each in self._warming)

    def _parse_in_processes(self, items: Iterator[Item | Idle]) -> Iterator[Item | Idle]:
        """Go on until the events are quick, a process has ended, or the items end."""
        waiting: deque[_Chunk] = deque()
        count = size = 0
        excess_seconds = START_AFTER_SECONDS
        while self._size and excess_seconds > 0:
            chunk = self._filling = _Chunk()
            try:
                is_full = _fill(chunk, items)
            except Exception:  # what came before the fault is processed, as it is with no pool
                yield from (item for each in (*waiting, chunk) for item in each.items)
                raise
            finally:
                self._filling = None
            if not chunk.items:
                self._on_progress(chunk.progress)
                break
            chunk.answer = self._send(chunk.items)
            waiting.append(chunk)
            count, size = count + len(chunk.items), size + chunk.size
            # After a pause, the next read may block, so nothing is held back.
            while waiting and (not is_full or count > _AHEAD_ITEMS or size > _AHEAD_BYTES):
                chunk = waiting.popleft()
                count, size = count - len(chunk.items), size - chunk.size
                seconds = yield from self._collect(chunk)
                excess_seconds += seconds - _quick_seconds(len(chunk.items), chunk.size)
                excess_seconds = min(excess_seconds, START_AFTER_SECONDS)
        while waiting:
            yield from self._collect(waiting.popleft())

    def _send(self, items: Iterable[Item | Idle]) -> "Future[Answer | None]":
        values = [item.value or b"" for item in items if self._is_event(item)]
        return self._threads.submit(self._ask, values)

    def _ask(self, values: list[bytes]) -> "Answer | None":
        process = self._free.get()
        try:
            return process.parse(values)
        finally:
            self._free.put(process)

    def _collect(self, chunk: _Chunk) -> Generator[Item | Idle, None, float]:
        """Wait for a chunk, pass on its items, and return the CPU time that they took."""
        answer = None if chunk.answer.cancelled() else chunk.answer.result()
        self._on_progress(chunk.progress)
        if answer is None:
            self._stop()  # what ended one process, such as a lack of memory, may end the others
            yield from chunk.items
            return 0
        results = iter(answer.results)
        for item in chunk.items:
            if self._is_event(item) and (result := next(results)):
                with suppress(msgspec.DecodeError):
                    item = _with_result(item, _decode(result))
            yield item
        return answer.cpu_seconds

    def _is_event(self, item: Item | Idle) -> TypeGuard[Record]:
        """A record of a dump is none: it may be a replay, a chunk, or one to forward."""
        return (
            isinstance(item, Record)
            and item.partition == FILE_PARTITION
            and not item.headers
            and 0 < len(item.value or b"") <= self._event_bytes
        )

    def _stop(self) -> None:
        self._size = 0
        for process in self._processes:
            process.kill()
        self._threads.shutdown(cancel_futures=True)
        while self._processes:
            self._processes.pop().close()


def pool_size(config: Config) -> int:
    """How many processes the machine has room for. Zero if they would gain nothing."""
    spare_bytes = usable_memory_bytes() - config.worker.memory_mb * MIB - _PROCESS_BYTES
    cores = usable_cores()
    size = int(min(cores, _MAX_PROCESSES, spare_bytes / _PROCESS_BYTES))
    return max(size, 0) if cores > 1 else 0


def _fill(chunk: _Chunk, items: Iterator[Item | Idle]) -> bool:
    """Say whether the chunk became full before the input paused or ended."""
    for item in items:
        chunk.items.append(item)
        if isinstance(item, Idle):
            break
        chunk.size += len((item.record if isinstance(item, DeadLetter) else item).value or b"")
        if len(chunk.items) >= _CHUNK_ITEMS or chunk.size >= _CHUNK_BYTES:
            return True
    return False


def _quick_seconds(events: int, size: int) -> float:
    return events * QUICK_SECONDS + size * QUICK_SECONDS_PER_BYTE


def _with_result(record: Record, parsed: Parsed) -> ParsedRecord:
    return ParsedRecord(*astuple(record), parsed=parsed)
