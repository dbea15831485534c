"""The owners, tags and descriptions that a manifest gives a node."""

from collections.abc import Iterator, Mapping

from streamproc.files.dbt.artifacts import Documented, Node
from streamproc.formats.descriptions import clean_owners, clean_tags, clean_text
from streamproc.model.descriptions import Description
from streamproc.model.schemas import Column


def description_of(node: Node, group_owners: Mapping[str, object]) -> Description:
    """In the same parts as dbt's events, which then leave alone what only a manifest has.

    That is its columns' names and tags, and the owner of its group or of an exposure.
    """
    columns = node.columns or {}
    meta = _as_dict(node.source_meta) | _meta(node)
    texts = ((name, clean_text(column.description)) for name, column in columns.items())
    return Description(
        owners=_owners(meta.pop("owner", None)),
        text=clean_text(node.description),
        tags=clean_tags(t for name, c in columns.items() for t in _tags(c, _meta(c), name)),
        column_texts=tuple(each for each in texts if each[1]),
        some_columns=tuple(map(Column, columns)) or None,
        job_owners=_owners(node.owner or group_owners.get(str(node.config.group))),
        job_tags=clean_tags(_tags(node, meta, "")),
    )


def _as_dict(value: object) -> dict[str, object]:
    return value if isinstance(value, dict) else {}


def _as_list(value: object) -> list[object]:
    return value if isinstance(value, list) else [value] if value else []


def _meta(documented: Documented) -> dict[str, object]:
    return _as_dict(documented.meta) | _as_dict(documented.config.meta)


def _tags(
    own: Documented, meta: dict[str, object], column: str
) -> Iterator[tuple[str, object, str]]:
    yield from ((str(tag), True, column) for tag in _as_list(own.tags) + _as_list(own.config.tags))
    yield from ((key, value, column) for key, value in meta.items())


def _owners(value: object) -> tuple[str, ...]:
    """An owner is a name, or an object with an email or a name. There may be a list of either."""
    names: list[object] = []
    for each in _as_list(value):
        names += _as_list(each.get("email") or each.get("name") if isinstance(each, dict) else each)
    return clean_owners(names)
