"""The writes that make a catalog equal to the graph for one target. Nothing is changed here."""

from typing import Any

from msgspec import Struct, field

from streamproc.model.datasets import Dataset
from streamproc.model.digests import digest_of
from streamproc.sinks.catalog import Catalog, Item, Rendering, Write
from streamproc.sinks.delivery.tables import Sent
from streamproc.sinks.delivery.target import TargetState


class Step(Struct):
    write: Write
    digest: bytes
    during: Sent
    """What is remembered from before the write is sent, in case we never learn how it went."""
    after: Sent | None


class Plan(Struct):
    target: Dataset
    steps: list[Step] = field(default_factory=list)
    unchanged: list[Step] = field(default_factory=list)
    """Of the items that the catalog should already have."""
    removed_edges: int = 0
    provisional: bool = False


async def plan_target(catalog: Catalog[Any], standing: TargetState) -> Plan:
    lineage = standing.lineage.among(catalog.settings.takes)
    rendering = await catalog.render(lineage) if lineage.jobs else Rendering(())
    plan = Plan(lineage.target, provisional=rendering.provisional)
    sent = {key: each for key, each in standing.sent.items() if key not in standing.lost}
    had = {source for each in sent.values() for source in each.sources}
    plan.removed_edges = len(had.difference(*(item.sources for item in rendering.items)))
    for item in rendering.items:
        before = sent.pop(item.key, Sent(None))
        step = _put(catalog.settings.destination, item, before)
        (plan.unchanged if step.digest == before.digest else plan.steps).append(step)
    for key, gone in sent.items():
        unsure = Sent(None, gone.sources, gone.footprint)
        plan.steps.append(Step(Write(key, None, gone.footprint), digest_of(key), unsure, None))
    return plan


def _put(destination: str, item: Item, before: Sent) -> Step:
    content = item.body if item.fingerprint is None else item.fingerprint
    digest = digest_of((destination, item.key, content))
    stale = tuple(sorted({*before.footprint}.difference(item.footprint)))
    during = Sent(None, tuple(sorted({*before.sources, *item.sources})), (*stale, *item.footprint))
    after = Sent(digest, item.sources, item.footprint)
    return Step(Write(item.key, item.body, stale), digest, during, after)
