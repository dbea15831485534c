"""Operations learn how to treat each table from its declaration."""

import subprocess
import sys

import pytest

from streamproc.operations.tables import declared_tables, is_kept_by_rebuild
from streamproc.state.tables import Table

IMPORT_EVERYTHING = """
import importlib, pkgutil, streamproc
from streamproc.operations.tables import declared_tables
found = len(declared_tables())
for module in pkgutil.walk_packages(streamproc.__path__, "streamproc."):
    if not module.name.endswith("__main__"):
        importlib.import_module(module.name)
print(*(table.name for table in declared_tables()[found:]))
"""

IMPORT_THE_JOBS_STAGE = """
import streamproc.stages.jobs.stage
from streamproc.state.tables import Table
print(*(table.name for table in Table.declared if not table.partition_by))
"""


def printed_by(program):
    """In a process of its own, where no other test has imported anything."""
    return subprocess.check_output([sys.executable, "-c", program], text=True).split()


def test_no_module_declares_a_table_that_operations_do_not_find():
    assert printed_by(IMPORT_EVERYTHING) == [], "add its module to operations/tables.py"


def test_every_table_of_the_jobs_stage_says_how_it_is_partitioned():
    assert printed_by(IMPORT_THE_JOBS_STAGE) == ["agenda-head"]


def test_tables_of_one_name_agree_on_what_a_rebuild_does():
    for table in declared_tables():
        assert is_kept_by_rebuild(table.name) == (table.on_rebuild != "clear"), table.name
        assert is_kept_by_rebuild(table.name, force=True) == (table.on_rebuild == "keep")


def test_a_rebuild_keeps_what_consumers_were_told_and_clears_what_input_brings_back():
    assert all(map(is_kept_by_rebuild, ["edge", "change", "sink-sent", "goal-mark", "skip"]))
    assert not any(map(is_kept_by_rebuild, ["claim", "run", "watermark", "slot-by-time/a"]))


def test_a_name_that_is_taken_is_refused():
    declared_tables()
    with pytest.raises(ValueError, match='"run" is already declared'):
        Table("run", int, on_rebuild="clear", partition_by="claimant")
