"""The metrics that add up as this process commits. The others are read when they are asked for."""

import time

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector

from streamproc.runtime.batch_stats import BatchStats

REGISTRY = CollectorRegistry()
ProcessCollector(registry=REGISTRY)

RECORDS = Counter(
    "streamproc_records",
    "Records that this process committed.",
    ["source", "outcome"],
    registry=REGISTRY,
)
_COMMIT_SECONDS = Histogram(
    "streamproc_commit_seconds",
    "How long it took to make a batch durable.",
    ["stage"],
    registry=REGISTRY,
)
_END_TO_END_SECONDS = Histogram(
    "streamproc_end_to_end_seconds",
    "For each commit of the graph: the age of its oldest event, by the event's own time.",
    buckets=(0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300, 1800, 3600, 21_600, 86_400),
    registry=REGISTRY,
)


def observe_commit(stage: str, seconds: float, stats: BatchStats) -> None:
    """Add one committed batch to the metrics. `seconds` is how long the commit took."""
    _COMMIT_SECONDS.labels(stage).observe(seconds)
    for source, outcomes in stats.outcomes.items():
        for outcome, count in outcomes.items():
            RECORDS.labels(source, outcome).inc(count)
    if stats.oldest_event_us:
        _END_TO_END_SECONDS.observe(max(0, time.time() - stats.oldest_event_us / 1e6))
