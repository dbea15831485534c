"""`streamproc edges`: the whole graph, printed as its pages arrive."""

from collections.abc import Iterator
from itertools import chain

import click
import msgspec

from streamproc.cli.client import (
    QueryClient,
    client_options,
    warn_if_history_is_lost,
    warn_if_unsettled,
)
from streamproc.cli.options import at_option, json_option
from streamproc.cli.output.exits import UNKNOWN
from streamproc.cli.output.files import print_lines
from streamproc.cli.output.formats import OutputFormat, chosen_format, format_option, print_export
from streamproc.cli.output.text import dataset_label, jobs_label
from streamproc.config.settings import Config
from streamproc.model.edges import Edge
from streamproc.queries.graph.edges import EdgePage, EdgesQuery
from streamproc.queries.responses import EdgeJson
from streamproc.render.formats import export_edges


@click.command()
@at_option
@format_option
@json_option
@client_options
def edges(
    at_ms: int | None, form: OutputFormat | None, as_json: bool, client: QueryClient, config: Config
) -> None:
    """Print the graph, an edge a line.

    The edges are sorted by target and then source. The default format is JSON Lines.
    """
    form = chosen_format(form, as_json, "json")
    first = client.ask_graph(EdgesQuery(at_ms=at_ms))
    warn_if_unsettled(first.unsettled)
    warn_if_history_is_lost(first.lost_until_ms)
    pages = _pages_from(first, at_ms, client)
    if form == "json":
        for page in pages:
            print_lines(msgspec.json.encode(EdgeJson.of(edge)) for edge in page)
    elif form == "text":
        for edge in chain.from_iterable(pages):
            ends = f"{dataset_label(edge.source)} → {dataset_label(edge.target)}"
            click.echo(f"{ends}  {jobs_label(edge.jobs)}")
    else:
        print_export(export_edges(form, chain.from_iterable(pages)))
    if first.lost_until_ms is not None:
        raise click.exceptions.Exit(UNKNOWN)


def _pages_from(page: EdgePage, at_ms: int | None, client: QueryClient) -> Iterator[list[Edge]]:
    yield page.edges
    while page.next is not None:
        page = client.ask_graph(EdgesQuery(page.next, at_ms=at_ms))
        yield page.edges
