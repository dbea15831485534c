import logging
import os
import signal

import pytest
from hypothesis import settings

from streamproc import native
from streamproc.config.rules import Naming
from streamproc.config.settings import Config
from streamproc.embedded import open_database
from streamproc.model.lanes import GRAPH_LANE
from streamproc.queries.graph.view import GraphView
from tests.support.answers import Folder
from tests.support.broker import Broker, require_java_and_maven
from tests.support.deployment import Deployment
from tests.support.driver import Lane
from tests.support.paths import CORPUS
from tests.support.runtime_events import load
from tests.support.warehouse import EVENTS

settings.register_profile("repeatable", derandomize=True, deadline=None)
settings.load_profile("repeatable")

# A shell's background job ignores SIGINT, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_itemcollected(item):
    """Lets `-m "not broker"` leave out every test that needs Kafka."""
    if "broker" in getattr(item, "fixturenames", ()):
        item.add_marker("broker")


def pytest_collection_modifyitems(items):
    """Files with broker tests take longest. They start first, so that no process ends alone."""
    long = {item.path for item in items if item.get_closest_marker("broker")}
    items.sort(key=lambda item: item.path not in long)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """In CI, a test of the corpus that skips although the corpus is there counts as failed."""
    report = yield
    must_run = os.environ.get("CI") == "true" and "corpus" in item.fixturenames and CORPUS.is_dir()
    if must_run and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"The corpus is present, and this test skipped: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def own_log_level():
    """A command that runs in this process sets it, and must not silence a later test."""
    yield
    logging.getLogger("streamproc").setLevel(logging.NOTSET)


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """One broker for the whole run. Tests keep apart by the names of their topics."""
    require_java_and_maven()
    broker = Broker(tmp_path_factory.mktemp("kafka"))
    broker.start()
    yield broker
    broker.stop()


@pytest.fixture(scope="session")
def corpus():
    """Real events that are kept beside the checkout, not in it."""
    if not CORPUS.is_dir():
        pytest.skip("there is no corpus at ../shared/corpus")
    return CORPUS


@pytest.fixture
def fleet(broker, tmp_path):
    deployment = Deployment(broker.address, tmp_path)
    yield deployment
    deployment.close()


@pytest.fixture
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("STREAMPROC_STATE", "STREAMPROC_CONFIG", "STREAMPROC_COMMAND"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def compiled_kernel():
    if native.WHY_OFF:
        end = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        end(f"the kernel is not in use, because {native.WHY_OFF}")


@pytest.fixture
def python_path_alone(monkeypatch):
    """For a test that breaks the Python path on purpose, so that the kernel would differ."""
    monkeypatch.setattr(Lane, "compares_paths", False)


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


@pytest.fixture(scope="module")
def warehouse(tmp_path_factory):
    filled = Folder(tmp_path_factory.mktemp("warehouse"))
    filled.run(*EVENTS)
    return filled


@pytest.fixture
def graph_of():
    with open_database() as database:

        def graph_of(*events, **naming):
            load(database, *events, config=Config(naming=Naming(**naming)))
            return GraphView(database.lane(GRAPH_LANE))

        yield graph_of
