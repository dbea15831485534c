import gzip
import json
import os
import sys
import zlib

import pytest

from streamproc.config.settings import Limits, Sql
from streamproc.files import blocks, read_paths
from streamproc.files.items import Idle, InputError
from streamproc.files.paths import total_bytes
from streamproc.model.records import Record
from tests.support.files import line, placed, read


def test_a_folder_is_read_in_order_without_hidden_entries_or_loops(tmp_path):
    for name in ["b", "a/z", "a/y", ".git/x", "a/.x", os.fsdecode(b"c\xe9")]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(gzip.compress(line("a")))
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "pipe")
    progress = []
    topics = [r.topic for r in read_paths([str(tmp_path)], Limits(), progress.append)]
    assert topics == [f"{tmp_path}/{name}" for name in ["a/y", "a/z", "b", "c\\xe9"]]
    assert sum(progress) == total_bytes([str(tmp_path)]) == 4 * (tmp_path / "b").stat().st_size
    assert total_bytes([str(tmp_path / "pipe")]) is total_bytes(["-"]) is None


def test_numbers_in_names_sort_as_numbers(tmp_path):
    for name in ("v10", "v9"):
        (tmp_path / name).write_bytes(line(name))
    assert [r.value for r in read_paths([str(tmp_path)], Limits())] == [line("v9"), line("v10")]


def test_a_missing_path_is_refused_before_anything_is_read(tmp_path):
    with pytest.raises(InputError, match="absent: No such file"):
        read_paths([__file__, str(tmp_path / "absent")], Limits())


def test_a_file_that_cannot_be_opened_does_not_stop_the_rest(tmp_path):
    (tmp_path / "a").symlink_to("a")
    (tmp_path / "b").write_bytes(line("b"))
    notice, record = read_paths([str(tmp_path)], Limits())
    assert (notice.path, notice.unreadable, record.value) == (f"{tmp_path}/a", True, line("b"))


def test_an_empty_folder_says_so(tmp_path):
    (notice,) = read_paths([str(tmp_path)], Limits())
    assert (notice.message, notice.unreadable) == ("the folder holds no files", False)


WIDE = ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"]
NOT_ASCII = line("NAME").replace(b"NAME", "é表😀".encode())


@pytest.mark.parametrize("encoding", WIDE)
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("block_bytes", [3, 4096])
@pytest.mark.parametrize("start", [b"", b"    ", b"2025-01-01 12:00:00 INFO "])
def test_utf16_and_utf32_are_read_like_utf8(encoding, pack, block_bytes, start):
    text = (start + line("a") + b"\r\n" + NOT_ASCII + b"\r\n").decode()
    records = read(pack(text.encode(encoding)), block_bytes)
    assert placed(records) == [(1, line("a")), (2, NOT_ASCII)]


def test_utf16_that_ends_inside_a_character_gives_what_came_before_and_a_notice():
    record, notice = read((line("a") + b"\n\n").decode().encode("utf-16")[:-1])
    assert (record.value, notice.unreadable) == (line("a"), True)
    assert "truncated" in notice.message


def test_a_lone_surrogate_does_not_stop_a_utf16_file():
    text = "\n".join(
        [line("a").decode(), line("X").decode().replace("X", "\ud83d"), line("b").decode()]
    )
    first, spoilt, last = read(text.encode("utf-16", "surrogatepass"))
    assert placed([first, last]) == [(1, line("a")), (3, line("b"))]
    assert b"\xed\xa0\xbd" in spoilt.value


@pytest.mark.parametrize("start", [b"", b"\0", b"\0" * 4, b"\0" * 100, b"\xff"])
def test_a_bad_byte_does_not_change_how_a_utf8_log_is_read(start):
    assert placed(read(start + b"INFO \xe9\n" + NOT_ASCII)) == [(2, NOT_ASCII)]


def test_a_log_may_begin_with_nul_bytes():
    assert placed(read(b"\0" * 100 + line("a"))) == [(1, line("a"))]


@pytest.mark.parametrize("block_bytes", [7, 4096])
@pytest.mark.parametrize(
    ("tail", "cause"), [(gzip.compress(b"x", mtime=0)[:10], "truncated"), (b"not gzip", "corrupt")]
)
def test_damaged_gzip_gives_what_came_before_and_a_notice(tail, cause, block_bytes):
    record, notice = read(gzip.compress(line("a") + b"\n") + tail, block_bytes)
    assert (record.value, notice.unreadable) == (line("a"), True)
    assert cause in notice.message


@pytest.fixture
def stream(monkeypatch):
    """Writes to standard input, and returns the records that come before the reader is idle."""
    reading_end, writing_end = os.pipe()
    with open(reading_end) as stdin, open(writing_end, "wb", buffering=0) as pipe:
        monkeypatch.setattr(sys, "stdin", stdin)
        items = read_paths(["-"], Limits())

        def write(content):
            pipe.write(content)
            return placed(iter(items.__next__, Idle()))

        yield write


def test_a_stream_gives_each_event_at_once(stream):
    assert stream(b"") == []
    assert stream(line("a") + b"\n" + line("b")[:20]) == [(1, line("a"))]
    assert stream(line("b")[20:] + b"\n") == [(2, line("b"))]


def test_a_streamed_log_gives_each_event_at_once(stream):
    assert stream(b"INFO log: " + line("a") + b"\nplain\nINFO lo") == [(1, line("a"))]
    assert stream(b"g: " + line("b") + b"\n") == [(3, line("b"))]


def test_a_cut_line_does_not_hold_back_a_stream(stream, monkeypatch):
    monkeypatch.setattr(blocks, "_IDLE_AFTER_SECONDS", 0)
    stream(line("a") + b"\n")
    for size in range(1, len(line("cut"))):
        cut = line("cut")[:size]
        found = stream(cut + b"\n") + stream(line("b") + b"\n")
        assert found == [(2 * size, cut.strip()), (2 * size + 1, line("b"))]


def test_a_gzip_stream_is_not_held_back(stream):
    packer = zlib.compressobj(wbits=31)
    packed = packer.compress(line("a") + b"\n") + packer.flush(zlib.Z_SYNC_FLUSH)
    assert stream(packed) == [(1, line("a"))]


def test_a_utf16_stream_is_not_held_back(stream):
    content = (line("a") + b"\n" + line("b") + b"\n").decode().encode("utf-16")
    assert stream(content[:11]) == []
    assert stream(content[11:-21]) == [(1, line("a"))]
    assert stream(content[-21:]) == [(2, line("b"))]


def test_a_named_pipe_is_idle_until_it_has_a_writer(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    items = read_paths([str(tmp_path / "pipe")], Limits())
    assert next(items) == Idle()
    with open(os.open(tmp_path / "pipe", os.O_RDWR), "wb", buffering=0) as pipe:
        pipe.write(line("a") + b"\n")
        assert next(items).value == line("a")
    assert list(items) == []


def test_the_password_of_a_configured_server_reaches_no_record(tmp_path):
    (tmp_path / "a.sql").write_text("select x from a")
    sql = Sql(namespace="postgres://ada:secret@db/shop")
    items = read_paths([str(tmp_path)], Limits(), sql=sql)
    (record,) = (item for item in items if isinstance(item, Record))
    assert json.loads(record.value)["namespace"] == "postgres://db/shop"
