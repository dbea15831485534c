"""What runs beside the graph lane, in either runtime."""

from functools import partial

from streamproc.alerts.tasks import run_alerts
from streamproc.sinks.delivery.loop import run_sinks
from streamproc.state.writer import LaneTask
from streamproc.web.context import AppContext


def graph_tasks(context: AppContext) -> list[LaneTask]:
    return [
        partial(run_sinks, context.config, sink_manager=context.sink_manager),
        partial(run_alerts, context),
    ]
