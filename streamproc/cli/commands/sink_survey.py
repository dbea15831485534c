"""`sinks plan` and `sinks diff`, which read the graph and the catalog, and change neither."""

from collections import Counter
from collections.abc import AsyncIterator, Iterator
from typing import Any

from msgspec import Struct, field

from streamproc.cli.client import QueryClient
from streamproc.cli.output.exits import UNKNOWN, CommandError
from streamproc.cli.output.text import counted, dataset_label, printable
from streamproc.model.datasets import Dataset
from streamproc.model.edges import dataset_as_json
from streamproc.queries.status.sinks import OrphansQuery, TargetStatesQuery
from streamproc.sinks.catalog import Catalog
from streamproc.sinks.delivery.plan import plan_target
from streamproc.sinks.delivery.target import TargetState
from streamproc.sinks.errors import SinkError

LISTED = 20
_ORPHANS_ASKED = 500


class Entry(Struct):
    what: str
    target: Dataset | None
    item: str
    detail: Any

    def as_json(self, detail_name: str) -> dict[str, Any]:
        target = self.target and dataset_as_json(self.target)
        return {"op": self.what, "target": target, "item": self.item, detail_name: self.detail}


class Survey(Struct):
    most: int | None
    """How many entries of each kind to keep."""
    counts: Counter[str] = field(default_factory=Counter)
    entries: list[Entry] = field(default_factory=list)

    def add(self, entry: Entry) -> None:
        self.counts[entry.what] += 1
        if self.most is None or self.counts[entry.what] <= self.most:
            self.entries.append(entry)

    def of_kind(self, *kinds: str) -> list[Entry]:
        return [entry for entry in self.entries if entry.what in kinds]

    def lines(self, *kinds: str) -> Iterator[str]:
        for kind in kinds:
            for entry in (listed := self.of_kind(kind)):
                target = f"{dataset_label(entry.target)}  " if entry.target else ""
                text = entry.detail if isinstance(entry.detail, str) else entry.item
                yield f"  {kind:<8}{target}{printable(text)}"
            if more := self.counts[kind] - len(listed):
                yield f"  {kind:<8}{more:,} more; --json lists them all"


def _standings(client: QueryClient, name: str, catalog: Catalog[Any]) -> Iterator[TargetState]:
    start: bytes | None = b""
    while start is not None:
        page = client.ask_graph(TargetStatesQuery(name, catalog.wants_columns, start))
        if not page.is_settled:
            raise CommandError(
                "the graph is being rebuilt or is catching up; ask again later", UNKNOWN
            )
        yield from page.standings
        start = page.next


async def plan(client: QueryClient, name: str, catalog: Catalog[Any], survey: Survey) -> None:
    names: set[Dataset] = set()
    for standing in _standings(client, name, catalog):
        planned = await plan_target(catalog, standing)
        survey.counts.update(unchanged=len(planned.unchanged), edges=planned.removed_edges)
        for write in (step.write for step in planned.steps):
            what = (
                "remove"
                if write.body is None
                else "update"
                if write.key in standing.sent
                else "add"
            )
            survey.add(Entry(what, planned.target, write.key, write.body))
        names.update(standing.lineage.among(catalog.settings.takes).datasets())
    survey.counts["names"] = len(names)
    for dataset in sorted(names):
        if (known := await catalog.knows(dataset)) is None:
            return
        survey.counts["known"] += known
        if not known:
            survey.add(Entry("unknown", dataset, " ".join(catalog.name_of(dataset).values()), None))


def plan_lines(name: str, catalog: Catalog[Any], survey: Survey) -> Iterator[str]:
    counts = survey.counts
    yield (
        f"Sink {name} would add {counted(counts['add'], 'item')}, update {counts['update']:,} and "
        f"remove {counts['remove']:,}; {counts['unchanged']:,} are as they were sent."
    )
    yield from survey.lines("add", "update", "remove")
    if counts["edges"]:
        over = counts["edges"] > catalog.settings.max_removals
        remark = ", which is over max_removals" if over else ""
        yield f"That takes away {counted(counts['edges'], 'edge')}{remark}."
    if (known := known_names(survey)) is None:
        yield f"The catalog cannot say which of our {counted(counts['names'], 'dataset')} it knows."
    else:
        yield f"The catalog knows {known:,} of our {counted(counts['names'], 'dataset')}."
        yield from survey.lines("unknown")


def known_names(survey: Survey) -> int | None:
    counts = survey.counts
    return counts["known"] if counts["known"] + counts["unknown"] == counts["names"] else None


async def diff(client: QueryClient, name: str, catalog: Catalog[Any], survey: Survey) -> None:
    await catalog.probe()
    if not catalog.can_read:
        raise SinkError("this kind of destination only takes writes")
    unsent: set[str] = set()
    for standing in _standings(client, name, catalog):
        planned = await plan_target(catalog, standing)
        unsent.update(step.write.key for step in planned.steps)
        for write in (step.write for step in (*planned.steps, *planned.unchanged)):
            drift = await catalog.compare(write)
            survey.counts["items"] += 1
            for what, lines in ("missing", drift.missing), ("extra", drift.extra):
                for line in lines:
                    survey.add(Entry(what, planned.target, write.key, line))
    async for items in _in_groups(catalog.owned()):
        for item in client.ask_graph(OrphansQuery(name, items)):
            if item not in unsent:
                survey.add(Entry("extra", None, item, f"{item}, which no lineage stands for"))


async def _in_groups(items: AsyncIterator[str]) -> AsyncIterator[list[str]]:
    group: list[str] = []
    async for item in items:
        group.append(item)
        if len(group) == _ORPHANS_ASKED:
            yield group
            group = []
    yield group
