"""Every declared table, for the operations that work on a whole lane."""

import pkgutil
from functools import cache
from importlib import import_module
from typing import Any

from streamproc import stages
from streamproc.state.tables import PartitionBy, Table, declared_name

# Beside the stages, these modules declare tables in a stage's lane.
_OTHER_MODULES = (
    "streamproc.fleet.jobs_lanes",
    "streamproc.fleet.serde",
    "streamproc.operations.backup.import_plan",
    "streamproc.runtime.dead_letters",
    "streamproc.state.lost_rows",
)


def declared_tables() -> list[Table[Any]]:
    """List every table. One is declared when its module is imported, so this imports them all."""
    in_stages = pkgutil.walk_packages(stages.__path__, f"{stages.__name__}.")
    for module in (*(each.name for each in in_stages), *_OTHER_MODULES):
        import_module(module)
    return Table.declared


@cache
def is_kept_by_rebuild(stored_name: str, *, force: bool = False) -> bool:
    name = declared_name(stored_name)
    kept = ("keep",) if force else ("keep", "merge")
    return any(table.name == name and table.on_rebuild in kept for table in declared_tables())


def jobs_partitioning() -> dict[str, PartitionBy]:
    """By name, how each table of the jobs stage is divided among the lanes."""
    return {table.name: table.partition_by for table in declared_tables() if table.partition_by}
