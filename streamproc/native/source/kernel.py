"""The names that the rest of streamproc uses."""

from .filter import Chunk as Chunk
from .filter import Filter as Filter
from .partitioning import split_by_key as split_by_key
from .plain import PlainFilter as PlainFilter
from .records import Records as Records
from .records import decode_body as decode_body
from .records import encode_body as encode_body
from .records import encode_headers as encode_headers
from .records import pack as pack
from .venice import VeniceFilter as VeniceFilter
from .watermark import Watermark as Watermark
