"""The hidden folders that an engine makes for one write, and then deletes."""

import re

from streamproc.model.datasets import Dataset
from streamproc.naming.paths import is_path

_FOLDER = re.compile(r"(?:\A|/)\.(?:spark-bigquery-|spark-staging-|hive-staging)[^/]*")


def is_staging(dataset: Dataset) -> bool:
    """Whether it is such a folder, or lies in one."""
    return _FOLDER.search(dataset.name) is not None and is_path(dataset)
