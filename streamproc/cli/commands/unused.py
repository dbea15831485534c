"""`streamproc unused`."""

import click
import msgspec

from streamproc.cli.client import QueryClient, client_options, warn_if
from streamproc.cli.options import TIME, json_option
from streamproc.cli.output.exits import UNKNOWN
from streamproc.cli.output.text import counted, dataset_label, faint, say
from streamproc.config.settings import Config
from streamproc.model.times import format_time
from streamproc.queries.datasets.unused import Unused, UnusedQuery, watch_as_json


@click.command()
@click.option("--since", type=TIME, help="Count only runs and reads since then, such as 30d.")
@json_option
@client_options
def unused(since: int | None, as_json: bool, client: QueryClient, config: Config) -> None:
    """List the datasets that are written and never read.

    The exit code is 3 if reads were not watched throughout --since.
    """
    page = client.ask_graph(UnusedQuery(since))
    warn_if(page.unsettled)
    watch = watch_as_json(since, page.watch)
    found = page.datasets
    while page.next is not None:
        page = client.ask_graph(UnusedQuery(since, page.next))
        found += page.datasets
    if as_json:
        click.echo(msgspec.json.encode(watch | {"datasets": [each.as_json() for each in found]}))
    else:
        window = "ever" if since is None else f"since {format_time(since)}"
        for each in found:
            click.echo(_line(each))
        click.echo(f"{counted(len(found), 'dataset')} written, and not read {window}.")
        if watch["watching_since"]:
            first, last = watch["watching_since"], watch["latest_run"]
            click.echo(f"Watching since {first}; the latest run was at {last}.")
    if not watch["watched_throughout"]:
        say("warning: reads were not watched throughout that time, so some of these may be in use.")
        raise click.exceptions.Exit(UNKNOWN)


def _line(each: Unused) -> str:
    written = f"written {format_time(each.written_ms) or 'at no stated time'}"
    read = "never read" if each.read_ms is None else f"last read {format_time(each.read_ms)}"
    return f"{dataset_label(each.dataset)}  {faint(f'{written}, {read}')}"
