"""What a reader of a kind of file is given and provides, where the file is not one of events."""

from collections.abc import Generator, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import msgspec

from streamproc.config.settings import Limits, Sql
from streamproc.files.blocks import Blocks
from streamproc.files.classifier import FileItem
from streamproc.files.items import Idle, Unreadable
from streamproc.model.records import FILE_PARTITION, Record


class Reading(NamedTuple):
    """What all the files of one command share."""

    paths: Sequence[str]
    """Every file on disk that will be read, in order. An archive's members are not listed."""
    limits: Limits
    sql: Sql


class TextFile(NamedTuple):
    """A file, standard input or a member of an archive, unpacked and in UTF-8."""

    name: str
    head: bytes
    """Its first bytes: at least a line or 512 bytes, unless it is shorter or a stream pauses."""
    blocks: Blocks
    """All of it, with the head. Pass on each `Idle`. It may raise `Unreadable`."""


class FileReader(Protocol):
    """Turns one kind of file into records. One is made for each command, from a `Reading`."""

    def claims(self, name: str, head: bytes) -> bool:
        """Whether this is its kind of file. A file that it claims is not searched for events."""
        ...

    def read(self, file: TextFile) -> Iterator[FileItem]:
        """Yield the file's records. Raising `Unreadable` ends the file with a notice."""
        ...

    def finish(self) -> Iterator[FileItem]:
        """After the last file, yield what had to wait for other files."""
        ...


def whole(file: TextFile, max_bytes: int) -> Generator[Idle, None, bytes]:
    """All of a file that cannot be read in parts."""
    content = bytearray()
    for block in file.blocks:
        if isinstance(block, Idle):
            yield block
            continue
        content += block
        if len(content) > max_bytes:
            raise Unreadable(f"it is over {max_bytes:,} bytes, so none of it was read")
    return bytes(content)


def sql_record(path: str, line: int, defaults: Sql, /, **fields: Any) -> Record:
    """A record of the SQL format. `defaults` supplies what `fields` leaves out or empty."""
    given = (*msgspec.structs.asdict(defaults).items(), *fields.items())
    value = msgspec.json.encode({key: each for key, each in given if each not in (None, "")})
    return Record(path, FILE_PARTITION, line, None, None, value)
