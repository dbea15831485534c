"""Turns the topology into a Faust app: an agent for each stage, and a table for each changelog."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from faust.types import StreamT
from msgspec import Struct

from streamproc.aio import on_failure
from streamproc.config.web import LOOPBACK
from streamproc.fleet.changelog.restore import Changelog, is_seen_whole
from streamproc.fleet.context import WorkerContext
from streamproc.fleet.faust_app.internals import App, put_unwrapped
from streamproc.fleet.faust_app.tables import STORE_URL, LaneTables
from streamproc.fleet.group.assignor import LaneAssignor
from streamproc.fleet.lane.spec import LaneSpec
from streamproc.fleet.lane.steps import Step, StepInput, StepResult
from streamproc.fleet.lane.supervisor import LaneSupervisor
from streamproc.fleet.topology import changelogs
from streamproc.kafka.clients import new_group_member
from streamproc.model.times import wall_clock_ms
from streamproc.runtime.lane_status import Role
from streamproc.state.tables import State


def build_app(
    worker: WorkerContext,
    specs: Sequence[LaneSpec],
    *,
    port: int,
    on_heartbeat: Callable[[], None],
    fail: Callable[[BaseException], None],
    web_options: Mapping[str, Any] | None = None,
) -> App:
    """An app that runs the lanes assigned to it. `fail` gets errors that must end the worker."""
    config = worker.config
    assignor = LaneAssignor(
        worker.group,
        worker.database,
        standbys=config.worker.standbys,
        changelogs=partial(changelogs, specs, worker.topics),
        is_whole=partial(is_seen_whole, config.kafka, worker.database),
    )
    app = App(
        config.name,
        lane_assignor=assignor,
        new_member=partial(new_group_member, config.kafka, config.name),
        on_heartbeat=on_heartbeat,
        fail=fail,
        env={},  # Faust lets variables such as WEB_BIND override what is set here
        store=STORE_URL,
        TableManager=LaneTables,
        topic_allow_declare=False,
        topic_disable_leader=True,
        stream_wait_empty=False,
        web_bind=config.web.bind,
        web_host=LOOPBACK,
        web_port=port,
        web_application_options=dict(web_options or {}),
        web_router_enabled=False,
        web_tables_enabled=False,
    )
    agents: dict[str, _StageAgent] = {}
    for spec in specs:
        if spec.stage not in agents:
            agents[spec.stage] = _StageAgent(app, spec.stage)
        _add_table(app, worker, spec, agents[spec.stage])
    return app


class _StepRequest(Struct):
    """One item of an agent's stream: a whole batch, and the future for its result.

    An item for each record would cost more than the stages do.
    """

    step: Step
    batch: StepInput
    state: State
    result: asyncio.Future[StepResult]


class _StageAgent:
    """The Faust agent that processes the batches of all of one stage's lanes on this worker."""

    def __init__(self, app: App, stage: str) -> None:
        self._channel = app.channel()
        app.agent(self._channel, name=stage)(_process_requests)

    async def run_step(self, step: Step, batch: StepInput, state: State) -> StepResult:
        """Queue a batch for the agent, and wait for its result."""
        result: asyncio.Future[StepResult] = asyncio.get_running_loop().create_future()
        await put_unwrapped(self._channel, _StepRequest(step, batch, state, result))
        return await result


async def _process_requests(requests: StreamT[_StepRequest]) -> None:
    async for request in requests:
        if request.result.cancelled():
            continue
        try:
            request.result.set_result(request.step(request.batch, request.state, wall_clock_ms()))
        except Exception as error:  # the lane must see it; Faust would only restart the agent
            request.result.set_exception(error)


def _add_table(app: App, worker: WorkerContext, spec: LaneSpec, agent: _StageAgent) -> None:
    """Subscribe the group to a changelog, and say how to start the lane of each partition."""

    def start_lane(changelog: Changelog, role: Role) -> LaneSupervisor:
        lane = LaneSupervisor(worker, spec, changelog, role, agent.run_step)
        on_failure(lane.task, app.fail)
        return lane

    topic = spec.changelog_topic
    app.Table(
        topic.removeprefix(f"{worker.config.name}-").removesuffix("-changelog"),
        changelog_topic=app.topic(topic, acks=False),
        options={"start_lane": start_lane},
    )
