import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamproc.config.settings import Limits
from streamproc.files import Notice, read_paths
from streamproc.model.dumps import dump_record
from streamproc.model.records import Record
from tests.support.files import event, line, placed, pretty, read
from tests.support.paths import CAPTURED

BOM = b"\xef\xbb\xbf"
NOISE = (
    b'2025-01-01T10:00:00,000  INFO [main] ql.Driver: select "a", \'{"b\' from t where c = "{"\n'
    b"java.io.IOException: caf\xe9 \0\0 {a=1}\n\tat org.Example.run(Example.java:1)\n"
    b'{"unrelated": {"eventTime": 1}}\n'
)
PREFIX = b'25/01/01 10:00:00 INFO [pool-{1}] {"mdc":1} {} ConsoleTransport: '

# Each form: how an event is written, and what comes before the first, between two, after the last.
FORMS = {
    "lines": (None, b"", b"\n", b"\n"),
    "blank lines": (None, b"\n", b"\n \n\n", b""),
    "glued": (None, b"", b"", b""),
    "cat with boms": (None, BOM, b"\n" + BOM, b"\n"),
    "tail": (None, b"==> a <==\n", b"\n\n==> b <==\n", b"\n"),
    "pretty": (2, b"", b"\n", b"\n"),
    "pretty without indent": (0, b"", b"\n", b""),
    "array on a line": (None, b"[", b",", b"]"),
    "array of lines": (None, b"[\n  ", b",\n  ", b"\n]\n"),
    "pretty array": ("\t", b"[", b", ", b"]\n"),
    "log": (None, NOISE + PREFIX, b" (3 ms) }\n" + NOISE + PREFIX, b"}\n" + NOISE),
    "log with a plain prefix": (None, b"[main] hook: ", b" done\nother\n[main] hook: ", b"\n"),
    "bare in a log": (2, NOISE, b"\n" + NOISE, b"\n" + NOISE),
}

texts = st.text(st.sampled_from('{}[]",:\\\n aé😀'), max_size=12)
values = st.recursive(
    texts | st.none() | st.booleans() | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(texts | st.just("eventTime"), inner, max_size=3)
    ),
    max_leaves=6,
)
block_sizes = st.sampled_from([1, 2, 3, 7, 64, 4096])


@pytest.mark.parametrize("form", FORMS)
@settings(max_examples=30)
@given(st.lists(values, min_size=1, max_size=4), block_sizes, *[st.booleans()] * 3)
def test_every_form_and_block_size_gives_the_same_records(
    form, names, block_bytes, crlf, zipped, ascii_only
):
    indent, content, between, end = FORMS[form]
    expected = []
    for index, name in enumerate(names):
        content += between if index else b""
        expected.append((content.count(b"\n") + 1, event(name)))
        content += json.dumps(event(name), indent=indent, ensure_ascii=ascii_only).encode()
    content += end
    if crlf:
        content = content.replace(b"\n", b"\r\n")
    if zipped:
        content = gzip.compress(content[:50]) + gzip.compress(content[50:]) + b"\0\0"
    assert [(r.offset, json.loads(r.value)) for r in read(content, block_bytes)] == expected


@pytest.mark.parametrize("block_bytes", [5, 4096])
@pytest.mark.parametrize("between", [b"\n", b""])
@pytest.mark.parametrize("whole", [line("cut"), pretty(event("cut"))], ids=["line", "pretty"])
def test_an_event_cut_anywhere_is_one_record_and_swallows_nothing(whole, between, block_bytes):
    for size in range(1, len(whole)):
        content = line("a") + b"\n" + whole[:size] + between + line("b") + b"\n" + line("c")
        found = [record.value for record in read(content, block_bytes)]
        assert found == [line("a"), whole[:size].strip(), line("b"), line("c")]


def test_a_log_gives_its_broken_events_and_nothing_else():
    cut = line("cut")[:50]
    found = read(NOISE + PREFIX + cut + b"\n" + NOISE + PREFIX + line("a") + b"\n")
    assert placed(found) == [(5, cut), (10, line("a"))]


def test_a_broken_event_stays_whole_though_a_column_has_a_markers_name():
    broken = b'{"eventTime": "t", "fields": {"eventTime": {}}, oops}'
    assert placed(read(broken + b"\n" + line("a"))) == [(1, broken), (2, line("a"))]


def test_json_lines_lose_no_line():
    lines = [b"garbage", b'{"a": 1}', line("a"), b"{'a': 1}", b"42", b"\xff\xfe", line("b"), b"{"]
    assert placed(read(b"\n".join(lines))) == list(enumerate(lines, 1))


@pytest.mark.parametrize(("opening", "between"), [(b"[", b","), (b"[\n  ", b",\n  ")])
def test_an_array_loses_no_item(opening, between):
    items = [b"42", b'"text"', line("a"), b'{"a": 1}', b"null", line("b"), b"7"]
    assert [record.value for record in read(opening + between.join(items) + b"]")] == items


def test_dumps_and_events_mix():
    record = Record("t", 3, 9, 1000, b"k", line("a"), (("h", b"v"),))
    bad = b'{"topic": "t", "partition": 0, "offset": 1, "value": "*"}'
    dump, plain, dead_letter = read(b"\n".join([dump_record(record), line("b"), bad]))
    assert (dump, plain.value, dead_letter.record.value) == (record, line("b"), bad)
    assert "input:3: invalid record dump" in dead_letter.error
    assert "$.value" in dead_letter.error


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"[]",
        b'# Events\n\nEach has an "eventTime": see {the manual}.\n',
        pretty({"name": "package", "properties": {"eventTime": {"type": "string"}}}),
        b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 50,
        b'{"a": 1}\n' * 2000,
        NOISE,
    ],
    ids=["empty", "empty array", "readme", "schema", "image", "other lines", "log"],
)
def test_a_file_with_no_event_gives_a_notice_and_alone_is_an_error_unless_empty(content):
    notice, *errors = read(content)
    assert not notice.unreadable
    assert "no lineage" in notice.message
    assert [error.unreadable for error in errors] == ([] if content in (b"", b"[]") else [True])


def test_text_that_is_skipped_before_the_first_event_is_mentioned():
    notice, record = read(b"some words\n" * 21 + line("a") + b"\nmore words\n")
    assert ("read as a log" in notice.message, record.offset) == (True, 22)
    *strays, notice, record = read(b'{"a": 1}\n' * 1005 + line("a"))
    assert (len(strays), notice.message[:6], record.offset) == (1000, "5 more", 1006)


@pytest.mark.parametrize("block_bytes", [1, 4096])
def test_flinks_raw_newline_stays_in_its_event(block_bytes):
    flink = (CAPTURED / "flink-newline-in-name.txt").read_bytes().strip()
    content = flink + b"\nJob has been submitted with JobID 1f\n" + line("a")
    first, notice, second = read(content, block_bytes)
    assert placed([first, second]) == [(1, flink), (4, line("a"))]
    assert notice.message == "log text among the events is skipped, from line 3"


def test_captured_logs_give_exactly_their_events():
    def events(name):
        return [json.loads(r.value) for r in read_paths([str(CAPTURED / name)], Limits())]

    assert ["vertices" in found for found in events("hive.log.gz")] == [True] * 16
    assert len(events("spark.jsonl.gz")) == 59
    assert events("spark-driver.log.gz") == events("spark.jsonl.gz")


def test_the_corpus_gives_its_events_and_no_stray(corpus):
    for path in corpus.rglob("*.jsonl"):
        lines = path.read_bytes().splitlines()
        assert placed(read_paths([str(path)], Limits())) == list(enumerate(lines, 1)), path
    for path in [*corpus.glob("*/marquez/*.json"), *corpus.glob("purview/events/*.json")]:
        (record,) = read_paths([str(path)], Limits())
        assert json.loads(record.value) == json.loads(path.read_bytes()), path
    others = [corpus / "venice", corpus / "openlineage" / "schemas", *corpus.rglob("SOURCE.md")]
    assert {type(item) for item in read_paths(list(map(str, others)), Limits())} == {Notice}
