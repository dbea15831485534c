"""Owners, tags, documentation and typed columns. A malformed facet counts as absent."""

from collections.abc import Iterator

from msgspec import Raw
from msgspec.structs import replace

from streamproc.formats.descriptions import clean_owners, clean_tags, clean_text
from streamproc.formats.openlineage.dataset_details import DescriptiveFacets, decode_typed_schema
from streamproc.formats.openlineage.decoding import Facet, Shape, lenient
from streamproc.formats.openlineage.facts import JobFields
from streamproc.model.descriptions import Description, Role, Subject, Tag
from streamproc.model.schemas import Column


class _Owner(Shape):
    name: str | None = None


class _Ownership(Facet):
    owners: list[_Owner] | None = None


class _Tag(Shape):
    key: str = ""
    value: object = None
    source: str | None = None
    field: str | None = None


class _Tags(Facet):
    tags: list[_Tag] | None = None


class _Documentation(Facet):
    description: str | None = None


_decode_ownership = lenient(_Ownership)
_decode_tags = lenient(_Tags)
_decode_documentation = lenient(_Documentation)


def subjects_of(fields: JobFields) -> Iterator[Subject]:
    """dbt and Airflow say all that they know in each event, so what they leave out is removed."""
    engine = fields.engine
    for dataset, read in fields.inputs:
        yield dataset, "reads", description_of(read, "reads", engine)
    for dataset, written in fields.outputs:
        yield dataset, "writes", description_of(written, "writes", engine)
    tags = _tags(fields.tags)
    if engine == "dbt" or (engine == "airflow" and fields.ownership):
        tags = tags or ()
    owners = _owners(fields.ownership) if fields.ownership else None
    yield None, "writes", Description(job_owners=owners, job_tags=tags)


def description_of(facets: DescriptiveFacets | None, role: Role, engine: str) -> Description:
    if facets is None:
        return Description()
    documentation = _decode_documentation(facets.documentation)
    said = Description(owners=_owners(facets.ownership), tags=_tags(facets.tags))
    if documentation:
        said = replace(
            said, text="" if documentation.deleted else clean_text(documentation.description)
        )
    schema = decode_typed_schema(facets.schema)
    if engine == "dbt" and (schema or documentation or role == "writes"):
        said = replace(said, owners=said.owners or (), text=said.text or "")
    if not schema or schema.deleted:
        return said
    columns = tuple([Column(each.name, each.type or "") for each in schema.fields])
    texts = [
        (each.name, clean_text(each.description)) for each in schema.fields if each.description
    ]
    said = replace(said, column_texts=tuple([each for each in texts if each[1]]))
    # A reader may list only what it selects, and dbt only what is documented.
    if role == "reads" or engine == "dbt":
        return replace(said, some_columns=columns)
    return replace(said, columns=columns or None)


def _owners(facet: Raw) -> tuple[str, ...] | None:
    ownership = _decode_ownership(facet)
    if ownership is None:
        return None
    return () if ownership.deleted else clean_owners(each.name for each in ownership.owners or ())


def _tags(facet: Raw | None) -> tuple[Tag, ...] | None:
    tags = _decode_tags(facet) if facet else None
    if tags is None:
        return None
    return clean_tags(
        (each.key, each.value, each.field or "")
        for each in (() if tags.deleted else tags.tags or ())
        if each.source != "OPENLINEAGE_CLIENT" and (each.source, each.key) != ("DBT_META", "owner")
    )
