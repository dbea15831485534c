"""`streamproc edges`."""

import click
import msgspec

from streamproc.cli.asking import Where, where_options
from streamproc.cli.outputs import print_lines
from streamproc.cli.reading import warn_if
from streamproc.config.settings import Config
from streamproc.queries.graph_questions import EdgesQuestion


@click.command()
@where_options
@click.option("--json", is_flag=True, expose_value=False, help="Accepted; the output is JSON.")
def edges(where: Where, config: Config) -> None:
    """Print the current graph as JSON Lines, sorted by target and then source."""
    page = where.ask_graph(EdgesQuestion())
    warn_if(page.unsettled)
    while True:
        print_lines(msgspec.json.encode(edge.as_json()) for edge in page.edges)
        if page.next is None:
            return
        page = where.ask_graph(EdgesQuestion(page.next))
