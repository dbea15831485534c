"""This process's metrics, in Prometheus's text format.

The counters of `runtime.metrics` rise as batches commit. Those here are read at each scrape.
Every label comes from the configuration or the code, so no event can add a time series.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from streamproc.model.lanes import GRAPH_LANE, stage_of
from streamproc.model.records import OUTCOMES
from streamproc.queries.status.alerts import AlertsQuery, AlertsStatus
from streamproc.queries.status.sinks import SinksQuery
from streamproc.queries.status.sources import SourcesQuery, SourceStatus, join_sources
from streamproc.queries.status.workers import WorkerReport, Workers
from streamproc.runtime.metrics import RECORDS, REGISTRY
from streamproc.sinks.delivery.status import SinkStatus
from streamproc.web.context import AppContext

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_STATUSES_ALWAYS_SHOWN = (200, 400, 413, 503)


async def render_metrics(context: AppContext, fleet: Workers) -> bytes:
    """The metrics of this process and of the lanes that it runs, and what its fleet lacks."""
    # Prometheus sees no increase in a counter that first appears above zero. So these series,
    # and those of `_STATUSES_ALWAYS_SHOWN`, exist before anything is counted.
    for source in context.config.all_sources:
        for outcome in OUTCOMES:
            RECORDS.labels(source.id, outcome)
    sources = join_sources((await context.ask_for_metrics(SourcesQuery())).by_lane.values())
    sinks = (await context.ask_for_metrics(SinksQuery())).by_lane.get(GRAPH_LANE, [])
    alerts = (await context.ask_for_metrics(AlertsQuery())).by_lane.get(GRAPH_LANE)
    report = context.report()
    families = [
        _intake_responses(context.intake.answers),
        *_process_metrics(report),
        *_lane_metrics(report),
        *(_fleet_metrics(report, fleet) if report.membership else ()),
        *_source_metrics(sources),
        *_sink_metrics(sinks),
        *_alert_metrics(alerts if context.config.alerts.rules else None),
    ]
    snapshot = CollectorRegistry()
    snapshot.register(_Snapshot(families))
    return generate_latest(REGISTRY) + generate_latest(snapshot)


class _Snapshot(Collector):
    """Hands metrics that are already computed to a registry."""

    def __init__(self, families: list[Metric]) -> None:
        self._families = families

    def collect(self) -> list[Metric]:
        return self._families


def _intake_responses(by_status: Mapping[int, int]) -> Metric:
    family = CounterMetricFamily(
        "streamproc_intake_answers", "Intake requests, by HTTP status.", labels=["status"]
    )
    for status in sorted({*_STATUSES_ALWAYS_SHOWN, *by_status}):
        family.add_metric([str(status)], by_status.get(status, 0))
    return family


def _process_metrics(report: WorkerReport) -> Iterator[Metric]:
    yield _gauge("intake_ready", "1 while events can be stored.", [], {(): report.ready})
    yield _gauge("stalled", "1 while /healthz fails.", [], {(): report.stalled})
    yield _gauge("waits", "Waits that are not one lane's.", [], {(): len(report.waits)})


def _fleet_metrics(report: WorkerReport, fleet: Workers) -> Iterator[Metric]:
    """A worker that is dead or frozen exports nothing, so the others say what is missing."""
    yield _gauge(
        "in_group", "1 while this worker is in its group.", [], {(): not report.is_out_of_group}
    )
    yield _gauge(
        "lanes_without_owner",
        "Lanes of the fleet that no worker that answers runs.",
        [],
        {(): len(fleet.lanes_without_owner)},
    )
    yield _gauge(
        "lanes_without_standby",
        "Lanes of the fleet that should have a standby, and have none.",
        [],
        {(): len(fleet.lanes_without_standby)},
    )
    yield _gauge(
        "worker_left_timestamp_seconds",
        "When a worker left the group, for an hour or until it is back.",
        ["worker"],
        {(each.url,): each.left_ms / 1000 for each in fleet.left},
    )


def _lane_metrics(report: WorkerReport) -> Iterator[Metric]:
    owned = {
        (stage_of(lane.lane), lane.lane): lane for lane in report.lanes if lane.role == "owner"
    }
    yield _gauge(
        "lag_seconds",
        "The age of the oldest input that a lane has not committed.",
        ["stage", "lane"],
        {labels: lane.lag_seconds or 0 for labels, lane in owned.items()},
    )
    yield _gauge(
        "lane_waiting",
        "1 while a lane waits for something that `streamproc status` names.",
        ["stage", "lane"],
        {
            labels: lane.phase == "waiting" or bool(lane.waiting_for)
            for labels, lane in owned.items()
        },
    )
    yield _gauge(
        "restore_remaining_offsets",
        "What a lane has yet to restore of its changelog.",
        ["stage", "lane"],
        {labels: lane.restore_total - lane.restore_done for labels, lane in owned.items()},
    )


def _source_metrics(sources: list[SourceStatus]) -> Iterator[Metric]:
    yield _gauge(
        "buffered_chunks",
        "Chunked records that wait for slices.",
        ["source"],
        {(source.name,): source.unfinished_chunks for source in sources},
    )
    yield _gauge(
        "watermark_alarms",
        "Watermarks whose upstream seems to have restarted its offsets.",
        ["source"],
        {(source.name,): source.alarms.count for source in sources},
    )
    yield _gauge(
        "dropped_in_doubt",
        "Records that watermarks with an alarm have dropped, and that may not be replays.",
        ["source"],
        {(source.name,): source.dropped_in_doubt for source in sources},
    )
    yield _gauge(
        "last_heard_timestamp_seconds",
        "When a record of the source was last read.",
        ["source"],
        {(source.name,): source.last_seen.last_ms / 1000 for source in sources if source.last_seen},
    )


_SINK_GAUGES: dict[str, tuple[str, Callable[[SinkStatus], float]]] = {
    "backlog": ("Targets that wait to be sent.", lambda sink: sink.backlog),
    "retrying": ("1 while the catalog fails.", lambda sink: sink.phase == "retrying"),
    "paused": (
        "1 while the credentials or settings are wrong.",
        lambda sink: sink.phase == "paused",
    ),
    "held_removals": (
        "Edges whose removal waits for `sinks confirm`.",
        lambda sink: sink.progress.held_edges if sink.progress.braked else 0,
    ),
    "refused": ("Targets whose lineage the catalog refused.", lambda sink: sink.progress.refused),
    "last_error_timestamp_seconds": (
        "When it last failed in a new way, or 0.",
        lambda sink: (sink.progress.error_ms or 0) / 1000,
    ),
}
"""By name, each gauge's help text and how to read its value."""


def _sink_metrics(sinks: list[SinkStatus]) -> Iterator[Metric]:
    for name, (help_text, value_of) in _SINK_GAUGES.items():
        values: dict[tuple[str, ...], float] = {(sink.name,): value_of(sink) for sink in sinks}
        yield _gauge(f"sink_{name}", help_text, ["sink"], values)
    writes = CounterMetricFamily(
        "streamproc_sink_writes", "Items that the catalog stored or removed.", labels=["sink"]
    )
    for sink in sinks:
        writes.add_metric([sink.name], sink.progress.writes)
    yield writes


def _alert_metrics(alerts: AlertsStatus | None) -> Iterator[Metric]:
    rules = alerts.rules if alerts else []
    yield _gauge(
        "alerts_scanned_timestamp_seconds",
        "All input from before this time was scanned for alerts.",
        [],
        {(): alerts.caught_up_ms / 1000} if alerts else {},
    )
    yield _gauge(
        "alerts_queued",
        "Alerts that the webhook has yet to accept.",
        ["rule"],
        {(rule.name,): rule.queued for rule in rules},
    )
    yield _gauge(
        "alerts_failing",
        "1 if the last request to the webhook failed.",
        ["rule"],
        {(rule.name,): rule.error is not None for rule in rules},
    )
    outcomes = CounterMetricFamily(
        "streamproc_alerts", "Alerts that left the outbox.", labels=["rule", "outcome"]
    )
    for rule in rules:
        outcomes.add_metric([rule.name, "sent"], rule.sent)
        outcomes.add_metric([rule.name, "dropped"], rule.dropped)
    yield outcomes


def _gauge(
    name: str, help_text: str, labels: Sequence[str], values: Mapping[tuple[str, ...], float]
) -> GaugeMetricFamily:
    """`values` is keyed by the values of the labels."""
    gauge = GaugeMetricFamily(f"streamproc_{name}", help_text, labels=labels)
    for label_values, value in values.items():
        gauge.add_metric(label_values, value)
    return gauge
