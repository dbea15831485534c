"""`streamproc jobs retire`. In `commands`, it would also be a command by itself."""

import logging
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import click
import msgspec
from more_itertools import chunked

from streamproc.cli.client import QueryClient, deployment_options
from streamproc.cli.local_run import ResultWriter, open_embedded
from streamproc.cli.not_found import run_for_job
from streamproc.cli.options import NAME, yes_option
from streamproc.cli.output.exits import CommandError
from streamproc.cli.output.progress import ProgressBar
from streamproc.cli.output.text import counted, say
from streamproc.cli.process import start_logging
from streamproc.config.settings import Config
from streamproc.embedded.runtime import Runtime
from streamproc.formats.retirement import MAX_REASON, RetiredJob
from streamproc.model.records import FILE_PARTITION, HTTP_TOPIC, Record
from streamproc.model.times import wall_clock_ms
from streamproc.operations.retire import MAX_JOBS_PER_REQUEST, RETIRE_PATH, RetireRequest
from streamproc.queries.jobs.retirement import RetirementPlan, plan_retirement

_MAX_SHOWN = 50


@click.command()
@click.argument("name", type=NAME)
@click.option("--reason", type=NAME, metavar="TEXT", required=True, help="Why. `explain` shows it.")
@click.option("--namespace", type=NAME, help="The job's namespace, if its name is ambiguous.")
@yes_option
@deployment_options
def retire(
    name: str, reason: str, namespace: str | None, yes: bool, client: QueryClient, config: Config
) -> None:
    """End a job's edges, uses and lateness, and those of its children.

    It shows what will end, and asks. A later run brings a job back. With --url it needs the admin
    token. With --state, edge changes go to stdout and the sinks are updated, as by `run`.
    """
    if not reason.strip() or len(reason) > MAX_REASON:
        raise click.BadParameter(f"give 1 to {MAX_REASON} characters", param_hint="--reason")
    plan = run_for_job(client, lambda deployment: plan_retirement(deployment, name, namespace))
    for line in _plan_lines(plan):
        say(line)
    count = counted(len(plan.jobs), "job")
    if not yes:
        if not sys.stdin.isatty():
            raise click.UsageError("Nothing was retired: there is no terminal to ask. Give --yes.")
        if not click.confirm(f"Retire {count}?", err=True):
            raise CommandError("nothing was retired")

    jobs = [RetiredJob(*each) for known in plan.jobs for each in known.names]
    requests = [RetireRequest(some, reason) for some in chunked(jobs, MAX_JOBS_PER_REQUEST)]
    exit_code = 0
    if client.state:
        exit_code = _retire_in_directory(client.state, config, requests)
    else:
        for request in requests:
            client.post(RETIRE_PATH, msgspec.json.encode(request))
    say(f"Retired {count}. A later run brings a job back.")
    raise click.exceptions.Exit(exit_code)


def _plan_lines(plan: RetirementPlan) -> Iterator[str]:
    jobs, shared = (
        [f"{each.job.name} ({each.job.namespace})" for each in some]
        for some in (plan.jobs, plan.shared)
    )
    edges, untimed = (
        [f"{source.name} → {target.name}" for source, target in some]
        for some in (plan.edges, plan.untimed)
    )
    yield from _section("Jobs to retire", jobs)
    yield from _section("Edges that end, unless another job makes them too", edges)
    yield from _section("Uses that end", [each.name for each in plan.used])
    yield from _section("Children that stay, as another parent runs them too", shared)
    yield from _section("Edges that stay, as their runs have no time", untimed)
    for part, why in plan.unavailable.items():
        yield f"warning: some children may be missing: {part}: {why}"


def _section(title: str, lines: Sequence[str]) -> Iterator[str]:
    if lines:
        yield f"{title}:"
    yield from (f"  {line}" for line in lines[:_MAX_SHOWN])
    if len(lines) > _MAX_SHOWN:
        yield f"  and {len(lines) - _MAX_SHOWN:,} more"


def _retire_in_directory(state: Path, config: Config, requests: list[RetireRequest]) -> int:
    """Process the events as a server would, and return the exit code."""
    now_ms = wall_clock_ms()
    events = [event for request in requests for event in request.events(now_ms)]
    records = [
        Record(HTTP_TOPIC, FILE_PARTITION, n, None, None, e) for n, e in enumerate(events, 1)
    ]
    with open_embedded(config, state, (), None, None) as (database, dumps):
        writer = ResultWriter(ProgressBar(None), *dumps, keeps_state=True)
        Runtime(database, config, writer).process(records)
        if writer.dead_letters:
            raise CommandError(f"{counted(writer.dead_letters, 'job')} could not be retired")
        if not config.sinks:
            return 0
        from streamproc.cli.sink_delivery import drain  # its HTTP client is slow to import

        start_logging(config, logging.WARNING)
        return drain(config, config.sinks, database)
