"""From a request to its plan."""

from streamproc.config.settings import Config
from streamproc.operations.lanes import Lanes
from streamproc.rewind.inputs import chosen_lanes
from streamproc.rewind.moving import plan_moves
from streamproc.rewind.overlay import Overlay
from streamproc.rewind.plan import Plan
from streamproc.rewind.rebuild import plan_rebuild
from streamproc.rewind.request import Request
from streamproc.rewind.resets import plan_resets, plan_watermark


async def make_plan(config: Config, lanes: Lanes, request: Request) -> Plan:
    plan = Plan()
    if request.rebuild:
        await plan_rebuild(plan, config, lanes, request)
        return plan
    drafts = {name: Overlay(lanes.store(name)) for name in chosen_lanes(lanes, request)}
    moves = await plan_moves(plan, config, lanes, drafts, request.to) if request.to else {}
    plan_resets(plan, config, drafts, request.resets)
    if request.watermark:
        plan_watermark(plan, config, lanes, drafts, moves, request.watermark)
    for name, draft in drafts.items():
        plan.commit(name, draft.changes, moves.get(name))
    return plan
