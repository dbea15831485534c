import json
import tracemalloc

import pytest

from streamproc.config.settings import MIB, Limits
from streamproc.files import read_paths
from streamproc.files.objects import ObjectProbe
from streamproc.model.dumps import dump_record
from streamproc.model.records import Record
from tests.support.files import event, line, pretty, read


def test_the_limit_is_exact():
    size = len(line("a"))
    assert read(line("a"), event_bytes=size)[0].value == line("a")
    (dead_letter,) = read(line("a"), event_bytes=size - 1)
    assert (
        f"input:1: too large: the event is over limits.event_bytes ({size - 1})"
        in dead_letter.error
    )


@pytest.mark.parametrize("block_bytes", [100, 100_000])
@pytest.mark.parametrize("big", [event("x" * 20_000), event([{"name": "x"}] * 2000)], ids=len)
@pytest.mark.parametrize(
    "write",
    [
        lambda events: b"\n".join(json.dumps(each).encode() for each in events),
        lambda events: b"\n".join(b"INFO log: " + json.dumps(each).encode() for each in events),
        lambda events: json.dumps(events).encode(),
        pretty,
    ],
    ids=["lines", "log", "array", "pretty array"],
)
def test_each_large_event_is_one_dead_letter(write, big, block_bytes):
    first, second, good, third = read(
        write([big, big, event("a"), big]), block_bytes, event_bytes=1000
    )
    assert [first.cause, second.cause, third.cause] == ["too large"] * 3
    assert json.loads(good.value) == event("a")


def test_an_array_may_be_larger_than_the_limit():
    content = json.dumps([event(n) for n in range(500)]).encode()
    assert [r.value for r in read(content, 512, event_bytes=200)] == [line(n) for n in range(500)]


def test_a_dump_may_hold_an_event_as_large_as_the_limit():
    record = Record("t", 0, 0, None, None, line("x" * 50_000))
    assert read(dump_record(record), 512, event_bytes=len(record.value)) == [record]


def test_memory_follows_the_limit_not_the_event(tmp_path):
    (tmp_path / "big").write_bytes(line("x" * 30 * MIB) + b"\n" + line("a"))
    items = read_paths([str(tmp_path)], Limits(event_bytes=2 * MIB))
    tracemalloc.start()
    try:
        dead_letter, record = items
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (dead_letter.cause, record.offset) == ("too large", 2)
    assert peak < 4 * MIB


@pytest.mark.parametrize(
    "write",
    [
        lambda n: line("x" * 100 * n),
        lambda n: json.dumps([event("a")] * n).encode(),
        lambda n: b"\n".join(line("a")[: 20 + i % 60] for i in range(n)),
        lambda n: b'{"eventTime":\n' * n,
        lambda n: b'{"eventTime":' * n,
    ],
    ids=["large event", "long array", "cut lines", "lines cut after a colon", "deep nesting"],
)
def test_work_grows_no_faster_than_the_input(write, monkeypatch):
    measure, sizes = ObjectProbe._measure, []

    def counting(objects, text, *rest):
        sizes.append(len(text))
        return measure(objects, text, *rest)

    monkeypatch.setattr(ObjectProbe, "_measure", counting)
    work = []
    for count in (1000, 8000):
        read(write(count), 1024)
        work.append(sum(sizes))
        sizes.clear()
    assert 0 < work[1] < 20 * work[0]
