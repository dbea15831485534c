"""The names of lanes. A lane is one stage working on one partition, with its own state.

The names are `ingest/SOURCE/PARTITION`, `jobs/PARTITION` and `graph`. They are stored as key
prefixes and shown in routes and metrics, so they stay strings, and only this module builds them or
takes them apart. A source's id may itself contain a slash.
"""

from zlib import crc32

GRAPH_LANE = "graph"
"""The graph stage has one lane in a deployment."""

DEAD_LETTER_LANE = "dead-letters"
"""No stage runs here: it is where the embedded runtime stores its dead letters."""

_INGEST = "ingest/"
_CLAIMANT_TEXTS = 3
_JOBS = "jobs/"


def ingest_lane(source_id: str, partition: int) -> str:
    return f"{_INGEST}{source_id}/{partition}"


def jobs_lane(partition: int) -> str:
    return f"{_JOBS}{partition}"


EMBEDDED_JOBS_LANE = jobs_lane(0)
"""The embedded runtime has only this jobs lane."""


def jobs_partition(claimant: bytes, partitions: int) -> int:
    """Which jobs lane gets a claimant's messages and has its rows. Stored state depends on it."""
    if claimant.count(0) > _CLAIMANT_TEXTS:  # a part of a job, which is in the job's lane
        claimant = claimant[: claimant.rindex(0, 0, -1) + 1]
    return crc32(claimant) % partitions


def is_ingest(lane: str) -> bool:
    return lane.startswith(_INGEST)


def is_jobs(lane: str) -> bool:
    return lane.startswith(_JOBS)


def stage_of(lane: str) -> str:
    return lane.partition("/")[0]


def source_id_of(lane: str) -> str:
    """The source that an ingest lane reads."""
    return lane.removeprefix(_INGEST).rpartition("/")[0]


def partition_of(lane: str) -> int:
    """The partition of its input topic that a lane reads."""
    return 0 if lane == GRAPH_LANE else int(lane.rpartition("/")[2])
