"""`streamproc goals`."""

import asyncio
import math
import signal
import time
from collections.abc import Callable
from functools import wraps
from typing import Any, NoReturn
from urllib.parse import urlencode

import click
import msgspec
from msgspec.structs import asdict

from streamproc.cli.client import HttpStatusError, QueryClient, deployment_options
from streamproc.cli.goal_selection import GoalSelection, track_file
from streamproc.cli.options import Group, json_option
from streamproc.cli.output.exits import FAILED, SIGNALLED, UNKNOWN, WRONG_USAGE, CommandError
from streamproc.cli.output.goals import execution_line, status_lines, witness_label
from streamproc.cli.output.text import counted, printable, say
from streamproc.config.settings import Config
from streamproc.goals.build_plan import preview_build
from streamproc.goals.builder import Builder
from streamproc.goals.evidence.marks import MarkChoice
from streamproc.goals.evidence.state_reader import EvidenceError
from streamproc.goals.executions import Execution
from streamproc.goals.partitions import WitnessError
from streamproc.goals.responses import GoalStatus, goal_status
from streamproc.goals.tracks import latest_versions, load_track, load_tracks
from streamproc.model.times import Duration, format_time


class _BuildResult(GoalStatus, kw_only=True):
    executions: list[Execution]


_track_option = click.option(
    "--track",
    metavar="FILE|NAME",
    help="The track: a file, or NAME[~USER[~VARIANT]][@VERSION] in goals.tracks.",
)


def _witness_arguments(command: Callable[..., None]) -> Callable[..., None]:
    """Adds GOAL, WITNESS and their options, and turns errors about them into exit codes."""

    @click.argument("goal")
    @click.argument("witness", default="")
    @_track_option
    @deployment_options
    @wraps(command)
    def with_errors(**arguments: Any) -> None:
        try:
            command(**arguments)
        except (KeyError, IndexError):
            raise  # these are LookupErrors too, but they are bugs
        except (LookupError, WitnessError) as error:
            raise CommandError(str(error), WRONG_USAGE) from None
        except EvidenceError as error:
            raise CommandError(f"the answer is unknown: {error}", UNKNOWN) from None

    return with_errors


@click.group(cls=Group)
def goals() -> None:
    """Say whether a partition is ready, and build what is missing.

    A GOAL names a data output, and a track is a file of goals. A WITNESS is one partition of a
    goal, such as dt=20260301,hour=07, or a range, such as dt=20260301..20260307.
    """


@goals.command("list")
@_track_option
@deployment_options
def list_goals(track: str | None, client: QueryClient, config: Config) -> None:
    """Check the tracks, and list their goals."""
    file = track_file(track)
    tracks = [load_track(file)] if file else latest_versions(load_tracks(config.goals.tracks))
    if not tracks:
        raise CommandError("there is no track; give --track FILE, or set goals.tracks", WRONG_USAGE)
    for each in tracks:
        click.echo(f"{click.style(each.id, bold=True)} {each.version}")
        for goal in each.goals:
            line = f"  {goal.name}  {','.join(goal.variables)}  {goal.dataset or ''}"
            click.echo(printable(line.rstrip()))


@goals.command()
@click.option("--wait", is_flag=True, help="Ask again until it is ready.")
@click.option(
    "--timeout", type=Duration, metavar="DURATION", help="With --wait: give up after this."
)
@click.option(
    "--every",
    type=Duration,
    default="5s",
    metavar="DURATION",
    show_default=True,
    help="With --wait: ask this often.",
)
@json_option
@_witness_arguments
def status(
    goal: str,
    witness: str,
    track: str | None,
    as_json: bool,
    wait: bool,
    timeout: Duration | None,
    every: Duration,
    client: QueryClient,
    config: Config,
) -> None:
    """Say whether a witness is ready, stale or not ready, and why.

    The exit code is 0 if it is ready, 1 if it is not, and 3 if the evidence cannot be had. With
    --url and no track of your own, the server's tracks are used.
    """
    if timeout and not wait:
        raise click.UsageError("--timeout goes with --wait.")
    get_status = _status_source(client, config, track, goal, witness)
    result = _wait_until_ready(get_status, timeout, every) if wait else get_status()
    _print_and_exit(result, as_json)


@goals.command()
@click.option(
    "--parallel",
    type=click.IntRange(1, 256),
    default=4,
    show_default=True,
    metavar="N",
    help="Run this many satisfiers at once.",
)
@click.option("--dry-run", is_flag=True, help="List what would be built, in order.")
@json_option
@_witness_arguments
def satisfy(
    goal: str,
    witness: str,
    track: str | None,
    as_json: bool,
    parallel: int,
    dry_run: bool,
    client: QueryClient,
    config: Config,
) -> None:
    """Build what is missing or stale, beginning with what it needs.

    Satisfiers run under this command, and Ctrl-C aborts them. The exit code is that of `status`.
    """
    selection = GoalSelection(client, config, track, goal, witness)
    if dry_run:
        asyncio.run(_print_preview(selection, as_json))
        return
    try:
        result = asyncio.run(_build(selection, parallel, witness))
    except asyncio.CancelledError:
        raise click.exceptions.Exit(SIGNALLED + signal.SIGTERM) from None
    say(f"{counted(len(result.executions), 'execution')}.")
    _print_and_exit(result, as_json)


@goals.command()
@click.option(
    "--as",
    "mark",
    type=click.Choice(["ready", "not-ready", "none"]),
    default="ready",
    show_default=True,
    help="Set this mark; none takes it away.",
)
@_witness_arguments
def mark(
    goal: str,
    witness: str,
    track: str | None,
    mark: MarkChoice,
    client: QueryClient,
    config: Config,
) -> None:
    """Overrule the evidence of a witness, or take such a mark away."""
    selection = GoalSelection(client, config, track, goal, witness)

    async def mark_all() -> None:
        for node in selection.roots:
            await selection.mark(node, mark)

    asyncio.run(mark_all())
    click.echo(f"Marked {len(selection.roots):,} as {mark}.")


@goals.command()
@json_option
@_witness_arguments
def history(
    goal: str, witness: str, track: str | None, as_json: bool, client: QueryClient, config: Config
) -> None:
    """List a satisfier's executions, with their results and logs."""
    selection = GoalSelection(client, config, track, goal, witness)
    executions = [each for node in selection.roots for each in selection.executions.history(node)]
    if not executions:
        click.echo("No satisfier has run for it with this state.", err=True)
    for each in executions:
        line = f"{format_time(each.started_us // 1000)}  {execution_line(each, with_log=True)}"
        click.echo(msgspec.json.encode(each) if as_json else printable(line))


def _status_source(
    client: QueryClient, config: Config, track: str | None, goal: str, witness: str
) -> Callable[[], GoalStatus]:
    """A function that gives the current status: by our own track, or else by the server's."""
    if client.url and not (track_file(track) or config.goals.tracks):
        parameters = urlencode({"track": track or "", "goal": goal, "witness": witness})
        return lambda: _status_from_server(client, parameters)
    selection = GoalSelection(client, config, track, goal, witness)

    def from_own_track() -> GoalStatus:
        roots = asyncio.run(selection.collector.assess(selection.roots))
        return goal_status(selection.track, roots, witness)

    return from_own_track


def _status_from_server(client: QueryClient, parameters: str) -> GoalStatus:
    try:
        return msgspec.json.decode(client.get(f"/api/v1/goal-status?{parameters}"), type=GoalStatus)
    except CommandError as error:
        if isinstance(error, HttpStatusError) and error.status == 400:
            raise WitnessError(str(error)) from None
        raise EvidenceError(str(error)) from None


def _wait_until_ready(
    get_status: Callable[[], GoalStatus], timeout: Duration | None, every: Duration
) -> GoalStatus:
    """Poll until it is ready, or give the status at the timeout. Each new cause is printed."""
    deadline = time.monotonic() + (timeout.ms / 1000 if timeout else math.inf)
    last_cause = ""
    while time.monotonic() < deadline:
        try:
            current = get_status()
        except EvidenceError as error:
            cause = str(error)
        else:
            if current.status == "ready":
                return current
            cause = current.cause
        if cause != last_cause:
            say(f"Waiting: {cause}")
            last_cause = cause
        time.sleep(max(0, min(every.ms / 1000, deadline - time.monotonic())))
    return get_status()


async def _build(selection: GoalSelection, parallel: int, witness: str) -> _BuildResult:
    """SIGTERM cancels it."""
    task = asyncio.current_task()
    assert task
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
    ended: list[Execution] = []

    def report(execution: Execution) -> None:
        if execution.result != "running":
            ended.append(execution)
        say(execution_line(execution))

    builder = Builder(selection.collector, selection.executions, parallel, selection.mark, report)
    final = goal_status(selection.track, await builder.satisfy(selection.roots), witness)
    return _BuildResult(**asdict(final), executions=ended)


async def _print_preview(selection: GoalSelection, as_json: bool) -> None:
    collector = selection.collector
    verdicts = await collector.assess_all(await collector.goal_graph(), selection.roots)
    steps = list(preview_build(selection.track, verdicts, selection.roots))
    for step in steps:
        line = f"{step.action:<8}{witness_label(step)}: {step.cause}"
        click.echo(msgspec.json.encode(step) if as_json else printable(line))
    if not steps:
        say("There is nothing to build.")


def _print_and_exit(result: GoalStatus, as_json: bool) -> NoReturn:
    click.echo(msgspec.json.encode(result) if as_json else "\n".join(status_lines(result)))
    raise click.exceptions.Exit(0 if result.status == "ready" else FAILED)
