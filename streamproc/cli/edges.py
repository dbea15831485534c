"""`streamproc edges`."""

from pathlib import Path

import click
import msgspec

from streamproc.cli.options import config_option, state_option
from streamproc.cli.outputs import print_lines
from streamproc.cli.reading import open_graph
from streamproc.config.settings import Config


@click.command()
@state_option(required=True)
@config_option
@click.option("--json", is_flag=True, expose_value=False, help="Accepted; the output is JSON.")
def edges(state: Path, config: Config) -> None:
    """Print the current graph as JSON Lines, sorted by target and then source."""
    with open_graph(state) as graph:
        print_lines(msgspec.json.encode(edge.as_json()) for edge in graph.edges())
