"""Sending writes in batches, and halving a batch that fails until the item at fault is alone."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any

from msgspec import json

from streamproc.sinks.catalog import Catalog, Write
from streamproc.sinks.errors import Denied, Faulted, Forbidden, Refused, SinkError, Unavailable

_FAILURES_IN_A_ROW = 16
"""Enough to come down to one item of a batch. After that, the catalog must show that it works."""
_SAMPLES = 8


class Sending:
    """If `send` raises, what it learned until then is still here."""

    def __init__(self, catalog: Catalog[Any]) -> None:
        self._catalog = catalog
        self._writes: Sequence[Write] = ()
        self._suspects: Collection[str] = ()
        self._is_probed = False
        self._failures_in_a_row: list[Sequence[Write]] = []
        self.stored: set[str] = set()
        self.failed: dict[str, SinkError] = {}
        """The items that failed when they were sent alone."""

    async def send(self, writes: Sequence[Write], suspects: Collection[str]) -> None:
        """`suspects` are the keys that have failed before. The catalog is not blamed for them."""
        self._writes, self._suspects = writes, suspects
        for batch in self._batches(writes):
            await self._send(batch)

    async def _send(self, batch: Sequence[Write]) -> None:
        try:
            await self._store(batch)
        except (Refused, Faulted, Forbidden) as error:
            if not isinstance(error, Refused):
                await self._rule_out_the_catalog(batch, error)
            if len(batch) == 1:
                self.failed[batch[0].key] = error
            else:
                await self._send(batch[: len(batch) // 2])
                await self._send(batch[len(batch) // 2 :])

    async def _store(self, batch: Sequence[Write]) -> None:
        await self._catalog.write(batch)
        self.stored.update(write.key for write in batch)
        self._is_probed, self._failures_in_a_row = False, []

    async def _rule_out_the_catalog(
        self, batch: Sequence[Write], error: Faulted | Forbidden
    ) -> None:
        if not self._is_probed:
            await self._catalog.probe()
            self._is_probed = True
        if any(write.key not in self._suspects for write in batch):
            self._failures_in_a_row.append(batch)
        if len(self._failures_in_a_row) > _FAILURES_IN_A_ROW and not await self._takes_a_write():
            for alone in (each[0] for each in self._failures_in_a_row if len(each) == 1):
                self.failed.pop(alone.key, None)
            raise (Denied if isinstance(error, Forbidden) else Unavailable)(str(error))

    async def _takes_a_write(self) -> bool:
        """Repeats one that it took, or else tries some far apart: neighbours fail together."""
        taken = [write for write in self._writes if write.key in self.stored]
        untried = [write for write in self._writes if write.key not in self.failed]
        for write in taken[:1] or untried[:: -(len(untried) // _SAMPLES + 1)]:
            with suppress(Refused, Faulted, Forbidden):
                await self._store([write])
                return True
        return False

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
