"""The code in docs/extending.md works when it is added to a copy of the package."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from streamproc.demo import EXAMPLES
from tests.support.events import run_event
from tests.support.paths import CHECKOUT
from tests.support.serving import serving

PAGE = (CHECKOUT / "docs" / "extending.md").read_text("utf-8")
BLOCKS = re.findall(r"(?s)```python\n(.*?)```", PAGE)

STORE_TWICE = """
from streamproc.config.settings import Config
from streamproc.model.dataset_facts import StoredAs
from streamproc.model.datasets import Dataset, Ref
from streamproc.stages.graph.storage import format_of
from streamproc.stages.graph.stage import GraphStage
from streamproc.state.memory import memory_state

table, state = Dataset("hive://metastore:9083", "db.a"), memory_state()
facts = [StoredAs(Ref(table), "newer", 2), StoredAs(Ref(table), "older", 1)]
GraphStage(Config()).process(facts, state, 0)
print(format_of(state, table))
"""


@pytest.fixture
def clone(tmp_path, monkeypatch):
    """A copy with the page's new files. Child processes import it, and not the checkout."""
    shutil.copytree(CHECKOUT / "streamproc", tmp_path / "streamproc")
    for block in BLOCKS:
        if path := re.match(r"# (streamproc/\S+)\n", block):
            (tmp_path / path[1]).write_text(block)
    (fact,) = (block for block in BLOCKS if block.startswith("class StoredAs"))
    facts = tmp_path / "streamproc" / "model" / "dataset_facts.py"
    union = "AnyDatasetFact = "
    facts.write_text(facts.read_text().replace(union, f"{fact}\n{union}StoredAs | "))
    stage = tmp_path / "streamproc" / "stages" / "jobs" / "stage.py"
    call = "runs.flush(); store_failures(self._state, admitted, self._now_ms)"
    imported = "\nfrom streamproc.stages.jobs.failures import store_failures\n"
    stage.write_text(stage.read_text().replace("runs.flush()", call) + imported)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    return tmp_path


def python(*arguments):
    return subprocess.check_output([sys.executable, *map(str, arguments)], text=True)


def test_the_query_is_a_command_and_an_endpoint(clone):
    assert re.search(r"degree +Count the edges", python("-m", "streamproc", "--help"))
    python("-m", "streamproc", "run", EXAMPLES / "fraud-alerts.json", "--state", "state")
    command = ["-m", "streamproc", "degree", "fraud.alerts"]
    assert python(*command, "--state", "state") == "1 in, 0 out\n"
    with serving(clone) as server:
        assert python(*command, "--url", server.url) == "1 in, 0 out\n"
        *_, answer = server.request("GET", "/api/v1/degree?dataset=fraud.alerts")
        assert json.loads(answer) == {"sources": 1, "targets": 0}
        *_, document = server.request("GET", "/api/v1/openapi.json")
        assert "/api/v1/degree" in json.loads(document)["paths"]


def test_the_graph_stage_finds_the_fact_handler(clone):
    assert python("-c", STORE_TWICE) == "newer\n"


def test_the_table_is_written_by_its_stage_and_listed(clone):
    failed = run_event(["db.a"], ["db.b"], job="nightly") | {"eventType": "FAIL"}
    with serving(clone) as server:
        server.request("POST", "/api/v1/lineage", json.dumps(failed))
        *_, answer = server.request("GET", "/api/v1/failures")
    assert json.loads(answer)["failures"] == [["nightly", failed["run"]["runId"]]]


def test_the_new_files_pass_the_linter(clone):
    shutil.copy(CHECKOUT / "pyproject.toml", clone)
    files = re.findall(r"(?m)^# (streamproc/\S+)$", PAGE)
    assert python("-m", "ruff", "check", *files) == "All checks passed!\n"
