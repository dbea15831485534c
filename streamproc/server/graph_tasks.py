"""What runs beside the graph lane, in either runtime."""

from functools import partial

from streamproc.alerts.tasks import run_alerts
from streamproc.sinks.delivery.loop import run_sinks
from streamproc.state.writer import LaneTask, LaneWriter
from streamproc.web.context import AppContext


def graph_tasks(context: AppContext) -> list[LaneTask]:
    return [partial(run_current_sinks, context), partial(run_alerts, context)]


async def run_current_sinks(context: AppContext, writer: LaneWriter) -> None:
    """A worker may get the graph lane after a reload, so the configuration is read only now."""
    await run_sinks(context.config, writer, context.sink_manager)
