"""`streamproc state`, which exports and imports backups, and repairs a folder or a fleet."""

import asyncio
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

import click

from streamproc.cli.credentials import check_url, credential_options
from streamproc.cli.options import (
    Group,
    config_option,
    config_path,
    state_option,
    url_option,
    was_typed,
    yes_option,
)
from streamproc.cli.output.exits import UNKNOWN, CommandError
from streamproc.cli.output.text import counted, printable
from streamproc.config.settings import Config
from streamproc.model.lanes import DEAD_LETTER_LANE
from streamproc.operations.backup.export import EXPORT_PATH, export_state, save_export
from streamproc.operations.backup.import_ import import_state
from streamproc.operations.backup.import_plan import EdgePolicy, ImportPlan
from streamproc.operations.remote import Credentials, Server, ServerError
from streamproc.operations.rewind.request import RewindRefused
from streamproc.state.offsets import LanePosition
from streamproc.state.repair import repair

_EDGE_STEPS = {
    EdgePolicy.KEEP: "Keep the published edges and their versions. The next start publishes the "
    "difference.",
    EdgePolicy.COPY: "Copy the edges with their versions and history. None is published again.",
    EdgePolicy.REPUBLISH: "The edges topic is empty, so the next start publishes the whole "
    "graph, from version 1.",
}


@click.group(cls=Group)
def state() -> None:
    """Back up or restore every table, or repair a folder or a fleet.

    Export and import work on the folder of --state, or else on the fleet of --config. Export
    also takes the --url of a running `serve`.
    """


@state.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@state_option(required=False)
@url_option
@credential_options
@config_option
def export(
    file: Path, config: Config, state: Path | None, url: str | None, credentials: Credentials
) -> None:
    """Write all tables and positions to FILE.

    --url needs the admin token, and its variable applies only with no --state or --config. A
    fleet refuses it: stop its workers, and give --config. FILE may hold secrets: dead letters and
    unfinished chunks are in it as they arrived.
    """
    if was_typed("url") and was_typed("state"):
        raise click.UsageError("Give --state or --url, not both.")
    if url is not None and (was_typed("url") or not (state or config_path())):
        check_url(url)
        try:
            done = save_export(Server(url, credentials).download(EXPORT_PATH), file)
        except ServerError as error:
            raise CommandError(f"{error}\nNothing was written.") from None
    else:
        done = asyncio.run(export_state(config, state, file))
    _print(f"Exported {counted(done.rows, 'row')} of {counted(done.lanes, 'lane')} to {file}.")
    if done.waiting:
        _print(f"That includes {counted(done.waiting, 'message')} that waited between stages.")
    if done.old_items:
        _print(
            f"It leaves out {counted(done.old_items, 'item')} that sinks sent under names with "
            "credentials. Let the sinks deliver from this state, which removes or renames those."
        )
    _print("It may hold secrets: dead letters and unfinished chunks are in it as they arrived.")


@state.command("import")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@yes_option
@state_option(required=False)
@config_option
def import_(file: Path, config: Config, state: Path | None, yes: bool) -> None:
    """Replace all tables and positions with those in FILE.

    It prints its plan, and changes nothing without --yes. Stop every worker first.
    If it is interrupted, run it again.
    """

    def show(plan: ImportPlan) -> None:
        target = f"the folder {state}" if state else f'the fleet "{config.name}"'
        made = datetime.fromtimestamp(plan.header.time_ms // 1000, UTC)
        origin = f'the fleet "{plan.header.name}"' if plan.header.from_fleet else "a folder"
        _print(f"Import {file}, made of {origin} at {made:%Y-%m-%d %H:%M:%S} UTC, into {target}:")
        for step in _steps(plan):
            _print(f"  {step}")

    asyncio.run(import_state(config, state, file, show, apply=yes))
    _print("Imported." if yes else "Nothing was changed. To do this, add --yes.")


@state.command("repair")
@yes_option
@state_option(required=True)
def repair_(state: Path, yes: bool) -> None:
    """Check a folder, and save what is readable if it is damaged.

    It prints what is lost, and changes nothing without --yes. The damaged files are kept in the
    folder. It exits with 3 if anything is lost.
    """
    done = repair(state, apply=yes)
    if done is None:
        _print(f"The state in {state} is intact. Nothing was changed.")
        return
    _print(f"The state in {state} is damaged: {done.damage}.")
    _print(f"{counted(done.rows, 'row')} can be saved.")
    lost = [*done.losses, *done.holes]
    _print("Lost:" if lost else "Nothing is lost.")
    for loss in lost:
        _print(f"  {loss}")
    if done.holes:
        _print("The tables may now disagree, and answers be wrong. Prefer a backup.")
    if done.note:
        _print(f"After the repair, {done.note.remedy}.")
        _print("Until then, `check` and `unused` answer unknown.")
    if done.kept_in:
        _print(f"Repaired. The damaged files are kept in {done.kept_in}.")
    else:
        _print("Nothing was changed. To do this, add --yes.")
    if lost:
        click.get_current_context().exit(UNKNOWN)


@state.command()
@click.argument(
    "folders",
    metavar="[DIR]...",
    nargs=-1,
    type=click.Path(exists=True, file_okay=False, path_type=Path),
)
@yes_option
@config_option
def salvage(folders: tuple[Path, ...], config: Config, yes: bool) -> None:
    """Bring a fleet back after Kafka has lost some of its topics.

    Each DIR is a worker's state directory, which may have a copy of a lost lane. It is only read.
    The command prints its plan, and changes nothing without --yes. Stop every worker first.
    If it is interrupted, run it again.
    """
    try:
        asyncio.run(_salvage(config, folders, yes=yes))
    except RewindRefused as error:
        raise CommandError(str(error)) from None


async def _salvage(config: Config, folders: tuple[Path, ...], *, yes: bool) -> None:
    from streamproc.operations.salvage.plan import missing_topics, open_salvage

    _print(f'Plan for the fleet "{config.name}":')
    if missing := await missing_topics(config):
        _print(f"  Create the missing topics: {', '.join(missing)}.")
        if not yes:
            _print("Nothing was changed. To do this and salvage their lanes, add --yes.")
            return
    async with open_salvage(config, folders, apply=yes) as (plan, lanes):
        for line in plan.lines:
            _print(f"  {line}")
        if not plan.steps:
            _print("No lane has lost its state or its messages.")
        elif not yes:
            _print("Nothing was changed. To do this, stop every worker and add --yes.")
        else:
            for step in plan.steps:
                await step(lanes)
            _print("Done. Start the workers.")


def _steps(plan: ImportPlan) -> Iterator[str]:
    if not plan.exists:
        yield "Create it."
    yield f"Replace its tables, with runs and claims in {counted(plan.jobs_lanes, 'jobs lane')}."
    for move in plan.moves:
        before = _describe_position(move.before)
        after = _describe_position(move.after)
        if before != after:
            yield f"Move {move.lane} from {before} to {after}."
    for lane in plan.left_out:
        if lane == DEAD_LETTER_LANE:
            yield "Leave out the folder's dead letters: a fleet keeps its own in a topic."
        else:
            yield f"Leave out {lane}, which the fleet does not read. Its claims are imported."
    for topic in plan.unread:
        yield f'No source here is "{topic}", so whatever still waits in it will not be read.'
    yield _EDGE_STEPS[plan.edges]


def _describe_position(position: LanePosition | None) -> str:
    if position is None or position.offset is None:
        return "the start"
    return f'offset {position.offset} of "{position.topic}"'


def _print(line: str) -> None:
    click.echo(printable(line))
