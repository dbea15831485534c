"""`streamproc dead-letters`: list, show, purge and replay, on any `DeadLetterStore`."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from streamproc.cli.client import QueryClient, deployment_options
from streamproc.cli.dead_letter_stores import (
    with_store_to_purge,
    with_store_to_read,
    with_store_to_replay,
)
from streamproc.cli.local_run import output_options
from streamproc.cli.options import F, Group, config_option, json_option, state_option, yes_option
from streamproc.cli.output.dead_letters import (
    count_lines,
    list_document,
    list_lines,
    no_match_line,
    purge_lines,
    raw_lines,
    replay_lines,
    why_superseded,
)
from streamproc.cli.output.exits import SOME_REJECTED, WRONG_USAGE, CommandError
from streamproc.cli.output.files import print_json
from streamproc.cli.output.text import say
from streamproc.config.settings import Config
from streamproc.model.dumps import dump_dead_letter
from streamproc.operations.dead_letters.store import (
    DeadLetterFilter,
    DeadLetterStore,
    NoSuchDeadLetter,
    ReplayResult,
    WritableDeadLetterStore,
)
from streamproc.queries.ingest.dead_letters import DeadLetterSummary


class _ListByDefault(Group):
    """A group that runs `list` if no subcommand is named, and takes options before the name."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        index = self._index_of_subcommand(args)
        if index is not None:
            args = [args[index], *args[:index], *args[index + 1 :]]
        elif set(args).isdisjoint(ctx.help_option_names):
            args = ["list", *args]
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except NoSuchDeadLetter as error:
            raise CommandError(str(error)) from None

    def _index_of_subcommand(self, args: list[str]) -> int | None:
        """Find the first argument that is neither an option nor an option's value."""
        options_with_value = {
            name
            for command in self.commands.values()
            for parameter in command.params
            if isinstance(parameter, click.Option) and not parameter.is_flag
            for name in parameter.opts
        }
        index = 0
        while index < len(args) and args[index].startswith("-"):
            index += 2 if args[index] in options_with_value else 1
        return index if index < len(args) else None


def _filter_options(command: F) -> F:
    """Passes `cause` and `source`."""
    cause = click.option("--cause", metavar="CAUSE", help="Take only the letters with this cause.")
    source = click.option("--source", metavar="NAME", help="Take only this source.")
    return cause(source(command))


def _selection_options(command: F) -> F:
    """Passes `ids`, `cause`, `source` and `yes`."""
    ids = click.argument("ids", metavar="[ID]...", nargs=-1)
    return ids(_filter_options(yes_option(command)))


@click.group(cls=_ListByDefault)
def dead_letters() -> None:
    """List, show, replay or purge the rejected records.

    They are in the folder of --state, or else on the dead-letter topic of --config. `list`,
    which is the default, and `show` can also ask a server, by --url.
    """


@dead_letters.command("list")
@_filter_options
@json_option
@deployment_options
def list_dead_letters(
    client: QueryClient, config: Config, cause: str | None, source: str | None, as_json: bool
) -> None:
    """Count the dead letters by cause, and list them."""

    async def read(store: DeadLetterStore) -> tuple[list[DeadLetterSummary], Mapping[str, str]]:
        return await store.summaries(), store.unavailable

    summaries, unavailable = with_store_to_read(client, config, read)
    selected = DeadLetterFilter(cause=cause, source=source).select(summaries)
    if summaries and not selected:
        say(no_match_line(summaries))
    if as_json:
        print_json(list_document(selected))
    else:
        click.echo("\n".join(list_lines(selected)))
    if unavailable:
        gaps = "; ".join(f"{part}: {reason}" for part, reason in unavailable.items())
        raise CommandError(f"the list is incomplete: {gaps}")


@dead_letters.command()
@click.argument("dead_letter_id", metavar="ID")
@json_option
@deployment_options
def show(dead_letter_id: str, client: QueryClient, config: Config, as_json: bool) -> None:
    """Print a dead letter's key, headers and value.

    They may hold secrets. With --json, it is a line of a record dump.
    """
    raw = with_store_to_read(client, config, lambda store: store.get(dead_letter_id))
    if as_json:
        print_json(json.loads(dump_dead_letter(raw.dead_letter)))
    else:
        click.echo("\n".join(raw_lines(raw)))


@dead_letters.command()
@_selection_options
@state_option(required=False)
@config_option
def purge(
    ids: Sequence[str],
    state: Path | None,
    config: Config,
    cause: str | None,
    source: str | None,
    yes: bool,
) -> None:
    """Remove dead letters.

    It takes the given IDs, those that --cause and --source choose, or else all. More than one
    needs --yes.
    """

    async def purge_selected(store: WritableDeadLetterStore) -> None:
        selected = DeadLetterFilter(ids, cause, source).select(await store.summaries())
        _require_confirmation(selected, "purge", confirmed=yes)
        result = await store.purge(selected)
        for line in purge_lines(len(selected), result, config):
            say(line)

    with_store_to_purge(state, config, purge_selected)


@dead_letters.command()
@_selection_options
@click.option(
    "--out-of-order", is_flag=True, help="Forward it even after a newer value of its key."
)
@output_options
@state_option(required=False)
@config_option
def replay(
    ids: Sequence[str],
    state: Path | None,
    config: Config,
    cause: str | None,
    source: str | None,
    yes: bool,
    out_of_order: bool,
    records_out: Path | None,
    dead_letters_out: Path | None,
) -> None:
    """Process dead letters again, once their cause is mended.

    It takes the given IDs, those that --cause and --source choose, or else all. More than one
    needs --yes. One that fails again stays in the list.

    With --state, edge changes go to stdout, as from `run`. Otherwise the letters go through
    the intake topic, to the fleet.
    """

    async def replay_selected(store: WritableDeadLetterStore) -> tuple[ReplayResult, int]:
        selected = DeadLetterFilter(ids, cause, source).select(await store.summaries())
        _require_confirmation(selected, "replay", confirmed=yes)
        newer = {} if out_of_order else await store.superseded(selected)
        replayable = []
        for summary in selected:
            if not summary.replayable:
                say(f"{summary.id} is not replayed: {summary.why_not_replayable}")
            elif summary.origin in newer:
                say(f"{summary.id} is not replayed: {why_superseded(newer[summary.origin])}")
            else:
                replayable.append(summary)
        return await store.replay(replayable), len(selected) - len(replayable)

    result, skipped = with_store_to_replay(
        state, config, replay_selected, records_out=records_out, dead_letters_out=dead_letters_out
    )
    click.echo("\n".join(replay_lines(result, config)), err=True)
    if result.any_rejected or skipped:
        raise click.exceptions.Exit(SOME_REJECTED)


def _require_confirmation(
    selected: Sequence[DeadLetterSummary], verb: str, *, confirmed: bool
) -> None:
    """Refuse to change more than one dead letter without --yes, and show what was selected."""
    if len(selected) > 1 and not confirmed:
        click.echo("\n".join(count_lines(selected)), err=True)
        raise CommandError(f"nothing was changed; add --yes to {verb} all these", WRONG_USAGE)
