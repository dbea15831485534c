"""The newest part of the dead-letter topic: as much as a worker reads for one request."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from streamproc.config.settings import MIB, Config
from streamproc.dead_letters.topic import Topic
from streamproc.kafka.admin import Admin
from streamproc.kafka.reader import open_reader
from streamproc.model.records import Record

_OFFSETS_PER_PARTITION = 10_000
_BYTES_PER_PARTITION = 128 * MIB
_REMEDY = "`streamproc dead-letters --config` reads it all"


class RecentTopic(Topic):
    def __init__(self, config: Config, admin: Admin) -> None:
        super().__init__(config, admin)
        self.unread: dict[str, str] = {}
        """The partitions that were read only in part, and why."""

    async def _whole_records(
        self, partition: int, start: int
    ) -> AsyncGenerator[tuple[int, Record], None]:
        place, size = f"{self._name}:{partition}", 0
        async with open_reader(self._config.kafka, self._name, partition) as reader:
            span = await reader.span()
        if len(span) > _OFFSETS_PER_PARTITION:
            start = start or span.stop - _OFFSETS_PER_PARTITION
            why = f"only its last {_OFFSETS_PER_PARTITION:,} offsets were read"
            self.unread[place] = f"{why}; {_REMEDY}"
        async with aclosing(super()._whole_records(partition, start)) as records:
            async for first, record in records:
                if size > _BYTES_PER_PARTITION:
                    why = f"only {_BYTES_PER_PARTITION // MIB} MiB of it were read"
                    self.unread[place] = f"{why}; {_REMEDY}"
                    return
                size += len(record.value or b"")
                yield first, record
