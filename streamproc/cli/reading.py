"""What the commands that read the graph share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from streamproc.cli.exits import Failure
from streamproc.queries.graph import GraphView
from streamproc.queries.status import graph_is_elsewhere
from streamproc.stages.graph_tables import GRAPH_LANE
from streamproc.state.rocks import Database
from streamproc.state.store import Store

RE_RESOLVING = (
    "The graph is being re-resolved under changed rules, so some edges still follow the old ones. "
    "If nothing is running on this state, `run` with its --state and --config finishes that."
)


@contextmanager
def open_graph_lane(state: Path) -> Iterator[Store]:
    """Read-only, so that it works while another process writes."""
    with Database(state, read_only=True) as database:
        if graph_is_elsewhere(database):
            raise Failure(f"{state} is the folder of a worker that does not hold the graph")
        lane = database.lane(GRAPH_LANE)
        if GraphView(lane).is_re_resolving():
            click.echo(f"{click.style('warning:', fg='yellow')} {RE_RESOLVING}", err=True)
        yield lane


@contextmanager
def open_graph(state: Path) -> Iterator[GraphView]:
    with open_graph_lane(state) as lane:
        yield GraphView(lane)
