"""The endpoint that lists the ingest lanes with their counters."""

from typing import Literal

from msgspec import Struct, field

from streamproc.model.lanes import partition_of, source_id_of
from streamproc.queries.endpoint import Parameters, endpoint
from streamproc.queries.ingest.lanes import LanesQuery
from streamproc.queries.ingest.responses import with_every_outcome
from streamproc.queries.responses import PartialResponse, coverage
from streamproc.web.state_holder import StateHolder


class IngestLaneJson(Struct):
    """What one partition of a source has counted. `marks` is its number of watermarks."""

    source: str
    partition: int
    outcomes: dict[str, int]
    unfiltered: int
    watermarks: int = field(name="marks")
    alarms: int


class LanesResponse(PartialResponse):
    """The ingest lanes, by source and partition."""

    runtime: Literal["embedded", "fleet"]
    forwards_records: bool
    lanes: list[IngestLaneJson]


@endpoint("lanes", "What each partition of each source has counted")
async def get_lanes(context: StateHolder, parameters: Parameters) -> LanesResponse:
    """For operators: the input records of each Kafka partition, by outcome."""
    answers = await context.ask(LanesQuery())
    lanes = [
        IngestLaneJson(
            source=source_id_of(lane),
            partition=partition_of(lane),
            outcomes=with_every_outcome(counts.outcomes),
            unfiltered=counts.unfiltered,
            watermarks=counts.watermarks,
            alarms=counts.alarms,
        )
        for lane, counts in answers.by_lane.items()
    ]
    return LanesResponse(
        runtime="fleet" if context.in_fleet() else "embedded",
        forwards_records=any(source.records_topic for source in context.config.sources),
        lanes=sorted(lanes, key=lambda lane: (lane.source, lane.partition)),
        **coverage(answers.unavailable),
    )
