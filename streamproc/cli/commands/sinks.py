"""`streamproc sinks`."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import Any

import click
import msgspec

from streamproc.cli.client import QueryClient, client_options
from streamproc.cli.commands import sink_survey
from streamproc.cli.commands.sink_survey import LISTED, Survey
from streamproc.cli.options import Group, json_option, yes_option
from streamproc.cli.output.exits import FAILED, UNKNOWN, WRONG_USAGE, CommandError
from streamproc.cli.output.summary import sink_lines
from streamproc.cli.output.text import counted, say
from streamproc.cli.process import start_logging
from streamproc.cli.sink_delivery import drain
from streamproc.config.settings import Config
from streamproc.config.sinks import Sink
from streamproc.queries.status.sinks import SinksQuery
from streamproc.sinks.catalog import Catalog, open_catalog
from streamproc.sinks.delivery.queue import SinkCommand
from streamproc.sinks.errors import SinkError
from streamproc.state.folder import open_database

_Look = Callable[[QueryClient, str, Catalog[Any], Survey], Awaitable[None]]

_name_argument = click.argument("name", required=False)


@click.group(cls=Group)
def sinks() -> None:
    """Preview, compare, repair or withdraw what catalogs are sent.

    NAME is a sink's name, or else its type. With none, a command takes every sink.
    """


@sinks.command()
@_name_argument
@json_option
@client_options
def status(name: str | None, as_json: bool, client: QueryClient, config: Config) -> None:
    """Show each sink's backlog and last error."""
    every = client.ask_graph(SinksQuery())
    names = _chosen(name, [each.name for each in every])
    chosen = [each for each in every if each.name in names]
    if as_json:
        click.echo(msgspec.json.encode({"sinks": [each.as_json() for each in chosen]}))
    else:
        click.echo("\n".join(line for each in chosen for line in sink_lines(each)))


@sinks.command()
@_name_argument
@json_option
@client_options
def plan(name: str | None, as_json: bool, client: QueryClient, config: Config) -> None:
    """Show what would be sent, and how many names the catalog knows.

    It changes nothing. With --json, each sink is a line, which has every item's body.
    """
    failed = False
    for sink in _configured(name, config):
        catalog, survey = open_catalog(sink, config.name), Survey(None if as_json else LISTED)
        if not _look(sink_survey.plan, client, sink, catalog, survey):
            failed = True
            if not survey.counts["names"]:  # or only the count of known names is lacking
                continue
        if not as_json:
            click.echo("\n".join(sink_survey.plan_lines(sink.name, catalog, survey)))
            continue
        counts = survey.counts
        answer = {
            "sink": sink.name,
            **{kind: counts[kind] for kind in ("add", "update", "remove", "unchanged", "names")},
            "removed_edges": counts["edges"],
            "known_names": sink_survey.known_names(survey),
            "unknown": [entry.item for entry in survey.of_kind("unknown")],
            "writes": [e.as_json("body") for e in survey.of_kind("add", "update", "remove")],
        }
        click.echo(msgspec.json.encode(answer))
    raise click.exceptions.Exit(UNKNOWN if failed else 0)


@sinks.command()
@_name_argument
@json_option
@client_options
def diff(name: str | None, as_json: bool, client: QueryClient, config: Config) -> None:
    """Read the catalog back, and list what is missing there or extra.

    The exit code is 0 if it equals the graph, 1 if it does not, and 3 if it cannot be read.
    """
    differs = failed = False
    for sink in _configured(name, config):
        catalog, survey = open_catalog(sink, config.name), Survey(None if as_json else LISTED)
        if not _look(sink_survey.diff, client, sink, catalog, survey):
            failed = True
            continue
        counts = {kind: survey.counts[kind] for kind in ("items", "missing", "extra")}
        differs |= bool(survey.entries)
        if as_json:
            entries = [entry.as_json("edge") for entry in survey.entries]
            click.echo(msgspec.json.encode({"sink": sink.name, **counts, "differences": entries}))
        else:
            found = f"{counts['missing']:,} missing, {counts['extra']:,} extra"
            heading = f"Sink {sink.name}: {found}, in {counted(counts['items'], 'item')}."
            click.echo("\n".join([heading, *survey.lines("missing", "extra")]))
    raise click.exceptions.Exit(FAILED if differs else UNKNOWN if failed else 0)


@sinks.command()
@_name_argument
@client_options
def repair(name: str | None, client: QueryClient, config: Config) -> None:
    """Mend what differs in the catalog, and send again what it refused."""
    _give("repair", name, client, config)


@sinks.command()
@_name_argument
@client_options
def confirm(name: str | None, client: QueryClient, config: Config) -> None:
    """Send the removals that the brake holds."""
    _give("confirm", name, client, config)


@sinks.command()
@_name_argument
@yes_option
@client_options
def withdraw(name: str | None, yes: bool, client: QueryClient, config: Config) -> None:
    """Remove all that streamproc wrote to the catalog, and stop sending.

    It says how much would go, and changes nothing without --yes. `sinks resume` undoes it.
    """
    if yes:
        return _give("withdraw", name, client, config)
    every = {each.name: each.progress.items for each in client.ask_graph(SinksQuery())}
    for each in _chosen(name, list(every)):
        click.echo(f"Sink {each} would remove {counted(every[each], 'item')} from its catalog.")
    return click.echo("Nothing was changed. To do it, add --yes.")


@sinks.command()
@_name_argument
@client_options
def resume(name: str | None, client: QueryClient, config: Config) -> None:
    """Send the whole graph again, after a withdrawal."""
    _give("resume", name, client, config)


def _chosen(name: str | None, names: list[str]) -> list[str]:
    if not names:
        raise CommandError("there is no sink; give a --config that has [[sinks]]", WRONG_USAGE)
    if name is not None and name not in names:
        raise CommandError(f'there is no sink "{name}", only {", ".join(names)}', WRONG_USAGE)
    return [name] if name else names


def _configured(name: str | None, config: Config) -> list[Sink]:
    names = _chosen(name, [sink.name for sink in config.sinks])
    return [sink for sink in config.sinks if sink.name in names]


def _look(
    look: _Look, client: QueryClient, sink: Sink, catalog: Catalog[Any], survey: Survey
) -> bool:
    async def main() -> None:
        try:
            await look(client, sink.name, catalog, survey)
        finally:
            await catalog.close()

    try:
        asyncio.run(main())
    except SinkError as error:
        say(f"Sink {sink.name} cannot be read: {error}")
        return False
    return True


def _give(order: SinkCommand, name: str | None, client: QueryClient, config: Config) -> None:
    known = [each.name for each in client.ask_graph(SinksQuery())]
    if client.url:
        for each in _chosen(name, known):
            client.post(f"/api/v1/sinks/{each}/{order}")
            click.echo(f"Sink {each} has the order to {order}. `sinks status` shows how it goes.")
        return
    start_logging(config, logging.WARNING)
    with open_database(client.state, config.worker.memory_mb) as database:
        raise click.exceptions.Exit(drain(config, _configured(name, config), database, order))
