"""The formats that ship here, and those that other packages add."""

import logging
from collections.abc import Iterator, Set
from functools import cache

from streamproc.formats import dbt, flink, hive, openlineage, retirement, sql
from streamproc.formats.format import Format

ENTRY_POINT_GROUP = "streamproc.formats"

BUILT_IN = (
    openlineage.FORMAT,
    hive.FORMAT,
    flink.FORMAT,
    dbt.FORMAT,
    sql.FORMAT,
    retirement.FORMAT,
)

log = logging.getLogger(__name__)


def all_formats() -> Iterator[Format]:
    """Every format, in the order in which they are tried.

    Plug-ins come last, and are not looked for until they are needed.
    """
    yield from BUILT_IN
    yield from plug_ins()


@cache
def plug_ins() -> tuple[Format, ...]:
    """The installed formats, by entry point name. One that fails to load is logged and left out."""
    from importlib.metadata import entry_points  # slow to import

    found = []
    for entry in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda entry: entry.name):
        try:
            loaded = entry.load()
            if not isinstance(loaded, Format):
                raise TypeError(f"{entry.value} is not a streamproc.formats.Format")
            found.append(loaded)
        except Exception as error:
            log.warning("The format plug-in %r is left out: %r", entry.name, error)
    return tuple(found)


def is_claimed(keys: Set[str]) -> bool:
    """Whether some format takes an object with these keys for one of its events."""
    try:
        return any(format.claims(keys) for format in all_formats())
    except Exception:
        return True  # so that the parser reports the plug-in's fault


def event_markers() -> tuple[bytes, ...]:
    """The quoted keys by which an event, even a broken one, is told from other JSON."""
    return tuple(f'"{key}"'.encode() for format in all_formats() for key in format.markers)
