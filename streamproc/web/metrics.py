"""This process's metrics. Every label comes from the configuration or the code, never an event."""

from collections.abc import Callable, Iterator, Mapping

from aiohttp.web import Request, Response, StreamResponse
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from streamproc.model.lanes import GRAPH_LANE, stage_of
from streamproc.model.records import OUTCOMES
from streamproc.queries.status.sinks import SinksQuery
from streamproc.queries.status.summary import SourcesQuery, SourceStatus, join_sources
from streamproc.runtime import metrics as meters
from streamproc.sinks.delivery.status import SinkStatus
from streamproc.web.context import AppContext

_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_ALERTED_ANSWERS = (200, 400, 413, 503)


async def metrics(context: AppContext, request: Request) -> StreamResponse:
    # A counter that is born above zero shows no increase, so each begins at zero.
    for source in context.config.all_sources:
        for outcome in OUTCOMES:
            meters.RECORDS.labels(source.id, outcome)
    sources = join_sources((await context.ask_here(SourcesQuery())).by_lane.values())
    sinks = (await context.ask_here(SinksQuery())).by_lane.get(GRAPH_LANE, [])
    present = CollectorRegistry()
    present.register(_Present(context, sources, sinks))
    body = generate_latest(meters.REGISTRY) + generate_latest(present)
    return Response(body=body, headers={"Content-Type": _CONTENT_TYPE})


class _Present(Collector):
    def __init__(
        self, context: AppContext, sources: list[SourceStatus], sinks: list[SinkStatus]
    ) -> None:
        self._sinks = sinks
        self._site = context
        self._sources = sources

    def collect(self) -> Iterator[Metric]:
        report, sources = self._site.report(), self._sources
        answers = CounterMetricFamily(
            "streamproc_intake_answers", "Intake requests, by HTTP status.", labels=["status"]
        )
        for status in sorted({*_ALERTED_ANSWERS, *self._site.intake.answers}):
            answers.add_metric([str(status)], self._site.intake.answers[status])
        yield answers
        yield _gauge("intake_ready", "1 while events can be stored.", "", {(): report.ready})
        yield _gauge("stalled", "1 while /healthz fails.", "", {(): report.stalled})
        yield _gauge("waits", "Waits that are not one lane's.", "", {(): len(report.waits)})

        owned = {(stage_of(x.lane), x.lane): x for x in report.lanes if x.role == "owner"}
        yield _gauge(
            "lag_seconds",
            "The age of the oldest input that a lane has not committed.",
            "stage lane",
            {labels: lane.lag_seconds or 0 for labels, lane in owned.items()},
        )
        yield _gauge(
            "lane_waiting",
            "1 while a lane waits for something that `streamproc status` names.",
            "stage lane",
            {labels: lane.phase == "waiting" for labels, lane in owned.items()},
        )
        yield _gauge(
            "restore_remaining_offsets",
            "What a lane has yet to restore of its changelog.",
            "stage lane",
            {labels: lane.restore_total - lane.restore_done for labels, lane in owned.items()},
        )
        yield _gauge(
            "buffered_chunks",
            "Chunked records that wait for slices.",
            "source",
            {(source.name,): source.unfinished_chunks for source in sources},
        )
        yield _gauge(
            "watermark_alarms",
            "Watermarks whose upstream seems to have been recreated.",
            "source",
            {(source.name,): source.alarms.count for source in sources},
        )
        yield _gauge(
            "last_heard_timestamp_seconds",
            "When a record of the source was last read.",
            "source",
            {(source.name,): source.heard.last_ms / 1000 for source in sources if source.heard},
        )
        yield from _of_sinks(self._sinks)


_SINK_GAUGES: dict[str, tuple[str, Callable[[SinkStatus], float]]] = {
    "backlog": ("Targets that wait to be sent.", lambda sink: sink.backlog),
    "retrying": ("1 while the catalog fails.", lambda sink: sink.phase == "retrying"),
    "paused": (
        "1 while the credentials or settings are wrong.",
        lambda sink: sink.phase == "paused",
    ),
    "held_removals": (
        "Edges whose removal waits for `sinks confirm`.",
        lambda sink: sink.progress.held_edges * sink.progress.braked,
    ),
    "refused": ("Targets whose lineage the catalog refused.", lambda sink: sink.progress.refused),
    "last_error_timestamp_seconds": (
        "When it last failed in a new way, or 0.",
        lambda sink: (sink.progress.error_ms or 0) / 1000,
    ),
}


def _of_sinks(sinks: list[SinkStatus]) -> Iterator[Metric]:
    for name, (meaning, value_of) in _SINK_GAUGES.items():
        yield _gauge(f"sink_{name}", meaning, "sink", {(s.name,): value_of(s) for s in sinks})
    writes = CounterMetricFamily(
        "streamproc_sink_writes", "Items that the catalog stored or removed.", labels=["sink"]
    )
    for sink in sinks:
        writes.add_metric([sink.name], sink.progress.writes)
    yield writes


def _gauge(
    name: str, meaning: str, labels: str, values: Mapping[tuple[str, ...], float]
) -> GaugeMetricFamily:
    gauge = GaugeMetricFamily(f"streamproc_{name}", meaning, labels=labels.split())
    for label_values, value in values.items():
        gauge.add_metric(label_values, value)
    return gauge
