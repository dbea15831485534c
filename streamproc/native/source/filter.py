"""What the kernel does in either envelope: it takes records until one is unusual."""

from typing import Final, final

from mypy_extensions import i64

from .headers import Headers
from .records import Records
from .watermark import Watermark

MAX_KEY_BYTES: Final = 65_536
"""A larger key may leave no room for a value."""

_MAX_BODY_BYTES: Final = 800_000


@final
class Chunk:
    """A chunk that waits in memory. It goes to the Python path unless its record is completed."""

    def __init__(self, number: i64, records: Records, key: bytes, value: bytes) -> None:
        self.number = number
        """Its place among all the records that the filter has read."""
        self.offset = records.offset
        self.timestamp = records.timestamp()
        self.body = records.body()
        self.key = key
        """What it waits under: an upstream partition, or Venice's key of the chunk."""
        self.value = value


class Filter:
    """Drops replays, joins chunks, and encodes the records to forward.

    It knows two verdicts, new and plainly a replay, and changes nothing for a record that gets
    neither. The Python path takes that one, and then the filter goes on. So order is kept, and no
    rare rule is written twice.
    """

    def __init__(self) -> None:
        self.offsets: list[int] = []
        """Of every record read, usual or not."""
        self.is_on = False

        self.bodies: list[bytes] = []
        self.body_offsets: list[int] = []
        self.body_timestamps: list[int] = []
        self.oversized: list[tuple[int, int, bytes]] = []
        """The offset, timestamp and body of each kept record that may need cutting into chunks."""
        self.unfiltered: i64 = 0
        """How many kept records had no position."""

        self.joined: list[tuple[list[Chunk], int]] = []
        """The chunks that waited, and the offset of the message that completed their record."""

        self.watermarks: dict[bytes, Watermark] = {}
        self.headers = Headers()

    def run(self, records: Records) -> bool:
        """Read on. True if `records` has stopped at an unusual one, and False at the end."""
        while records.advance():
            self.offsets.append(records.offset)
            try:
                if not (self.is_on and self.take(records)):
                    return True
            except ValueError:
                return True
        return False

    def take(self, records: Records) -> bool:
        """Handle an ordinary record. For any other, return False or raise ValueError."""
        raise NotImplementedError

    def release_chunks(self) -> list[Chunk]:
        """Give up the chunks that wait."""
        raise NotImplementedError

    def keep(self, records: Records, body: bytes) -> None:
        if len(body) > _MAX_BODY_BYTES:
            self.oversized.append((records.offset, records.timestamp(), body))
            return
        self.bodies.append(body)
        self.body_offsets.append(records.offset)
        self.body_timestamps.append(records.timestamp())
