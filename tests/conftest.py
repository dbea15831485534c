import logging
import signal
from pathlib import Path

import pytest
from hypothesis import settings

from tests.broker import Broker, require_java_and_maven

settings.register_profile("repeatable", derandomize=True, deadline=None)
settings.load_profile("repeatable")

# A shell's background job ignores SIGINT, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_itemcollected(item):
    """Lets `-m "not broker"` leave out every test that needs Kafka."""
    if "broker" in getattr(item, "fixturenames", ()):
        item.add_marker("broker")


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
    folder = Path(__file__).resolve().parents[2] / "shared" / "corpus"
    if not folder.is_dir():
        pytest.skip("there is no corpus at ../shared/corpus")
    return folder
