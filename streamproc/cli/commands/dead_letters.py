"""`streamproc dead-letters`"""

import json
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from streamproc.cli.client import QueryClient, client_options
from streamproc.cli.commands import dead_letters_remote
from streamproc.cli.local_run import Delivery, open_embedded, output_options
from streamproc.cli.options import F, Group, config_option, json_option, state_option, yes_option
from streamproc.cli.output.dead_letters import count_lines, letter_lines
from streamproc.cli.output.exits import SOME_REJECTED, WRONG_USAGE, CommandError
from streamproc.cli.output.progress import ProgressBar
from streamproc.cli.output.summary import totals_lines
from streamproc.cli.output.text import counted, printable, say
from streamproc.cli.process import MAY_OVERWRITE, on_kafka, print_json
from streamproc.config.settings import Config
from streamproc.embedded.runtime import Runtime
from streamproc.model.dumps import dump_dead_letter
from streamproc.model.records import DeadLetter
from streamproc.operations.dead_letters.folder import Folder
from streamproc.runtime.dead_letters import (
    DeadLetterFilter,
    DeadLetterSummary,
    NoSuchDeadLetter,
    letter_as_json,
)
from streamproc.state.folder import open_database
from streamproc.state.rocks import Database

if TYPE_CHECKING:
    from streamproc.kafka.admin import Admin
    from streamproc.kafka.writer import Writer
    from streamproc.operations.dead_letters.topic import Topic

T = TypeVar("T")


class _ListByDefault(Group):
    """Options may stand before the subcommand as well as after it."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        at = 0
        while at < len(args) and args[at].startswith("-"):
            at += 2 if args[at] in _TAKE_A_VALUE else 1
        if at < len(args):
            args = [args[at], *args[:at], *args[at + 1 :]]
        elif not {*args} & {*ctx.help_option_names}:
            args = ["list", *args]
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except NoSuchDeadLetter as error:
            raise CommandError(str(error)) from None


_TAKE_A_VALUE = (
    "--state",
    "--url",
    "--token-file",
    "--config",
    "--cause",
    "--source",
    "--records-out",
    "--dead-letters-out",
)


def _filters(command: F) -> F:
    cause = click.option("--cause", metavar="CAUSE", help="Take only the letters with this cause.")
    return cause(click.option("--source", metavar="NAME", help="Take only this source.")(command))


def _acts(command: F) -> F:
    return click.argument("ids", metavar="[ID]...", nargs=-1)(_filters(yes_option(command)))


@click.group(cls=_ListByDefault)
def dead_letters() -> None:
    """List, show, replay or purge the rejected records.

    They are in the folder of --state, or else on the dead-letter topic of --config. `list`,
    which is the default, and `show` can also ask a server, by --url.
    """


@dead_letters.command("list")
@_filters
@json_option
@client_options
def list_letters(
    client: QueryClient, config: Config, cause: str | None, source: str | None, as_json: bool
) -> None:
    """Count the dead letters by cause, and list them."""

    async def listed(topic: "Topic") -> list[DeadLetterSummary]:
        return topic.letters

    unavailable: dict[str, str] = {}
    if client.url:
        letters, unavailable = dead_letters_remote.all_listed(client)
    else:
        letters = _readable(client.state).letters if client.state else _on_topic(config, listed)
    chosen = DeadLetterFilter((), cause, source).among(letters)
    if letters and not chosen:
        known = sorted({f'"{letter.cause}" from "{letter.source}"' for letter in letters})
        say(f"None matches that filter. There are: {', '.join(known)}.")
    if as_json:
        causes = dict(Counter(letter.cause for letter in chosen).most_common())
        print_json({"causes": causes, "letters": [*map(letter_as_json, chosen)]})
    else:
        click.echo("\n".join(count_lines(chosen)))
        for index, letter in enumerate(chosen):
            line = f"{letter.id}  {letter.origin}  {letter.cause}: {letter.message}"
            click.echo("\n" * (index == 0) + printable(line))
    if unavailable:
        gaps = "; ".join(f"{place}: {why}" for place, why in unavailable.items())
        raise CommandError(f"the list is incomplete: {gaps}")


@dead_letters.command()
@click.argument("letter_id", metavar="ID")
@json_option
@client_options
def show(letter_id: str, client: QueryClient, config: Config, as_json: bool) -> None:
    """Print a dead letter's key, headers and value.

    They may hold secrets. With --json, it is a line of a record dump.
    """
    choice = DeadLetterFilter([letter_id])

    async def read(topic: "Topic") -> list[tuple[DeadLetterSummary, DeadLetter]]:
        return [found async for found in topic.contents(choice.among(topic.letters))]

    if client.url:
        found = [dead_letters_remote.content(client, letter_id)]
    elif client.state:
        folder = _readable(client.state)
        found = [(each, c) for each in choice.among(folder.letters) if (c := folder.content(each))]
    else:
        found = _on_topic(config, read)
    if not found:
        raise CommandError(f"{letter_id} has just expired")
    if as_json:
        print_json(json.loads(dump_dead_letter(found[0][1])))
    else:
        click.echo("\n".join(letter_lines(*found[0])))


@dead_letters.command()
@_acts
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
    choose = partial(_confirmed, DeadLetterFilter(ids, cause, source), "purge", yes)

    async def on_topic(topic: "Topic", writer: "Writer") -> None:
        chosen = choose(topic.letters)
        left, may_delete = await topic.purge(chosen, writer) if chosen else (0, True)
        say(f"Purged {counted(len(chosen), 'dead letter')}.")
        if left:
            why = "Kafka deletes only from the start of a partition, and letters before them stay"
            if not may_delete:
                why = "this client may not delete records there"
            say(
                f"The bytes of {left:,} are still in {config.kafka.dead_letter_topic}, marked as "
                f"purged, until its retention ends: {why}."
            )

    if not state:
        _changing_topic(config, on_topic)
        return
    _must_exist(state)
    with open_database(state, config.worker.memory_mb) as database:
        folder = Folder(database)
        folder.purge(chosen := choose(folder.letters))
    say(f"Purged {counted(len(chosen), 'dead letter')}.")


@dead_letters.command()
@_acts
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
    records_out: Path | None,
    dead_letters_out: Path | None,
) -> None:
    """Process dead letters again, once their cause is mended.

    It takes the given IDs, those that --cause and --source choose, or else all. More than one
    needs --yes. One that fails again stays in the list.

    With --state, edge changes go to stdout, as from `run`. Otherwise the letters go through
    the intake topic, to the fleet.
    """
    skipped: list[DeadLetterSummary] = []

    def choose(letters: Sequence[DeadLetterSummary]) -> list[DeadLetterSummary]:
        chosen = _confirmed(DeadLetterFilter(ids, cause, source), "replay", yes, letters)
        skipped.extend(letter for letter in chosen if letter.not_replayable)
        for letter in skipped:
            say(f"{letter.id} is not replayed: {letter.not_replayable}")
        return [letter for letter in chosen if not letter.not_replayable]

    async def on_topic(topic: "Topic", writer: "Writer") -> None:
        chosen = choose(topic.letters)
        forwarding = {each.id for each in config.sources if each.records_topic}
        if any(letter.source in forwarding for letter in chosen):
            say(f"A replayed record {MAY_OVERWRITE}.")
        sent = counted(await topic.replay(chosen, writer), "dead letter")
        say(f"Sent {sent} to {config.intake.topic}. One that fails again returns to the list.")

    failed = 0
    if state:
        _must_exist(state)
        with open_embedded(config, state, (), records_out, dead_letters_out) as (database, files):
            delivery = Delivery(ProgressBar(None), *files, keeps_state=True)
            folder, runtime = Folder(database), Runtime(database, config, delivery)
            folder.replay(choose(folder.letters), runtime)
        click.echo("\n".join(totals_lines(runtime.totals)), err=True)
        failed = delivery.dead_letters
    elif records_out or dead_letters_out:
        raise click.UsageError("The output files go with --state. A fleet writes to its topics.")
    else:
        _changing_topic(config, on_topic)
    if failed or skipped:
        raise click.exceptions.Exit(SOME_REJECTED)


def _confirmed(
    choice: DeadLetterFilter, verb: str, yes: bool, letters: Sequence[DeadLetterSummary]
) -> list[DeadLetterSummary]:
    chosen = choice.among(letters)
    if len(chosen) > 1 and not yes:
        click.echo("\n".join(count_lines(chosen)), err=True)
        raise CommandError(f"nothing was changed; add --yes to {verb} all these", WRONG_USAGE)
    return chosen


def _must_exist(state: Path) -> None:
    Database(state, read_only=True).close()  # a mistyped folder must not become a new state


def _readable(state: Path) -> Folder:
    database = click.get_current_context().with_resource(Database(state, read_only=True))
    if database.is_replica():
        raise CommandError(
            f"{state} is a worker's folder, and a fleet's dead letters are on its topic; give "
            "--config without --state",
            WRONG_USAGE,
        )
    return Folder(database)


def _on_topic(config: Config, work: Callable[["Topic"], Awaitable[T]]) -> T:
    from streamproc.operations.dead_letters.topic import Topic

    async def read(admin: "Admin") -> T:
        await (topic := Topic(config, admin)).read()
        return await work(topic)

    return on_kafka(config, read)


def _changing_topic(config: Config, work: Callable[["Topic", "Writer"], Awaitable[None]]) -> None:
    from streamproc.kafka.topic_specs import TopicNames
    from streamproc.kafka.writer import open_writer
    from streamproc.operations.dead_letters.topic import Topic

    async def change(admin: "Admin") -> None:
        # The writer comes first: it fences another such command, whose markers are then read.
        async with open_writer(config.kafka, TopicNames(config).dead_letter_writer) as writer:
            await (topic := Topic(config, admin)).read()
            await work(topic, writer)

    on_kafka(config, change)
