"""The facets that only describe a dataset. A malformed one counts as absent.

To read another, give it a field in `DescriptiveFacets` and in `repeated`, and add what it says to
the report in `with_dataset_details`.
"""

import re
from collections.abc import Iterator, Sequence
from urllib.parse import unquote

from msgspec import Raw
from msgspec.structs import replace

from streamproc.formats.format import Context
from streamproc.formats.openlineage.decoding import ABSENT, Facet, Shape, lenient
from streamproc.model.partitions import PartitionValues
from streamproc.model.reports import Facts, Partition, Report
from streamproc.model.schemas import Column, Schema
from streamproc.naming.canonical import normalization_of

_PARTITION_FOLDER = re.compile(r"/(\w+)=([^/]*)")


class DescriptiveFacets(Shape):
    """The facets that any dataset of an event may have, left undecoded."""

    schema: Raw = ABSENT
    ownership: Raw = ABSENT
    documentation: Raw = ABSENT
    tags: Raw = ABSENT


class EventDataset(Shape):
    """An input, an output, or the dataset of a dataset event."""

    namespace: str
    name: str
    facets: DescriptiveFacets | None = None


class WrittenDataset(EventDataset):
    output_facets: Raw = ABSENT


class _Field(Shape):
    name: str
    fields: "list[_Field] | None" = None


class _Schema(Facet):
    fields: list[_Field] | None = None


class _TypedField(Shape):
    name: str
    type: str | None = None
    description: str | None = None


class _TypedSchema(Facet):
    fields: list[_TypedField]


class _Partition(Shape):
    dimensions: dict[str, str | bool | int | float | None]


class _Condition(Shape):
    partitions: list[_Partition] | None = None
    locations: list[str] | None = None


class _Subset(Facet):
    output_condition: _Condition


class _OutputFacets(Shape):
    subset: Raw = ABSENT


_decode_schema = lenient(_Schema)
decode_typed_schema = lenient(_TypedSchema)
_decode_subset = lenient(_Subset)
_decode_output_facets = lenient(_OutputFacets)


def with_dataset_details(report: Report, datasets: Sequence[EventDataset]) -> Report:
    """Add what an event says about its datasets that is no part of the report's `Facts`."""
    partitions: set[Partition] = set()
    for dataset in datasets:
        if isinstance(dataset, WrittenDataset):
            facets = _decode_output_facets(dataset.output_facets)
            subset = facets.subset if facets else ABSENT
            partitions.update(partitions_of(dataset.namespace, dataset.name, subset))
    if partitions:
        report = replace(report, partitions=tuple(sorted(partitions)))
    return report


def columns_of(context: Context, facet: Raw) -> tuple[str, ...] | None:
    """The sorted column names of a `schema` facet. None if it is absent, or lists too much."""
    schema = _decode_schema(facet)
    if not schema:
        return None
    fields = () if schema.deleted else schema.fields or ()
    if not any(each.fields for each in fields) and len(facet) <= context.limits.event_bytes:
        return tuple(sorted({each.name for each in fields}))
    columns = set()
    # A long name is repeated in each field under it, so a small facet can expand to a huge list.
    room = context.limits.event_bytes
    for column in _dotted("", fields):
        room -= len(column)
        if room < 0:
            return None
        columns.add(column)
    return tuple(sorted(columns))


def whole_schemas(
    context: Context, facts: Facts, datasets: Sequence[EventDataset]
) -> tuple[Schema, ...]:
    """The `schema` facets that are known to list every column, in order.

    Airflow's come from the database. dbt's come from its catalog, which may be old, or else have
    only the documented columns. Those all have a description, if only an empty one.
    """
    if facts.engine not in ("airflow", "dbt"):
        return ()
    is_dbt = facts.engine == "dbt"
    mentioned = {each.dataset for each in facts.mentions}
    schemas = {}
    for each in datasets:
        schema = decode_typed_schema(each.facets.schema) if each.facets else None
        if not schema or schema.deleted:
            continue
        if is_dbt and not any(one.type and one.description is None for one in schema.fields):
            continue
        if (dataset := context.dataset(each.namespace, each.name)) in mentioned:
            columns = tuple(Column(field.name, field.type or "") for field in schema.fields)
            schemas[dataset] = Schema(dataset, columns, maybe_stale=is_dbt)
    return tuple(schemas.values())


def _dotted(prefix: str, fields: Sequence[_Field]) -> Iterator[str]:
    for column in fields:
        yield prefix + column.name
        if column.fields:
            yield from _dotted(f"{prefix}{column.name}.", column.fields)


def partitions_of(namespace: str, name: str, subset: Raw) -> list[Partition]:
    """The folders at the end of its path, and within those what its `subset` facet lists."""
    dataset, _, in_path = normalization_of(namespace, name)
    listed = _subset_partitions(subset)
    if not listed:
        return [Partition(dataset, in_path)] if in_path else []
    return [Partition(dataset, tuple(sorted(dict(in_path + values).items()))) for values in listed]


def _subset_partitions(facet: Raw) -> list[PartitionValues]:
    subset = _decode_subset(facet)
    if not subset or subset.deleted:
        return []
    condition = subset.output_condition
    listed = [
        {key: _as_text(value) for key, value in partition.dimensions.items() if value is not None}
        for partition in condition.partitions or ()
    ]
    in_folders = [
        {key: unquote(value) for key, value in _PARTITION_FOLDER.findall(path.partition("?")[0])}
        for path in condition.locations or ()
    ]
    return [tuple(sorted(values.items())) for values in listed + in_folders if values]


def _as_text(value: str | float) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
