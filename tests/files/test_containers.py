"""Compressed files and archives."""

import bz2
import gzip
import io
import lzma
import tarfile
import zipfile

import pytest
import zstandard

from streamproc.config.settings import MIB
from streamproc.files import Notice
from streamproc.files.buffer import ReadBuffer
from streamproc.model.records import Record
from tests.support.files import line, read


def zipped(*contents, method=zipfile.ZIP_DEFLATED):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", method) as archive:
        archive.mkdir("logs")
        for number, content in enumerate(contents):
            archive.writestr(f"logs/{number}", content)
    return out.getvalue()


def tarred(*contents):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as archive:
        for number, content in enumerate(contents):
            member = tarfile.TarInfo(f"./logs/{number}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return out.getvalue()


def concatenated(compress):
    return lambda *contents: b"".join(map(compress, contents))


PACKERS = {
    "gzip": concatenated(gzip.compress),
    "bzip2": concatenated(bz2.compress),
    "xz": concatenated(lambda content: lzma.compress(content, preset=0)),
    "zstd": concatenated(zstandard.compress),
    "zip": zipped,
    "tar.gz": lambda *contents: gzip.compress(tarred(*contents)),
    "zip of gzip": lambda *contents: zipped(*map(gzip.compress, contents)),
    "gzip twice": lambda *contents: gzip.compress(gzip.compress(b"".join(contents))),
}
every_packer = pytest.mark.parametrize("pack", PACKERS.values(), ids=PACKERS)


def values(items):
    return [item.value for item in items if isinstance(item, Record)]


def failures(items):
    return [item.message for item in items if isinstance(item, Notice) and item.unreadable]


@every_packer
@pytest.mark.parametrize("block_bytes", [3, 4096])
def test_every_part_is_read(pack, block_bytes):
    items = read(pack(line("a") + b"\n", line("b") + b"\n"), block_bytes)
    assert [item.value for item in items] == [line("a"), line("b")]


@pytest.mark.parametrize("pack", [zipped, tarred])
def test_a_member_is_a_file_of_its_own(pack):
    notice, record = read(pack(b"# Read me\n", line("a").decode().encode("utf-16")))
    assert (notice.unreadable, record.value, record.offset) == (False, line("a"), 1)
    assert record.topic.endswith("input/logs/1")


@every_packer
def test_a_truncated_file_is_unreadable(pack):
    assert failures(read(pack(line("a") + b"\n", line("b") + b"\n")[:-9]))


@pytest.mark.parametrize("size", [1024, 1100, 1550])
def test_a_tar_cut_at_or_in_a_member_is_unreadable(size):
    items = read(tarred(line("a"), line("b"))[:size])
    assert values(items)[0] == line("a") and failures(items)


def test_a_compression_that_is_not_read_is_unreadable_even_among_good_files():
    items = read(zipped(line("a"), b"\x04\x22\x4d\x18 and so on"))
    assert values(items) == [line("a")] and "lz4" in failures(items)[0]
    assert "unzip" in failures(read(zipped(line("a"), method=zipfile.ZIP_BZIP2)))[0]


@every_packer
@pytest.mark.parametrize("filler", [b"x", b"\n"])
def test_expansion_stops_at_the_limit(pack, filler, monkeypatch):
    drop, dropped = ReadBuffer.drop, []
    monkeypatch.setattr(ReadBuffer, "drop", lambda b, size: (dropped.append(size), drop(b, size)))
    items = read(pack(line("a") + b"\n", filler * 6 * MIB), event_bytes=MIB // 2)
    assert values(items) == [line("a")]
    assert "limits.event_bytes" in failures(items)[0]
    assert sum(dropped) < 3 * MIB


@every_packer
@pytest.mark.parametrize("filler", [b"a\n", b"{}\n"])
def test_expansion_into_short_entries_stops(pack, filler):
    items = read(pack(line("a") + b"\n" + filler * 100_000))
    assert len(values(items)) == 10_001
    assert "too short to be events" in failures(items)[0]


@pytest.mark.parametrize(
    "content",
    [
        b"10:00:00 INFO nothing has happened\n" * 60_000 + line("a"),
        b"[" + b",".join([line("a" * 5000)] * 400) + b"]",
    ],
    ids=["quiet log", "one line"],
)
def test_a_repetitive_file_is_read_to_its_end(content):
    items = read(zstandard.compress(content), event_bytes=MIB // 2)
    assert (len(values(items)), failures(items)) == (content.count(b"eventTime"), [])
