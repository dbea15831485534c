"""Names for the items that a sink keeps in a catalog."""

import re

from streamproc.model.datasets import Dataset, Job
from streamproc.stages.graph.sink_tables import item_digest

_PART_CHARACTERS = 80


def item_name(job: Job, target: Dataset) -> str:
    """A name for one job's lineage of one target: readable, short, and safe in a URL or URN."""
    parts = (
        re.sub(r"[^A-Za-z0-9_.-]+", "_", text)[-_PART_CHARACTERS:]
        for text in (job.name, target.name)
    )
    return "--".join([*dict.fromkeys(parts), item_digest(job, target)])
