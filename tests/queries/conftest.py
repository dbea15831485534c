import pytest

from streamproc.config.rules import Naming
from streamproc.config.settings import Config
from streamproc.embedded import open_database
from streamproc.queries.graph import GraphView
from streamproc.stages.graph_tables import GRAPH_LANE
from tests.embedded.events import load


@pytest.fixture
def graph_of():
    with open_database() as database:

        def graph_of(*events, **naming):
            load(database, *events, config=Config(naming=Naming(**naming)))
            return GraphView(database.lane(GRAPH_LANE))

        yield graph_of
