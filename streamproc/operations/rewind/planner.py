"""From a request to its plan."""

from streamproc.config.settings import Config
from streamproc.operations.lanes.folder import Lanes
from streamproc.operations.rewind.inputs import chosen_lanes
from streamproc.operations.rewind.overlay import Overlay
from streamproc.operations.rewind.plan import RewindPlan
from streamproc.operations.rewind.rebuild import plan_rebuild
from streamproc.operations.rewind.recovery import plan_recoveries
from streamproc.operations.rewind.request import RewindRequest
from streamproc.operations.rewind.resets import (
    REPAIR,
    plan_repair_reset,
    plan_resets,
    plan_watermark,
    remember_resets,
)
from streamproc.operations.rewind.seek import plan_moves


async def make_plan(config: Config, lanes: Lanes, request: RewindRequest) -> RewindPlan:
    """Work out what a rewind would do, without changing anything. Raises `RewindRefused`."""
    plan = RewindPlan()
    if request.rebuild:
        await plan_rebuild(plan, config, lanes, request)
        return plan
    drafts = {name: Overlay(lanes.store(name)) for name in chosen_lanes(lanes, request)}
    moves = await plan_moves(plan, config, lanes, drafts, request.to) if request.to else {}
    if request.recover:
        moves = await plan_recoveries(plan, config, lanes, drafts)
    plan_resets(plan, config, drafts, request.resets)
    if REPAIR in request.resets:
        plan_repair_reset(plan, lanes)
    if "watermarks" in request.resets:
        remember_resets(lanes, drafts, moves)
    if request.watermark:
        plan_watermark(plan, config, lanes, drafts, moves, request.watermark)
    for name, draft in drafts.items():
        plan.commit(name, draft.changes, moves.get(name))
    return plan
