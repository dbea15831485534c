"""The status as JSON, for `status --json` and /api/v1/status."""

from msgspec import Struct, field

from streamproc.queries.ingest.responses import UpstreamJson, with_every_outcome
from streamproc.queries.responses import Complete, DatasetJson, Unavailable
from streamproc.queries.status.alerts import AlertsStatus
from streamproc.queries.status.graph import AmbiguousPath, GraphSize
from streamproc.queries.status.hints import disregard_lines
from streamproc.queries.status.similar_namespaces import SimilarNamespace
from streamproc.queries.status.sinks import SinkJson
from streamproc.queries.status.sources import SourceStatus
from streamproc.queries.status.summary import DeploymentStatus
from streamproc.queries.status.workers import WorkerReport
from streamproc.stages.contract import UNFILTERED
from streamproc.stages.ingest.last_seen import LastSeen
from streamproc.stages.ingest.stored_watermark import StoredWatermark


class WatermarkAlarmJson(Struct):
    """A watermark whose upstream seems to have restarted, and what it has kept and dropped."""

    topic: str
    partition: int
    upstream: UpstreamJson
    watermark: int
    kept: int
    dropped: int

    @staticmethod
    def of(watermark: StoredWatermark) -> "WatermarkAlarmJson":
        return WatermarkAlarmJson(
            topic=watermark.set_by.topic,
            partition=watermark.set_by.partition,
            upstream=UpstreamJson.of(watermark.upstream),
            watermark=watermark.high[0],
            kept=watermark.kept_after_restart,
            dropped=watermark.dropped_in_doubt,
        )


class LastSeenJson(Struct):
    """When a source's last record was read, and whether that is unusually long ago."""

    last_seen_ms: int = field(name="last_heard_ms")
    usual_gap_seconds: float
    silent: bool

    @staticmethod
    def of(row: LastSeen, now_ms: int) -> "LastSeenJson":
        return LastSeenJson(row.last_ms, row.usual_gap_ms / 1000, row.is_silent(now_ms))


class ProducerJson(Struct):
    """When a producer's last event was read, and whether that is unusually long ago."""

    engine: str
    namespace: str
    last_seen_ms: int = field(name="last_heard_ms")
    usual_gap_seconds: float
    silent: bool

    @staticmethod
    def of(row: LastSeen, now_ms: int) -> "ProducerJson":
        return ProducerJson(
            engine=row.engine,
            namespace=row.namespace,
            last_seen_ms=row.last_ms,
            usual_gap_seconds=row.usual_gap_ms / 1000,
            silent=row.is_silent(now_ms),
        )


class SourceStatusJson(Struct):
    """What a source has counted, over all its partitions."""

    name: str
    outcomes: dict[str, int]
    notes: dict[str, int]
    unfiltered: int
    unfinished_chunks: int
    watermark_alarm_count: int
    watermark_alarms: list[WatermarkAlarmJson]
    last_seen: LastSeenJson | None = field(name="heard")
    recover_command: str | None

    @staticmethod
    def of(source: SourceStatus, now_ms: int, rewind: str) -> "SourceStatusJson":
        return SourceStatusJson(
            name=source.name,
            outcomes=with_every_outcome(source.outcomes),
            notes=source.notes,
            unfiltered=source.notes.get(UNFILTERED, 0),
            unfinished_chunks=source.unfinished_chunks,
            watermark_alarm_count=source.alarms.count,
            watermark_alarms=[WatermarkAlarmJson.of(alarm) for alarm in source.alarms.first],
            last_seen=LastSeenJson.of(source.last_seen, now_ms) if source.last_seen else None,
            recover_command=source.recover_command(rewind),
        )


class AmbiguousPathJson(Struct):
    """A path that several tables claim. `fix` is TOML for [naming] that leaves only `keeps`."""

    path: DatasetJson
    table_count: int
    tables: list[DatasetJson]
    keeps: DatasetJson
    fix: str

    @staticmethod
    def of(ambiguous: AmbiguousPath) -> "AmbiguousPathJson":
        return AmbiguousPathJson(
            path=DatasetJson.of(ambiguous.path),
            table_count=ambiguous.tables.count,
            tables=[DatasetJson.of(table) for table in ambiguous.tables.first],
            keeps=DatasetJson.of(ambiguous.table_to_keep),
            fix="\n".join(disregard_lines(ambiguous.symlinks_to_disregard)),
        )


class SimilarNamespaceJson(Struct):
    """Two namespaces that look like one store. `fix` is TOML for [naming] that joins them."""

    namespace: str
    same_as: str
    reason: str
    guess: bool
    shared_name_count: int
    shared_names: list[str]
    fix: str

    @staticmethod
    def of(similar: SimilarNamespace) -> "SimilarNamespaceJson":
        return SimilarNamespaceJson(
            namespace=similar.namespace,
            same_as=similar.same_as,
            reason=similar.reason,
            guess=similar.guess,
            shared_name_count=similar.shared.count,
            shared_names=similar.shared.examples,
            fix=similar.fix,
        )


class StatusResponse(Struct):
    """How a deployment is doing. A list with a count beside it has only its first items."""

    complete: Complete
    unavailable: Unavailable
    lag_seconds: dict[str, float | None] | None
    workers: list[WorkerReport] | None
    worker_lanes: list[str] | None
    worker_lane_count: int | None
    graph: GraphSize | None
    re_resolving: bool
    rebuild_held: bool
    sources: list[SourceStatusJson]
    sinks: list[SinkJson]
    alerts: AlertsStatus | None
    silent_producer_count: int
    silent_producers: list[ProducerJson]
    dead_letters: dict[str, int] | None
    ambiguous_path_count: int | None
    """This count and the next are null if names were not checked."""
    ambiguous_paths: list[AmbiguousPathJson]
    similar_namespace_count: int | None
    similar_namespaces: list[SimilarNamespaceJson]
    hints: list[str]

    @staticmethod
    def of(status: DeploymentStatus, rewind: str = "streamproc rewind") -> "StatusResponse":
        """`rewind` begins a rewind of this deployment, with any options that say where it is."""
        fleet = status.fleet
        worker_lanes = status.worker_lanes
        graph = status.graph
        paths, similar = graph.ambiguous_paths, graph.similar_namespaces
        silent = status.silent_producers
        return StatusResponse(
            complete=not status.unavailable and worker_lanes is None,
            unavailable=status.unavailable,
            lag_seconds=fleet.lag_seconds if fleet else None,
            workers=fleet.workers if fleet else None,
            worker_lanes=worker_lanes.first if worker_lanes else None,
            worker_lane_count=worker_lanes.count if worker_lanes else None,
            graph=graph.size,
            re_resolving=graph.re_resolving,
            rebuild_held=graph.rebuild_held,
            sources=[
                SourceStatusJson.of(source, status.now_ms, rewind) for source in status.sources
            ],
            sinks=[SinkJson.of(sink) for sink in graph.sinks],
            alerts=graph.alerts,
            silent_producer_count=silent.count,
            silent_producers=[ProducerJson.of(row, status.now_ms) for row in silent.first],
            dead_letters=status.dead_letters,
            ambiguous_path_count=paths.count if paths else None,
            ambiguous_paths=[AmbiguousPathJson.of(each) for each in paths.first] if paths else [],
            similar_namespace_count=similar.count if similar else None,
            similar_namespaces=[SimilarNamespaceJson.of(each) for each in similar.first]
            if similar
            else [],
            hints=status.hints,
        )
