"""A dataset's owners, tags and schema, as a target of their own.

They are queued, refused and revisited apart from the dataset's lineage. So a source has them too,
and a change in them does not read the lineage.
"""

from more_itertools import map_reduce

from streamproc.config.settings import Config
from streamproc.model.datasets import Dataset
from streamproc.model.digests import digest_of
from streamproc.naming.stored_names import is_scrubbed
from streamproc.sinks.catalog import DatasetDetails
from streamproc.stages.graph.columns import columns_of
from streamproc.stages.graph.labels import owners_of, tags_of
from streamproc.stages.graph.tables import NODES, node_key
from streamproc.state.tables import State

_MARK = "(details) "


def details_target(dataset: Dataset) -> Dataset:
    """The made-up target under which a dataset's details are sent."""
    return Dataset(_MARK + dataset.namespace, dataset.name)


def described_by(target: Dataset) -> Dataset | None:
    """The dataset that `details_target` was given, or None for any other target."""
    namespace = target.namespace.removeprefix(_MARK)
    return Dataset(namespace, target.name) if namespace != target.namespace else None


def details_of(lane: State, dataset: Dataset, config: Config) -> DatasetDetails | None:
    """None if nothing is known, or if the dataset has no edge, or an old name with credentials."""
    if lane[NODES].get(node_key(dataset)) is None or not is_scrubbed(dataset):
        return None
    tags = map_reduce(tags_of(lane, config, dataset), lambda t: t.column, lambda t: t.name, tuple)
    columns, is_schema = columns_of(lane, dataset)
    details = DatasetDetails(
        dataset,
        owners=tuple(owners_of(lane, config, dataset)),
        tags=tags.pop("", ()),
        columns=columns if is_schema else (),
        column_tags=dict(tags),
    )
    return None if details == DatasetDetails(dataset) else details


def rules_digest(config: Config) -> bytes:
    """Changes with the settings that details depend on."""
    return digest_of(config.datasets)
