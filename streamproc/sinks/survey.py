"""Comparing the graph with a catalog without changing either: `sinks plan` and `sinks diff`."""

from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable
from typing import Any, Literal

from msgspec import Struct

from streamproc.model.datasets import Dataset
from streamproc.naming.stored_names import is_scrubbed, scrubbed
from streamproc.sinks.catalog import Catalog, Namesakes, Write
from streamproc.sinks.delivery.plan import plan_target
from streamproc.sinks.delivery.state import has_old_name
from streamproc.sinks.delivery.target import TargetState
from streamproc.sinks.errors import SinkError
from streamproc.stages.graph.sink_tables import SentItem

EntryKind = Literal["add", "update", "remove", "unknown", "missing", "extra"]

_ITEMS_PER_ORPHAN_QUERY = 500


class SurveyEntry(Struct):
    """A planned write, a dataset that the catalog does not know, or an edge that differs."""

    kind: EntryKind
    target: Dataset | None
    """None for an orphan."""
    item: str
    """The item's key. For an unknown dataset, its name in the catalog."""
    detail: Any = None
    """The body of a write, or the line of text that describes an edge."""


class Survey:
    """Counts entries by kind, and keeps the first `max_listed` of each kind, or all for None."""

    def __init__(self, max_listed: int | None) -> None:
        self._max_listed = max_listed
        self.counts: Counter[EntryKind] = Counter()
        self.entries: list[SurveyEntry] = []

    def add(self, entry: SurveyEntry, sent: SentItem | None = None) -> None:
        """`sent` is given if the entry shows something of what was sent before."""
        self.counts[entry.kind] += 1
        if not is_scrubbed(entry.target) or (
            sent and entry.target and has_old_name(entry.target, sent)
        ):
            entry = SurveyEntry(entry.kind, scrubbed(entry.target), "an item with an old name")
        if self._max_listed is None or self.counts[entry.kind] <= self._max_listed:
            self.entries.append(entry)

    def of_kind(self, *kinds: EntryKind) -> list[SurveyEntry]:
        return [entry for entry in self.entries if entry.kind in kinds]


class DeliveryPreview(Struct):
    """What a sink would send, and which of the datasets its catalog knows."""

    survey: Survey
    """Entries of the kinds add, update, remove and unknown."""
    unchanged_items: int = 0
    removed_edges: int = 0
    datasets: int = 0
    known_datasets: int | None = None
    """None if the catalog cannot say, or failed before it had."""
    lookup_error: SinkError | None = None
    """Why the datasets could not all be looked up. The writes are complete all the same."""


class CatalogDiff(Struct):
    """How a catalog differs from the graph."""

    survey: Survey
    """Entries of the kinds missing and extra."""
    compared_items: int = 0


async def preview_delivery(
    catalog: Catalog[Any], targets: Iterable[TargetState], max_listed: int | None
) -> DeliveryPreview:
    """Plan every target as the loop would, then ask the catalog about each dataset."""
    preview = DeliveryPreview(Survey(max_listed))
    datasets: set[Dataset] = set()
    namesakes: Namesakes = {}
    for state in targets:
        plan = await plan_target(catalog, state)
        preview.unchanged_items += len(plan.unchanged)
        preview.removed_edges += plan.removed_edges
        for write in (planned.write for planned in plan.changed):
            kind = _kind_of(write, state)
            removed = state.sent.get(write.key) if kind == "remove" else None
            preview.survey.add(SurveyEntry(kind, plan.target, write.key, write.body), removed)
        datasets.update(state.lineage.among(catalog.settings.takes).datasets())
        namesakes |= state.namesakes
    preview.datasets = len(datasets)
    catalog = catalog.among(namesakes)
    try:
        preview.known_datasets = await _count_known(catalog, sorted(datasets), preview.survey)
    except SinkError as error:
        preview.lookup_error = error
    return preview


async def diff_catalog(
    catalog: Catalog[Any],
    targets: Iterable[TargetState],
    orphans_among: Callable[[list[str]], list[str]],
    max_listed: int | None,
) -> CatalogDiff:
    """Read every item back, then look for items of this deployment that no target has.

    `orphans_among` picks the item keys that the sink does not remember sending.
    """
    await catalog.probe()
    if not catalog.can_read:
        raise SinkError("this kind of destination only takes writes")
    diff = CatalogDiff(Survey(max_listed))
    unsent: set[str] = set()
    for state in targets:
        plan = await plan_target(catalog, state)
        unsent.update(planned.write.key for planned in plan.changed)
        for write in (planned.write for planned in plan.changed + plan.unchanged):
            drift = await catalog.compare(write)
            diff.compared_items += 1
            for line in drift.missing:
                diff.survey.add(SurveyEntry("missing", plan.target, write.key, line))
            sent = state.sent.get(write.key)
            for line in drift.extra:
                diff.survey.add(SurveyEntry("extra", plan.target, write.key, line), sent)
    async for item_keys in _in_groups(catalog.owned()):
        for key in orphans_among(item_keys):
            if key not in unsent:  # an unsent item has lineage, and was compared above
                line = f"{key}, which no lineage stands for"
                diff.survey.add(SurveyEntry("extra", None, key, line))
    return diff


def _kind_of(write: Write, state: TargetState) -> EntryKind:
    if write.body is None:
        return "remove"
    return "update" if write.key in state.sent else "add"


async def _count_known(
    catalog: Catalog[Any], datasets: list[Dataset], survey: Survey
) -> int | None:
    """Count the datasets that the catalog knows, and add the others to the survey."""
    known = 0
    for dataset in datasets:
        is_known = await catalog.knows(dataset)
        if is_known is None:
            return None
        if is_known:
            known += 1
        else:
            survey.add(SurveyEntry("unknown", dataset, " ".join(catalog.name_of(dataset).values())))
    return known


async def _in_groups(item_keys: AsyncIterator[str]) -> AsyncIterator[list[str]]:
    group: list[str] = []
    async for key in item_keys:
        group.append(key)
        if len(group) == _ITEMS_PER_ORPHAN_QUERY:
            yield group
            group = []
    yield group
