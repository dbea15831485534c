"""Sending a round's writes in batches, and finding the items that make a batch fail."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

from more_itertools import constrained_batches
from msgspec import Struct, field, json

from streamproc.sinks.catalog import Catalog, Write
from streamproc.sinks.errors import Denied, Faulted, Forbidden, Refused, SinkError, Unavailable

_MAX_FAILURES_IN_A_ROW = 16
"""Enough to halve a batch down to one item. After more, the catalog must show that it works."""
_MAX_TEST_WRITES = 8


class SendResult(Struct):
    """What became of a round's writes. An item in neither `stored` nor `failed` is undecided."""

    stored: set[str] = field(default_factory=set)
    """The keys of the writes that the catalog accepted."""
    failed: dict[str, SinkError] = field(default_factory=dict)
    """The error of each write that failed when it was sent alone, by key."""
    error: SinkError | None = None
    """The failure of the catalog itself that ended the sending early."""


class BatchSender:
    """Sends one round's writes, and halves a batch that fails until the bad items are alone.

    `Faulted` and `Forbidden` can mean a bad item or a broken catalog, and an outage must not turn
    good items into dead letters. So the first of them is followed by a probe, and a long run of
    them by a test with other writes.
    """

    def __init__(
        self, catalog: Catalog[Any], writes: Sequence[Write], failed_before: Collection[str]
    ) -> None:
        """`failed_before` has the keys whose failure says nothing about the catalog."""
        self._catalog = catalog
        self._writes = writes
        self._failed_before = failed_before
        self._result = SendResult()
        # These two are reset whenever the catalog accepts a write.
        self._is_probed = False
        self._failures_in_a_row: list[Sequence[Write]] = []

    async def send(self) -> SendResult:
        batches = constrained_batches(
            self._writes,
            max_size=self._catalog.batch_bytes,
            max_count=self._catalog.batch_items,
            get_len=lambda write: len(json.encode(write)),
            strict=False,
        )
        try:
            for batch in batches:
                await self._send_or_halve(list(batch))
        except SinkError as error:
            self._result.error = error
        return self._result

    async def _send_or_halve(self, batch: Sequence[Write]) -> None:
        try:
            await self._store(batch)
        except (Refused, Faulted, Forbidden) as error:
            if not isinstance(error, Refused):
                await self._check_catalog(batch, error)
            if len(batch) == 1:
                self._result.failed[batch[0].key] = error
            else:
                middle = len(batch) // 2
                await self._send_or_halve(batch[:middle])
                await self._send_or_halve(batch[middle:])

    async def _store(self, batch: Sequence[Write]) -> None:
        await self._catalog.write(batch)
        self._result.stored.update(write.key for write in batch)
        self._is_probed = False
        self._failures_in_a_row = []

    async def _check_catalog(self, batch: Sequence[Write], error: Faulted | Forbidden) -> None:
        """Raise if the catalog, and not an item of the batch, seems to have caused the error."""
        if not self._is_probed:
            await self._catalog.probe()
            self._is_probed = True
        if any(write.key not in self._failed_before for write in batch):
            self._failures_in_a_row.append(batch)
        if len(self._failures_in_a_row) <= _MAX_FAILURES_IN_A_ROW or await self._accepts_a_write():
            return
        for failed_batch in self._failures_in_a_row:
            if len(failed_batch) == 1:  # the item was not at fault after all
                self._result.failed.pop(failed_batch[0].key, None)
        if isinstance(error, Forbidden):
            raise Denied(str(error))
        raise Unavailable(str(error))

    async def _accepts_a_write(self) -> bool:
        """Repeat a write that the catalog accepted. If there is none, try a few others."""
        accepted = [write for write in self._writes if write.key in self._result.stored]
        untried = [write for write in self._writes if write.key not in self._result.failed]
        # Neighbours tend to fail together, so the samples are far apart, starting from the end.
        stride = len(untried) // _MAX_TEST_WRITES + 1
        for write in accepted[:1] or untried[::-stride]:
            with suppress(Refused, Faulted, Forbidden):
                await self._store([write])
                return True
        return False
