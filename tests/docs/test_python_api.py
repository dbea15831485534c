"""docs/python-api.md lists exactly the public names, and its example runs."""

import pkgutil
import re
import shutil
import subprocess
import sys
from importlib import import_module

import streamproc
from streamproc.demo import EXAMPLES
from tests.support.paths import CHECKOUT

PAGE = (CHECKOUT / "docs" / "python-api.md").read_text("utf-8")
LISTED = {
    module: set(re.findall(r"`(\w+)`", names))
    for module, names in re.findall(r"(?m)^\| `(streamproc[\w.]*)` \| (.*?) \|", PAGE)
}

# A program that imports one of these must keep working.
RELEASED = {
    "streamproc.relay": "Relay Message Position Upstream position_of sliced send Joiner "
    "Incomplete Record OutOfOrder NotStored BadRecord",
    "streamproc.sinks": "Catalog SinkSettings HttpSinkSettings Item",
    "streamproc.sinks.http": "Http",
    "streamproc.formats": "Format Context",
    "streamproc.model.reports": "Facts Mention Parsed Report",
    "streamproc.model.records": "BadRecord",
    "streamproc.config.settings": "Config",
    "streamproc.embedded": "Runtime open_database",
    "streamproc.files": "read_paths Notice",
    "streamproc.goals": "Track Goal Need Evidence Satisfier Variable",
    "streamproc.naming.stores": "STORES Store Files Tables Folders",
}


def test_every_released_name_is_still_listed():
    for module, names in RELEASED.items():
        assert set(names.split()) <= LISTED[module], module


def test_every_listed_name_can_be_imported():
    for module, names in LISTED.items():
        assert all(hasattr(import_module(module), name) for name in names), module


def test_no_module_exports_a_name_that_is_not_listed():
    for found in pkgutil.walk_packages(streamproc.__path__, "streamproc."):
        if not found.name.endswith("__main__"):
            exported = getattr(import_module(found.name), "__all__", None)
            assert exported is None or set(exported) == LISTED.get(found.name), found.name


def test_the_example_prints_the_edges_of_a_log_once(tmp_path):
    (program,) = re.findall(r"(?s)```python\n(.*?)```", PAGE)
    shutil.copy(EXAMPLES / "hiveserver2.log", tmp_path)

    def run():
        return subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)

    assert re.search(r"(?m)^add .*sales\.orders.* -> .*mart\.revenue", run())
    assert run() == ""
