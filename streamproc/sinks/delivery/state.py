"""Reading and changing one sink's rows."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice

from msgspec.structs import replace

from streamproc.model.datasets import Dataset
from streamproc.model.digests import digest_of
from streamproc.naming.stored_names import is_scrubbed
from streamproc.sinks.catalog import DatasetDetails
from streamproc.sinks.delivery.namesakes import NamesakeFinder
from streamproc.stages.graph import sink_tables
from streamproc.stages.graph.sink_tables import (
    PendingTarget,
    RefusedTarget,
    SentItem,
    SinkProgress,
    Sweep,
    SweptTable,
)
from streamproc.state.erasure import request_erasure
from streamproc.state.keys import dataset_key, key_number, number_key, text_key, text_parts
from streamproc.state.tables import State

_MAX_ITEMS_IN_ROW = 100
_MAX_PENDING_JOBS = 1_000


def has_old_name(target: Dataset, item: SentItem) -> bool:
    """Whether the item was sent with a name that format 1 or 2 stored with credentials."""
    return item.has_old_job or not is_scrubbed((target, item.sources))


class SinkState:
    """One sink's rows in the graph lane, for the length of one view or one commit.

    Its methods keep the counters in `progress` equal to the rows. Call `save` before committing.
    """

    def __init__(self, lane: State, sink_name: str) -> None:
        self.lane = lane
        self.prefix = text_key(sink_name)
        self.progress = lane[sink_tables.PROGRESS].get(self.prefix) or SinkProgress()
        self.namesakes = NamesakeFinder(lane)

    def save(self) -> None:
        self.lane[sink_tables.PROGRESS].put(self.prefix, self.progress)

    def key(self, target: Dataset) -> bytes:
        return self.prefix + dataset_key(target)

    def enqueue(self, entry: PendingTarget) -> None:
        """Queue a target. If it is already queued, the two entries are merged."""
        rows = self.lane[sink_tables.PENDING]
        key = self.key(entry.target)
        if old := rows.get(key):
            jobs = {*old.jobs, *entry.jobs} if old.jobs and entry.jobs else set()
            entry = PendingTarget(
                entry.target,
                verify=old.verify or entry.verify,
                retry=old.retry or entry.retry,
                allowed_removals=max(old.allowed_removals, entry.allowed_removals),
                jobs=tuple(sorted(jobs)),
            )
        else:
            self.progress.pending += 1
        if len(entry.jobs) > _MAX_PENDING_JOBS:
            entry = replace(entry, jobs=())
        if entry != old:
            rows.put(key, entry)

    def dequeue(self, target: Dataset) -> None:
        self.lane[sink_tables.PENDING].delete(self.key(target))
        self.progress.pending -= 1

    def pending(self, after: bytes) -> Iterator[PendingTarget]:
        """Yield the whole queue in key order, starting after a key and wrapping around.

        So targets that keep failing cannot block the rest.
        """
        rows = self.lane[sink_tables.PENDING]
        wrapped = chain(rows.scan(self.prefix, start=after + b"\0"), rows.scan(self.prefix))
        return (entry for _, entry in islice(wrapped, self.progress.pending))

    def start_full_sweep(self, *, verify: bool = False) -> None:
        """Have every target queued that has lineage or was sent some.

        This restarts a sweep that is under way, but keeps its `verify` and its release.
        """
        current = self.progress.sweep or Sweep([])
        release: list[SweptTable] = ["held"] if "held" in current.tables else []
        nodes: list[SweptTable] = ["nodes"] if self.progress.details_digest else []
        self.progress.sweep = Sweep([*release, "graph", "sent", *nodes], verify or current.verify)

    def start_details_sweep(self) -> None:
        """Have every node's details queued, ahead of a sweep that is under way."""
        current = self.progress.sweep or Sweep([])
        others: list[SweptTable] = [table for table in current.tables if table != "nodes"]
        self.progress.sweep = Sweep(["nodes", *others], current.verify)

    def start_release_sweep(self) -> None:
        """Have every held target queued, ahead of a sweep that is under way."""
        current = self.progress.sweep or Sweep([])
        self.progress.sweep = Sweep(["held", *current.tables], current.verify)

    def sent(self, target: Dataset) -> dict[str, SentItem]:
        """A copy of what is remembered of the target's items, by item key."""
        if self.has_many_items(target):
            return self.sent_under(target, [""])
        row = self.lane[sink_tables.SENT].get(self.key(target))
        return dict(row[1]) if row else {}

    def has_items(self, target: Dataset) -> bool:
        return self.lane[sink_tables.SENT].get(self.key(target)) is not None

    def has_many_items(self, target: Dataset) -> bool:
        """True from when they outgrow one row until none is left."""
        row = self.lane[sink_tables.SENT].get(self.key(target))
        return row is not None and not row[1]

    def sent_under(self, target: Dataset, key_prefixes: Iterable[str]) -> dict[str, SentItem]:
        """Of a target that `has_many_items`, those whose keys begin in one of these ways."""
        key, rows = self.key(target), self.lane[sink_tables.SENT_ITEMS]
        return {
            text_parts(row_key)[-1]: item
            for prefix in key_prefixes
            for row_key, item in rows.scan(key + text_key(prefix)[:-1])
        }

    def update_sent(self, target: Dataset, changes: Mapping[str, SentItem | None]) -> None:
        """Remember each item as given, or forget it if it is given as None."""
        key, rows = self.key(target), self.lane[sink_tables.SENT_ITEMS]
        has_many = self.has_many_items(target)
        if has_many:
            before = {each: old for each in changes if (old := rows.get(key + text_key(each)))}
        else:
            before = self.sent(target)
        if any(has_old_name(target, item) for item in before.values()):
            request_erasure(self.lane)
        after = {each: item for each, item in {**before, **changes}.items() if item is not None}
        self.progress.items += len(after) - len(before)

        item_targets = self.lane[sink_tables.ITEM_TARGETS]
        for item_key in after.keys() - before.keys():
            item_targets.put(self.prefix + digest_of(item_key), target)
        for item_key in before.keys() - after.keys():
            if self.target_of(item_key) == target:  # another target may have taken it over
                item_targets.delete(self.prefix + digest_of(item_key))
            if has_many:
                rows.delete(key + text_key(item_key))

        if has_many or len(after) > _MAX_ITEMS_IN_ROW:
            for item_key, item in after.items():
                rows.put(key + text_key(item_key), item)
            if not has_many:
                self.lane[sink_tables.SENT].put(key, (target, {}))
            elif not after and not any(rows.scan(key, reverse=True)):
                self.lane[sink_tables.SENT].delete(key)
        elif after:
            self.lane[sink_tables.SENT].put(key, (target, after))
        else:
            self.lane[sink_tables.SENT].delete(key)

    def target_of(self, item_key: str) -> Dataset | None:
        """The target that an item was sent for, or None if the sink does not remember it."""
        return self.lane[sink_tables.ITEM_TARGETS].get(self.prefix + digest_of(item_key))

    def has_marks(self) -> bool:
        return any(self.lane.keys(sink_tables.DETAILS_MARKED, self.prefix))

    def seen(self, target: Dataset) -> bytes | None:
        """The digest of the details that the target's last round had, if it had any."""
        return self.lane[sink_tables.DETAILS_SEEN].get(self.key(target))

    def set_seen(self, target: Dataset, details: DatasetDetails | None) -> None:
        if details:
            self.lane[sink_tables.DETAILS_SEEN].put(self.key(target), digest_of(details))
        else:
            self.lane[sink_tables.DETAILS_SEEN].delete(self.key(target))

    def refusal(self, target: Dataset) -> RefusedTarget | None:
        return self.lane[sink_tables.REFUSED].get(self.key(target))

    def put_refusal(self, refusal: RefusedTarget) -> None:
        if self.refusal(refusal.target) is None:
            self.progress.refused += 1
        self.lane[sink_tables.REFUSED].put(self.key(refusal.target), refusal)

    def clear_refusal(self, target: Dataset) -> None:
        if self.refusal(target) is not None:
            self.progress.refused -= 1
            self.lane[sink_tables.REFUSED].delete(self.key(target))

    def schedule_revisit(self, target: Dataset, time_ms: int) -> None:
        """Have the target queued again at this time, in place of any earlier schedule."""
        self.cancel_revisit(target)
        self.lane[sink_tables.REVISITS].put(self._revisit_key(target, time_ms), target)
        self.lane[sink_tables.REVISIT_AT].put(self.key(target), time_ms)

    def has_revisit(self, target: Dataset) -> bool:
        return self.lane[sink_tables.REVISIT_AT].get(self.key(target)) is not None

    def cancel_revisit(self, target: Dataset) -> None:
        time_ms = self.lane[sink_tables.REVISIT_AT].get(self.key(target))
        if time_ms is not None:
            self.lane[sink_tables.REVISITS].delete(self._revisit_key(target, time_ms))
            self.lane[sink_tables.REVISIT_AT].delete(self.key(target))

    def due_revisits(self, now_ms: int) -> Iterator[Dataset]:
        for key, target in self.lane[sink_tables.REVISITS].scan(self.prefix):
            if key_number(key[len(self.prefix) :]) > now_ms:
                return
            yield target

    def _revisit_key(self, target: Dataset, time_ms: int) -> bytes:
        return self.prefix + number_key(time_ms) + dataset_key(target)
