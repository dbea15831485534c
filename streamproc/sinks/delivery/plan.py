"""Working out the writes that make a catalog equal to the graph, for one target."""

from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from streamproc.model.datasets import Dataset
from streamproc.model.digests import digest_of
from streamproc.naming.stored_names import is_scrubbed
from streamproc.sinks.catalog import Catalog, Item, Rendering, Write
from streamproc.sinks.delivery.target import TargetState
from streamproc.stages.graph.sink_tables import SentItem


class PlannedWrite(Struct):
    """A write, and what the sink must remember of its item before and after sending it."""

    write: Write
    digest: bytes
    in_flight: SentItem
    """Stored before sending. It covers both versions, in case the outcome is never known."""
    delivered: SentItem | None
    """Stored once the catalog has accepted the write. None for a removal."""


class TargetPlan(Struct):
    """How one target's items differ from what was sent."""

    target: Dataset
    changed: list[PlannedWrite] = field(default_factory=list)
    unchanged: list[PlannedWrite] = field(default_factory=list)
    """Writes of the items that the catalog should already have. Only a repair needs them."""
    removed_edges: int = 0
    """A dataset that loses an owner, a tag or its schema counts as one."""
    provisional: bool = False
    """As `Rendering.provisional`."""


async def plan_target(catalog: Catalog[Any], state: TargetState) -> TargetPlan:
    """Render a target's lineage, and compare the items with those sent. It changes nothing."""
    lineage = state.lineage.among(catalog.settings.takes)
    sent = {key: item for key, item in state.sent.items() if key not in state.reassigned}
    rendering = Rendering(())
    if lineage.jobs:
        rendering = await catalog.among(state.namesakes).render(lineage)
    elif state.details and catalog.wants_details and catalog.settings.takes(lineage.target):
        details = replace(state.details, footprints={key: sent[key].footprint for key in sent})
        rendering = await catalog.among(state.namesakes).render_details(details)
    old_sources = {source for item in sent.values() for source in item.sources}
    new_sources = {source for item in rendering.items for source in item.sources}
    new_sources |= state.sources_of_others
    # An edge whose name lost its credentials has only moved, and must not wait for a confirmation.
    removed = [each for each in old_sources - new_sources if is_scrubbed((each, lineage.target))]
    plan = TargetPlan(
        lineage.target,
        removed_edges=len(removed),
        provisional=rendering.provisional,
    )
    for item in rendering.items:
        old = sent.pop(item.key, SentItem(None))
        planned = _upsert(catalog.settings.destination, item, old)
        if planned.digest == old.digest:
            plan.unchanged.append(planned)
        else:
            plan.changed.append(planned)
    plan.changed += [_removal(key, old) for key, old in sent.items()]
    # An item that gives way to another has only moved, as to the entity that a crawler has made.
    lasting = (each.write for each in plan.changed if each.delivered or not rendering.items)
    if state.is_details and any(write.stale for write in lasting):
        plan.removed_edges = 1
    return plan


def _upsert(destination: str, item: Item, old: SentItem) -> PlannedWrite:
    content = item.body if item.fingerprint is None else item.fingerprint
    digest = digest_of((destination, item.key, content))
    stale = tuple(sorted(set(old.footprint) - set(item.footprint)))
    either_sources = tuple(sorted({*old.sources, *item.sources}))
    return PlannedWrite(
        Write(item.key, item.body, stale),
        digest,
        in_flight=SentItem(None, either_sources, (*stale, *item.footprint)),
        delivered=SentItem(digest, item.sources, item.footprint),
    )


def _removal(key: str, old: SentItem) -> PlannedWrite:
    return PlannedWrite(
        Write(key, body=None, stale=old.footprint),
        digest_of(key),
        in_flight=SentItem(None, old.sources, old.footprint, old.has_old_job),
        delivered=None,
    )
