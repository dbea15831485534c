"""`streamproc sinks`: inspect the sinks, and give them commands."""

import asyncio
import logging
from collections.abc import Awaitable, Iterator
from typing import Any, TypeVar

import click
import msgspec
from msgspec.structs import replace

from streamproc.cli.client import QueryClient, deployment_options
from streamproc.cli.options import Group, json_option, yes_option
from streamproc.cli.output import sink_survey
from streamproc.cli.output.exits import FAILED, UNKNOWN, WRONG_USAGE, CommandError
from streamproc.cli.output.sink_status import sink_lines
from streamproc.cli.output.text import counted, say
from streamproc.cli.process import start_logging
from streamproc.cli.sink_delivery import drain
from streamproc.config.settings import Config
from streamproc.config.sinks import Sink
from streamproc.queries.status.sinks import (
    DetailsStatesQuery,
    OrphansQuery,
    SinkJson,
    SinksQuery,
    SinksResponse,
    TargetStatesQuery,
)
from streamproc.sinks.catalog import Catalog, open_catalog
from streamproc.sinks.delivery.lifecycle import SinkCommand, SinkPhase
from streamproc.sinks.delivery.target import TargetState
from streamproc.sinks.errors import SinkError
from streamproc.sinks.survey import CatalogDiff, diff_catalog, preview_delivery
from streamproc.state.folder import open_database

T = TypeVar("T")

_name_argument = click.argument("name", required=False)


@click.group(cls=Group)
def sinks() -> None:
    """Preview, compare, repair or withdraw what catalogs are sent.

    NAME is a sink's name, or else its type. With none, a command takes every sink.
    """


@sinks.command()
@_name_argument
@json_option
@deployment_options
def status(name: str | None, as_json: bool, client: QueryClient, config: Config) -> None:
    """Show each sink's backlog and last error."""
    statuses = client.ask_graph(SinksQuery())
    names = _chosen(name, [each.name for each in statuses])
    chosen = [each for each in statuses if each.name in names]
    if as_json:
        click.echo(msgspec.json.encode(SinksResponse([SinkJson.of(each) for each in chosen])))
    else:
        click.echo("\n".join(line for each in chosen for line in sink_lines(each)))


@sinks.command()
@_name_argument
@json_option
@deployment_options
def plan(name: str | None, as_json: bool, client: QueryClient, config: Config) -> None:
    """Show what would be sent, and how many names the catalog knows.

    It changes nothing. With --json, each sink is a line, which has every item's body.
    """
    max_listed = None if as_json else sink_survey.MAX_LISTED
    failed = False
    for sink in _configured(name, config):
        catalog = open_catalog(sink, config.name)
        targets = _target_states(client, sink, catalog)
        preview = _read_catalog(sink, catalog, preview_delivery(catalog, targets, max_listed))
        if preview is None:
            failed = True
            continue
        if preview.lookup_error is not None:
            failed = True
            _report_unreadable(sink, preview.lookup_error)
        if as_json:
            click.echo(msgspec.json.encode(sink_survey.preview_document(sink, preview)))
        else:
            click.echo("\n".join(sink_survey.preview_lines(sink, preview)))
    raise click.exceptions.Exit(UNKNOWN if failed else 0)


@sinks.command()
@_name_argument
@json_option
@deployment_options
def diff(name: str | None, as_json: bool, client: QueryClient, config: Config) -> None:
    """Read the catalog back, and list what is missing there or extra.

    The exit code is 0 if it equals the graph, 1 if it does not, and 3 if it cannot be read.
    """
    max_listed = None if as_json else sink_survey.MAX_LISTED
    differs = failed = False
    for sink in _configured(name, config):
        found = _diff(client, sink, open_catalog(sink, config.name), max_listed)
        if found is None:
            failed = True
            continue
        if found.survey.entries:
            differs = True
        if as_json:
            click.echo(msgspec.json.encode(sink_survey.diff_document(sink, found)))
        else:
            click.echo("\n".join(sink_survey.diff_lines(sink, found)))
    if differs:
        raise click.exceptions.Exit(FAILED)
    raise click.exceptions.Exit(UNKNOWN if failed else 0)


@sinks.command()
@_name_argument
@deployment_options
def repair(name: str | None, client: QueryClient, config: Config) -> None:
    """Mend what differs in the catalog, and send again what it refused."""
    _apply_command("repair", name, client, config)


@sinks.command()
@_name_argument
@deployment_options
def confirm(name: str | None, client: QueryClient, config: Config) -> None:
    """Send the removals that the deletion limit holds, and let items in earlier catalogs stay."""
    _apply_command("confirm", name, client, config)


@sinks.command()
@_name_argument
@yes_option
@deployment_options
def withdraw(name: str | None, yes: bool, client: QueryClient, config: Config) -> None:
    """Remove all that streamproc wrote to the catalog, and stop sending.

    It says how much would go, and changes nothing without --yes. `sinks resume` undoes it.
    """
    if yes:
        _apply_command("withdraw", name, client, config)
        return
    items = {each.name: each.progress.items for each in client.ask_graph(SinksQuery())}
    for each in _chosen(name, list(items)):
        click.echo(f"Sink {each} would remove {counted(items[each], 'item')} from its catalog.")
    click.echo("Nothing was changed. To do it, add --yes.")


@sinks.command()
@_name_argument
@deployment_options
def resume(name: str | None, client: QueryClient, config: Config) -> None:
    """Send the whole graph again, after a withdrawal."""
    _apply_command("resume", name, client, config)


def _chosen(name: str | None, names: list[str]) -> list[str]:
    """The named sink, or all of them if none is named."""
    if not names:
        raise CommandError("there is no sink; give a --config that has [[sinks]]", WRONG_USAGE)
    if name is not None and name not in names:
        raise CommandError(f'there is no sink "{name}", only {", ".join(names)}', WRONG_USAGE)
    return [name] if name else names


def _configured(name: str | None, config: Config) -> list[Sink]:
    names = _chosen(name, [sink.name for sink in config.sinks])
    return [sink for sink in config.sinks if sink.name in names]


def _target_states(client: QueryClient, sink: Sink, catalog: Catalog[Any]) -> Iterator[TargetState]:
    client.require_scrubbed()  # the keys of old items spell out their names
    query = TargetStatesQuery(
        sink.name, catalog.wants_columns, b"", catalog.wants_jobs, catalog.wants_namesakes
    )
    yield from _pages(client, query)
    if catalog.wants_details:
        yield from _pages(client, DetailsStatesQuery(sink.name))


def _pages(
    client: QueryClient, query: TargetStatesQuery | DetailsStatesQuery
) -> Iterator[TargetState]:
    start: bytes | None = b""
    while start is not None:
        page = client.ask_graph(replace(query, start=start))
        if not page.is_settled:
            raise CommandError(
                "the graph is being rebuilt or is catching up; ask again later", UNKNOWN
            )
        yield from page.targets
        start = page.next


def _diff(
    client: QueryClient, sink: Sink, catalog: Catalog[Any], max_listed: int | None
) -> CatalogDiff | None:
    def orphans_among(item_keys: list[str]) -> list[str]:
        return client.ask_graph(OrphansQuery(sink.name, item_keys))

    targets = _target_states(client, sink, catalog)
    return _read_catalog(sink, catalog, diff_catalog(catalog, targets, orphans_among, max_listed))


def _read_catalog(sink: Sink, catalog: Catalog[Any], survey: Awaitable[T]) -> T | None:
    """Run a survey and close the catalog. If the catalog fails, say so and return None."""

    async def main() -> T:
        try:
            return await survey
        finally:
            await catalog.close()

    try:
        return asyncio.run(main())
    except SinkError as error:
        _report_unreadable(sink, error)
        return None


def _report_unreadable(sink: Sink, error: SinkError) -> None:
    say(f"Sink {sink.name} cannot be read: {error}")


def _apply_command(
    command: SinkCommand, name: str | None, client: QueryClient, config: Config
) -> None:
    """Queue the command on a server, or carry it out now on a state directory."""
    statuses = client.ask_graph(SinksQuery())
    known = [each.name for each in statuses if each.phase is not SinkPhase.NOT_CONFIGURED]
    if client.url:
        for each in _chosen(name, known):
            client.post(f"/api/v1/sinks/{each}/{command}")
            click.echo(f"Sink {each} has the order to {command}. `sinks status` shows how it goes.")
        return
    start_logging(config, logging.WARNING)
    with open_database(client.state, config.worker.memory_mb) as database:
        raise click.exceptions.Exit(drain(config, _configured(name, config), database, command))
