"""`streamproc search`."""

from collections.abc import Iterator
from typing import get_args

import click

from streamproc.cli.client import QueryClient, client_options, warn_if_unsettled
from streamproc.cli.output.exits import UNKNOWN
from streamproc.cli.output.formats import OutputFormat, answer_options, print_answer
from streamproc.cli.output.text import counted, faint, printable
from streamproc.config.settings import Config
from streamproc.queries.search import Kind, SearchParameters, SearchResponse, get_search


@click.command()
@click.argument("text", nargs=-1, required=True)
@click.option(
    "--kind", "kinds", multiple=True, type=click.Choice(get_args(Kind)), help="Find only these."
)
@click.option(
    "--limit",
    type=click.IntRange(1, 1_000),
    default=20,
    show_default=True,
    help="Show at most this many.",
)
@answer_options
@client_options
def search(
    text: tuple[str, ...],
    kinds: tuple[Kind, ...],
    limit: int,
    form: OutputFormat,
    client: QueryClient,
    config: Config,
) -> None:
    """Find datasets, columns and jobs by part of a name, the best match first."""
    if not (typed := " ".join(text).strip()):
        raise click.UsageError("TEXT cannot be empty.")
    parameters = SearchParameters(q=typed, kind=list(kinds), limit=limit)
    found: SearchResponse = client.call(get_search, parameters)
    warn_if_unsettled(found.unsettled)
    print_answer(found, form, _text(found))
    if found.cut:
        totals = ", ".join(counted(found.totals[kind], kind) for kind in found.cut)
        click.echo(f"More match: about {totals}. Type more, or raise --limit.", err=True)
    for lane, why in found.unavailable.items():
        click.echo(printable(f"Warning: the lane {lane} is unavailable: {why}"), err=True)
    if found.unavailable:
        raise click.exceptions.Exit(UNKNOWN)


def _text(found: SearchResponse) -> Iterator[str]:
    for each in found.matches:
        name = f"{each.name}.{each.column}" if each.column else each.name
        notes = (f"  at {each.path}" if each.path else "") + ("  (dropped)" if each.dropped else "")
        yield f"{each.kind:<7}  {printable(name + notes)}  {faint(each.namespace)}"
    if not found.matches:
        yield "Nothing matches."
