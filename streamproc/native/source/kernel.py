"""The names that the rest of streamproc uses."""

from .filter import Chunk, Filter
from .partitioning import split_by_key
from .plain import PlainFilter
from .records import Records, decode_body, encode_body, encode_headers, pack
from .venice import VeniceFilter
from .watermark import Watermark

__all__ = [
    "Chunk",
    "Filter",
    "PlainFilter",
    "Records",
    "VeniceFilter",
    "Watermark",
    "decode_body",
    "encode_body",
    "encode_headers",
    "pack",
    "split_by_key",
]
