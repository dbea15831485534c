"""Finding the `Catalog` class for a sink's `type`, whether it is built in or from a plug-in."""

import json
from pkgutil import resolve_name
from typing import Any

ENTRY_POINT_GROUP = "streamproc.sinks"

# Catalogs live in a layer above the configuration, so they are found by name.
_BASE_CLASS = "streamproc.sinks.catalog:Catalog"
BUILT_IN = {
    "atlas": "streamproc.sinks.atlas.catalog:Atlas",
    "purview": "streamproc.sinks.atlas.purview:Purview",
    "datahub": "streamproc.sinks.datahub.catalog:DataHub",
    "openlineage": "streamproc.sinks.openlineage.catalog:OpenLineage",
}


def catalog_of(type_name: str) -> type[Any]:
    """Import and return the class, and no other. Raises ValueError if there is none to use."""
    known = BUILT_IN if type_name in BUILT_IN else _plug_ins() | BUILT_IN
    if type_name not in known:
        raise ValueError("expected " + " or ".join(map(json.dumps, sorted(known))))
    try:
        kind = resolve_name(known[type_name])
    except Exception as error:
        raise ValueError(f"{known[type_name]} cannot be loaded: {error!r}") from None
    if not (isinstance(kind, type) and issubclass(kind, resolve_name(_BASE_CLASS))):
        raise ValueError(f"{known[type_name]} is not a streamproc.sinks.Catalog")
    return kind


def _plug_ins() -> dict[str, str]:
    from importlib.metadata import entry_points  # slow to import

    found = entry_points(group=ENTRY_POINT_GROUP)
    return {each.name: f"{each.module}:{each.attr}" for each in found}
