"""Sending writes in batches, and halving a batch that fails until the item at fault is alone."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import json

from streamproc.sinks.catalog import Catalog, Write
from streamproc.sinks.errors import Denied, Faulted, Forbidden, Refused, SinkError, Unavailable

_FAILURES_IN_A_ROW = 16
"""Enough to come down to one item of a batch. After that, the catalog is blamed."""


class Sending:
    """If `send` raises, what it learned until then is still here."""

    def __init__(self, catalog: Catalog[Any]) -> None:
        self._catalog = catalog
        self._failures_in_a_row = 0
        self.stored: set[str] = set()
        self.failed: dict[str, SinkError] = {}
        """The items that failed when they were sent alone."""

    async def send(self, writes: Sequence[Write]) -> None:
        for batch in self._batches(writes):
            await self._send(batch)

    async def _send(self, batch: Sequence[Write]) -> None:
        try:
            await self._catalog.write(batch)
        except (Refused, Faulted, Forbidden) as error:
            if not isinstance(error, Refused):
                await self._rule_out_the_catalog(error)
            if len(batch) == 1:
                self.failed[batch[0].key] = error
            else:
                await self._send(batch[: len(batch) // 2])
                await self._send(batch[len(batch) // 2 :])
        else:
            self.stored.update(write.key for write in batch)
            self._failures_in_a_row = 0

    async def _rule_out_the_catalog(self, error: Faulted | Forbidden) -> None:
        self._failures_in_a_row += 1
        if self._failures_in_a_row == 1:
            await self._catalog.probe()
        elif self._failures_in_a_row > _FAILURES_IN_A_ROW:
            raise (Denied if isinstance(error, Forbidden) else Unavailable)(str(error))

    def _batches(self, writes: Sequence[Write]) -> Iterator[list[Write]]:
        batch: list[Write] = []
        size = 0
        for write in writes:
            own = len(json.encode(write))
            is_full = len(batch) >= self._catalog.batch_items
            if batch and (is_full or size + own > self._catalog.batch_bytes):
                yield batch
                batch, size = [], 0
            batch.append(write)
            size += own
        if batch:
            yield batch
