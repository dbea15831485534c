"""Names for what we keep in a catalog."""

import re

from streamproc.model.datasets import Dataset, Job
from streamproc.model.digests import digest_of

_PART_CHARACTERS = 80


def item_name(job: Job, target: Dataset) -> str:
    """Of one job's making of one target. It is readable, short, and safe in any URL or URN."""
    parts = (
        re.sub(r"[^A-Za-z0-9_.-]+", "_", text)[-_PART_CHARACTERS:]
        for text in (job.name, target.name)
    )
    return "--".join([*dict.fromkeys(parts), digest_of((job, target)).hex()[:16]])
