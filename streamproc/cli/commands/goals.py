"""`streamproc goals`."""

import asyncio
import signal
import time
from collections.abc import Callable, Iterator
from functools import wraps
from itertools import count
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import click
import msgspec

from streamproc.cli.client import QueryClient, client_options
from streamproc.cli.commands.goal_access import Access, is_a_file
from streamproc.cli.options import Group, json_option
from streamproc.cli.output.exits import FAILED, SIGNALLED, UNKNOWN, WRONG_USAGE, CommandError
from streamproc.cli.output.text import counted, faint, printable, say
from streamproc.config.settings import Config
from streamproc.goals.builder import Builder, to_do
from streamproc.goals.evidence.collect import EvidenceError
from streamproc.goals.executions import Execution
from streamproc.goals.partitions import WitnessError
from streamproc.goals.readiness import answer_of
from streamproc.goals.tracks import latest, load_folder, load_track
from streamproc.model.times import Duration, format_time

Json = dict[str, Any]

_COLOURS = {"ready": "green", "stale": "yellow", "not ready": "red"}
_BLOCKERS_SHOWN = 5

_track_option = click.option(
    "--track",
    metavar="FILE|NAME",
    help="The track: a file, or NAME[~USER[~VARIANT]][@VERSION] in goals.tracks.",
)


def _about_a_witness(command: Callable[..., None]) -> Callable[..., None]:
    @click.argument("goal")
    @click.argument("witness", default="")
    @_track_option
    @client_options
    @wraps(command)
    def with_errors(**arguments: Any) -> None:
        try:
            command(**arguments)
        except (KeyError, IndexError):
            raise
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
@client_options
def list_goals(track: str | None, client: QueryClient, config: Config) -> None:
    """Check the tracks, and list their goals."""
    tracks = (
        [load_track(Path(track or ""))]
        if is_a_file(track)
        else latest(load_folder(config.goals.tracks))
    )
    if not tracks:
        raise CommandError("there is no track; give --track FILE, or set goals.tracks", WRONG_USAGE)
    for each in tracks:
        click.echo(f"{click.style(each.id, bold=True)} {each.version}")
        for goal in each.goals:
            click.echo(
                printable(
                    f"  {goal.name}  {','.join(goal.variables)}  {goal.dataset or ''}".rstrip()
                )
            )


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
@_about_a_witness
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
    ask = _asker(client, config, track, goal, witness)
    deadline, said = time.monotonic() + (timeout.ms / 1000 if timeout else float("inf")), ""
    while True:
        is_last = not wait or time.monotonic() >= deadline
        try:
            if (answer := ask())["status"] == "ready" or is_last:
                return _finish(answer, as_json)
            cause = answer["cause"]
        except EvidenceError as error:
            if is_last:
                raise
            cause = str(error)
        if said != (said := cause):
            say(f"Waiting: {cause}")
        time.sleep(max(0, min(every.ms / 1000, deadline - time.monotonic())))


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
@_about_a_witness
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
    access = Access(client, config, track, goal, witness)
    if dry_run:
        return asyncio.run(_preview(access, as_json))
    ended: list[Execution] = []

    def tell(execution: Execution) -> None:
        ended.extend([execution] * (execution.result != "running"))
        say(_execution_line(execution))

    async def build() -> Json:
        task = asyncio.current_task()
        assert task
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
        builder = Builder(access.observer, access.executions, parallel, access.mark, tell)
        return answer_of(access.track, await builder.satisfy(access.roots), witness)

    try:
        answer = asyncio.run(build())
    except asyncio.CancelledError:
        raise click.exceptions.Exit(SIGNALLED + signal.SIGTERM) from None
    say(f"{counted(len(ended), 'execution')}.")
    return _finish(answer | {"executions": ended}, as_json)


@goals.command()
@click.option(
    "--as",
    "mark",
    type=click.Choice(["ready", "not-ready", "none"]),
    default="ready",
    show_default=True,
    help="Set this mark; none takes it away.",
)
@_about_a_witness
def mark(
    goal: str, witness: str, track: str | None, mark: str, client: QueryClient, config: Config
) -> None:
    """Overrule the evidence of a witness, or take such a mark away."""
    access = Access(client, config, track, goal, witness)

    async def mark_all() -> None:
        for node in access.roots:
            await access.mark(node, mark)

    asyncio.run(mark_all())
    click.echo(f"Marked {len(access.roots):,} as {mark}.")


@goals.command()
@json_option
@_about_a_witness
def history(
    goal: str, witness: str, track: str | None, as_json: bool, client: QueryClient, config: Config
) -> None:
    """List a satisfier's executions, with their results and logs."""
    access = Access(client, config, track, goal, witness)
    if not (runs := [run for node in access.roots for run in access.executions.of(node)]):
        click.echo("No satisfier has run for it with this state.", err=True)
    for each in runs:
        line = f"{format_time(each.started_us // 1000)}  {_execution_line(each, with_log=True)}"
        click.echo(msgspec.json.encode(each) if as_json else printable(line))


def _asker(
    client: QueryClient, config: Config, track: str | None, goal: str, witness: str
) -> Callable[[], Json]:
    def of_server() -> Json:
        query = urlencode({"track": track or "", "goal": goal, "witness": witness})
        try:
            return msgspec.json.decode(client.get(f"/api/v1/goal-status?{query}"), type=Json)
        except CommandError as error:
            raise (WitnessError if " answered 400: " in str(error) else EvidenceError)(
                str(error)
            ) from None

    if client.url and not (is_a_file(track) or config.goals.tracks):
        return of_server
    access = Access(client, config, track, goal, witness)

    async def of_track() -> Json:
        statuses = await access.observer.statuses(
            await access.observer.model(), access.roots, int(time.time())
        )
        return answer_of(access.track, [statuses[root] for root in access.roots], witness)

    return lambda: asyncio.run(of_track())


async def _preview(access: Access, as_json: bool) -> None:
    statuses = await access.observer.statuses(
        await access.observer.model(), access.roots, int(time.time())
    )
    numbers, blocked = count(1), set()
    for node in to_do(statuses, access.roots):
        goal, own = access.track.goal(node.goal), statuses[node]
        is_outside = goal.all_evidence and not goal.satisfier
        if is_outside or own.is_open or any(each.node in blocked for each in own.needs):
            blocked.add(node)
        if goal.all_evidence:
            action = "blocked" if node in blocked else "build"
            if is_outside:
                own.cause += "; it has no satisfier"
            step = {"step": next(numbers), "action": action} | own.as_json([0])
            click.echo(
                msgspec.json.encode(step)
                if as_json
                else printable(f"{action:<8}{node}: {own.cause}")
            )
    if next(numbers) == 1:
        say("There is nothing to build.")


def _finish(answer: Json, as_json: bool) -> None:
    click.echo(msgspec.json.encode(answer) if as_json else "\n".join(status_lines(answer)))
    raise click.exceptions.Exit(0 if answer["status"] == "ready" else FAILED)


def status_lines(answer: Json, indent: str = "") -> Iterator[str]:
    state = click.style(answer["status"], fg=_COLOURS[answer["status"]], bold=True)
    name = printable(f"{answer['goal']} {answer['witness']}".rstrip())
    yield f"{indent}{name} is {state}" + printable(f": {answer['cause']}") * bool(answer["cause"])
    for each in (shown := answer["blocked_by"][:_BLOCKERS_SHOWN]):
        yield from status_lines(each, f"{indent}  ")
    if more := answer["blocked_by_count"] - len(shown):
        yield faint(f"{indent}  and {more:,} more")


def _execution_line(execution: Execution, with_log: bool = False) -> str:
    name = f"{execution.goal} {execution.witness}".rstrip()
    again = f" (try {execution.attempt})" * (execution.attempt > 1)
    log = f"; see {execution.log}" * (with_log or bool(execution.error))
    return (
        f"{execution.result:<10}{name}{again}"
        + f": {execution.error}" * bool(execution.error)
        + log
    )
