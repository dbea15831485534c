"""Events inside other JSON."""

import json

import pytest

from tests.support.files import event, line, placed, pretty, read


def lines(*objects):
    return b"".join(json.dumps(each).encode() + b"\n" for each in objects)


def docker(text, stream="stdout"):
    return {"log": text, "stream": stream, "time": "2025-01-01T00:00:00Z"}


def events(items):
    return [json.loads(item.value) for item in items]


@pytest.mark.parametrize("write", [lines, pretty])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda both: {"events": both},
        lambda both: {"total": 2, "data": {"items": both}},
        lambda both: {"hits": {"hits": [{"_source": each} for each in both]}},
        lambda both: {"events": [{"message": f"INFO {json.dumps(each)}"} for each in both]},
    ],
)
def test_events_are_found_in_a_document(wrap, write):
    both = [event("a"), event("é")]
    assert events(read(write(wrap(both)))) == both


def test_a_list_of_events_loses_no_item():
    items = [event("a"), {"job": 1}, 7, event("b")]
    found = read(pretty({"events": items}))
    assert events(found) == items
    assert len({record.offset for record in found}) == 4


@pytest.mark.parametrize("write", [lines, pretty])
def test_a_document_may_be_larger_than_the_limit(write):
    many = [event(n) for n in range(300)]
    found = read(write({"page": 1, "events": many, "total": 300}), 512, event_bytes=400)
    assert events(found) == many


@pytest.mark.parametrize(
    "layout",
    [
        lambda text: docker(f"10:00:00 INFO {text}\n"),
        lambda text: {"@timestamp": "2025", "level": "INFO", "message": text},
        lambda text: {"MESSAGE": f"hook: {text}"},
        lambda text: {"jsonPayload": {"msg": text}},
        lambda text: docker(json.dumps({"level": "INFO", "msg": text}) + "\n"),
        lambda text: {"eventTime": "2025-01-01T00:00:00Z", "severity": "INFO", "message": text},
        lambda text: {"level": "INFO", "topic": "t", "partition": 0, "offset": 7, "msg": text},
    ],
)
def test_a_json_log_gives_its_events_whole_or_broken_and_nothing_else(layout):
    cut = line("cut")[:50]
    texts = ["starting", line("a").decode(), "busy", cut.decode(), line("b").decode(), "done"]
    found = read(lines(*map(layout, texts)))
    assert placed(found) == [(2, line("a")), (4, cut), (5, line("b"))]


@pytest.mark.parametrize(
    "layout",
    [
        'spark-1  | {"level": "INFO", "msg": %s}',
        '2025-01-01T00:00:00Z {"instant": {"epochSecond": 1}, "message": %s}',
        "ts=2025 level=info msg=%s",
        '{"level": "INFO", "msg": %s, "logger": "Cons',
    ],
)
def test_a_quoted_event_is_found_in_a_line_that_is_not_json(layout):
    cut = line("cut")[:50]
    texts = ["starting", line("a").decode(), "eventTime is late", cut.decode(), "done"]
    log = "".join(layout % json.dumps(text) + "\n" for text in texts)
    assert placed(read(log.encode())) == [(2, line("a")), (4, cut)]


def test_a_message_that_is_cut_off_is_a_broken_event():
    log = b'{"level": "INFO", "msg": ' + json.dumps(line("a").decode()).encode()[:50]
    [found] = read(log)
    assert line("a").startswith(found.value) and b"eventTime" in found.value


@pytest.mark.parametrize("length", [50, None])
def test_a_message_that_a_line_has_twice_is_one_event(length):
    text = line("a").decode()
    log = lines({"level": 6, "short_message": text[:length], "full_message": text})
    assert placed(read(log)) == [(1, line("a"))]


def test_a_cloud_log_may_have_an_event_as_its_payload():
    log = lines(*({"jsonPayload": each} for each in [{"message": "up"}, event("a"), {"n": 1}]))
    assert placed(read(log)) == [(2, line("a"))]


def test_a_log_may_hold_its_events_as_objects():
    log = lines(*({"level": "INFO", "message": each} for each in ["up", event("a"), "down"]))
    assert placed(read(log)) == [(2, line("a"))]


@pytest.mark.parametrize("size", [40_000, 700_000])
def test_a_line_that_docker_split_is_joined_across_the_other_stream(size):
    text = line("x" * size).decode() + "\n"
    pieces = [docker(text[at : at + 16_384]) for at in range(0, len(text), 16_384)]
    pieces.insert(1, docker("warning\n", "stderr"))
    log = lines(docker("up\n"), *pieces, docker(line("b").decode() + "\n"))
    assert placed(read(log)) == [(2, line("x" * size)), (len(pieces) + 2, line("b"))]


def test_docker_may_log_an_event_of_several_lines():
    text = pretty(event("a")).decode() + "\n"
    assert events(read(lines(*map(docker, text.splitlines(keepends=True))))) == [event("a")]


@pytest.mark.parametrize("block_bytes", [7, 4096])
def test_a_line_that_kubernetes_split_is_joined(block_bytes):
    text = line("a")
    pieces = [
        b"stdout F up",
        b"stdout P " + text[:20],
        b"stderr F warning",
        b"stdout P " + text[20:40],
        b"stdout F " + text[40:],
        b"stdout F " + line("b"),
    ]
    log = b"".join(b"2025-01-01T00:00:00.123456789Z " + piece + b"\n" for piece in pieces)
    assert placed(read(log, block_bytes)) == [(2, line("a")), (6, line("b"))]
