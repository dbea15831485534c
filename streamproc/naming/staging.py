"""The folders that an engine makes for one write, and then deletes."""

import re

from streamproc.model.datasets import Dataset
from streamproc.naming.paths import is_path

_FOLDER = re.compile(r"(?:\A|/)\.(?:spark-bigquery-|spark-staging-|hive-staging)[^/]*")
_UUID = re.compile(r"(?:\A|/)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\Z")
_TEMPORARY = re.compile(r"(?<![a-z])te?mp(?:dir|orary)?(?![a-z])", re.IGNORECASE)


def may_be_staging(dataset: Dataset) -> bool:
    """Whether it is named as Spark's Redshift and Snowflake connectors name theirs: `tmp/UUID`.

    A pipeline may hand data on in such a folder too, so it is one only while no run has read it.
    """
    if dataset.name[-13:-12] != "-" or not _UUID.search(dataset.name):
        return False
    return bool(_TEMPORARY.search(f"{dataset.namespace}/{dataset.name}")) and is_path(dataset)


def is_staging(dataset: Dataset) -> bool:
    """Whether it is such a folder, or lies in one."""
    return _FOLDER.search(dataset.name) is not None and is_path(dataset)
