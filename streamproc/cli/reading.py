"""What the commands that read the graph share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from streamproc.cli.exits import Failure
from streamproc.model.lanes import GRAPH_LANE
from streamproc.queries.graph.questions import Unsettled, unsettled
from streamproc.queries.status.summary import graph_is_elsewhere
from streamproc.state.rocks import Database
from streamproc.state.store import Store

RE_RESOLVING = (
    "The graph is being re-resolved under changed rules, so some edges still follow the old ones. "
    "If nothing is running on this state, `run` with its --state and --config finishes that."
)
REBUILDING = "A rebuild has not caught up yet, so these are the edges as they were before it."


def warn_if(why: Unsettled | None) -> None:
    if why:
        message = REBUILDING if why == "rebuilding" else RE_RESOLVING
        click.echo(f"{click.style('warning:', fg='yellow')} {message}", err=True)


@contextmanager
def open_graph_lane(state: Path) -> Iterator[Store]:
    """Read-only, so that it works while another process writes."""
    with Database(state, read_only=True) as database:
        if graph_is_elsewhere(database):
            raise Failure(f"{state} is the folder of a worker that does not hold the graph")
        lane = database.lane(GRAPH_LANE)
        warn_if(unsettled(lane))
        yield lane
