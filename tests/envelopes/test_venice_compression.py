import gzip
import random

import pytest
import zstandard

from streamproc.envelopes.venice.compression import decompress
from tests.support.venice.samples import MIB, allocating_under, refused

VALUE = b'{"job": "load-17", "table": "sales.orders"}' * 20


def zstd(value, dictionary=None, **options):
    prepared = dictionary and zstandard.ZstdCompressionDict(dictionary)
    return zstandard.ZstdCompressor(dict_data=prepared, **options).compress(value)


def zstd_without_size(value):
    return zstd(value, write_content_size=False)


each_codec = pytest.mark.parametrize(
    ("strategy", "compress"), [(1, gzip.compress), (3, zstd), (3, zstd_without_size)]
)


@each_codec
@pytest.mark.parametrize("value", [b"", VALUE, random.Random(1).randbytes(300_000)], ids=len)
def test_a_value_at_the_limit_is_read_with_or_without_its_strategy(strategy, compress, value):
    assert decompress(compress(value), strategy, None, len(value)) == value
    assert decompress(compress(value), None, None, len(value)) == value


def test_an_uncompressed_version_is_never_guessed_at():
    assert decompress(gzip.compress(VALUE, mtime=0), 0, None, MIB) == gzip.compress(VALUE, mtime=0)
    assert decompress(VALUE, None, None, MIB) == VALUE
    with refused("too large", "limits.event_bytes"):
        decompress(VALUE, 0, None, len(VALUE) - 1)
    with refused("invalid compression", "strategy 2"):
        decompress(VALUE, 2, None, MIB)


def test_a_dictionary_is_used_and_missed():
    samples = [b'{"job": "load-%d", "table": "sales.orders"}' % number for number in range(500)]
    trained = zstandard.train_dictionary(1024, samples).as_bytes()
    for dictionary, cause in ((trained, "missing dictionary"), (VALUE, "invalid compression")):
        data = zstd(VALUE, dictionary)
        assert decompress(data, 3, dictionary, MIB) == VALUE
        with refused(cause, "dictionary.*StartOfPush"):
            decompress(data, None, None, MIB)
    with refused("invalid compression", "not valid zstd"):
        decompress(zstd(VALUE, trained), 3, trained[:40], MIB)


@each_codec
def test_truncated_and_trailing_data_are_refused(strategy, compress):
    data = compress(VALUE)
    for bad in [*(data[:size] for size in range(len(data))), data + b"\0", data + data]:
        for limit in (len(VALUE), 64 * MIB):
            with refused("invalid compression", "gzip|zstd"):
                decompress(bad, strategy, None, limit)


@each_codec
def test_a_bomb_stops_at_the_limit(strategy, compress):
    bomb = compress(bytes(40 * MIB))
    with allocating_under(3 * MIB), refused("too large", r"limits.event_bytes \(1,048,576\)"):
        decompress(bomb, strategy, None, MIB)


@pytest.mark.parametrize(("actual", "claimed"), [(40 * MIB, 1000), (3 * MIB, 60 * MIB)])
def test_a_zstd_header_that_lies_is_not_believed(actual, claimed):
    honest = zstd(bytes(actual))
    lying = honest.replace(actual.to_bytes(4, "little"), claimed.to_bytes(4, "little"), 1)
    assert zstandard.frame_content_size(lying) == claimed
    with allocating_under(8 * MIB), refused("invalid compression", "zstd"):
        decompress(lying, 3, None, 64 * MIB)


def test_a_zstd_window_beyond_the_limit_is_refused():
    window_of_128_mib = zstandard.FRAME_HEADER + b"\0\x88" + b"\1\0\0"
    with refused("too large", "window"):
        decompress(window_of_128_mib, 3, None, MIB)
