"""`streamproc rewind`, which reads input again, resets tables, or rebuilds the graph."""

import asyncio
from pathlib import Path

import click

from streamproc.cli.options import config_option, state_option, yes_option
from streamproc.cli.output.exits import CommandError
from streamproc.cli.output.text import printable
from streamproc.config.settings import Config
from streamproc.kafka.clients import silence_aiokafka
from streamproc.kafka.errors import KafkaFailure, TopicError
from streamproc.model.times import wall_clock_ms
from streamproc.operations.lanes.open import open_lanes
from streamproc.operations.rewind.planner import make_plan
from streamproc.operations.rewind.request import (
    Point,
    RewindRefused,
    RewindRequest,
    WatermarkChange,
)
from streamproc.operations.rewind.resets import INGEST_TABLES, REPAIR

_REBUILT = ("runs", "claims")
"""The edges are computed from these, so resetting either is a rebuild."""


@click.command()
@click.option(
    "--to",
    metavar="WHERE",
    help="Go to earliest, an offset, a time, or a duration ago, such as 2h.",
)
@click.option(
    "--source", "sources", multiple=True, metavar="NAME", help="Take only this source. Repeatable."
)
@click.option(
    "--partition",
    "partitions",
    multiple=True,
    type=int,
    metavar="N",
    help="Take only this partition. Repeatable.",
)
@click.option(
    "--reset",
    "resets",
    multiple=True,
    type=click.Choice([*INGEST_TABLES, REPAIR, *_REBUILT]),
    help="Empty this table. For runs or claims, that is a rebuild. Repeatable.",
)
@click.option(
    "--watermark",
    metavar="N=reset|N=OFFSET",
    help="Reset or set the watermark of upstream RT partition N.",
)
@click.option("--upstream-topic", metavar="TEXT", help="With --watermark: only this topic.")
@click.option("--upstream-cluster", metavar="TEXT", help="With --watermark: only this cluster.")
@click.option("--upstream-epoch", metavar="TEXT", help="With --watermark: only this epoch.")
@click.option(
    "--recover", is_flag=True, help="Bring back the dropped records of the watermark alarms."
)
@click.option("--rebuild", is_flag=True, help="Read all input again; publish only the difference.")
@click.option(
    "--skip",
    "skips",
    multiple=True,
    nargs=2,
    metavar="FROM UNTIL",
    help="With --rebuild: leave out these offsets or times, for good. Repeatable.",
)
@click.option("--force", is_flag=True, help="With --rebuild: remove all that is not read again.")
@yes_option
@state_option(required=False)
@config_option
def rewind(
    to: str | None,
    sources: tuple[str, ...],
    partitions: tuple[int, ...],
    resets: tuple[str, ...],
    watermark: str | None,
    upstream_topic: str | None,
    upstream_cluster: str | None,
    upstream_epoch: str | None,
    recover: bool,
    rebuild: bool,
    skips: tuple[tuple[str, str], ...],
    force: bool,
    yes: bool,
    state: Path | None,
    config: Config,
) -> None:
    """Read input again, reset tables or watermarks, or rebuild.

    It works on the folder in --state, or else on the fleet in --config. It prints its plan, and
    changes nothing without --yes. Stop every worker first. If it is interrupted, run it again.
    """
    now_ms = wall_clock_ms()
    upstream = (upstream_topic, upstream_cluster, upstream_epoch)
    if watermark is None and upstream != (None, None, None):
        raise click.UsageError("The --upstream options go with --watermark.")
    try:
        request = RewindRequest(
            to=None if to is None else Point.parse(to, now_ms, in_the_past=True),
            resets=frozenset(resets).difference(_REBUILT),
            watermark=None if watermark is None else WatermarkChange.parse(watermark, *upstream),
            recover=recover,
            rebuild=rebuild or any(name in _REBUILT for name in resets),
            skips=tuple((Point.parse(a, now_ms), Point.parse(b, now_ms)) for a, b in skips),
            force=force,
            sources=sources,
            partitions=partitions,
        )
    except ValueError as error:
        raise click.UsageError(printable(str(error))) from None
    _check(request)
    try:
        asyncio.run(_rewind(config, state, request, yes=yes))
    except (RewindRefused, TopicError) as error:
        raise CommandError(str(error)) from None
    except KafkaFailure as failure:
        raise CommandError(f"Kafka at {config.kafka.brokers}: {failure}") from None


def _check(request: RewindRequest) -> None:
    if request.recover and (request.to or request.resets or request.watermark or request.rebuild):
        raise click.UsageError("--recover finds its own starting point. Give it alone.")
    if not request.rebuild:
        if request.skips or request.force:
            raise click.UsageError("--skip and --force go with --rebuild.")
        if not (request.to or request.resets or request.watermark or request.recover):
            raise click.UsageError("Give --to, --reset, --watermark, --recover or --rebuild.")
    elif REPAIR in request.resets:
        raise click.UsageError("Give --reset repair after the rebuild has read its input.")
    elif request.to or request.watermark:
        raise click.UsageError("A rebuild reads everything again, with no --to or --watermark.")
    elif (request.sources or request.partitions) and not (request.skips or request.resets):
        raise click.UsageError("A rebuild is of every source. --source only narrows --skip.")


async def _rewind(config: Config, state: Path | None, request: RewindRequest, *, yes: bool) -> None:
    silence_aiokafka()
    async with open_lanes(config, state, exclusive=yes) as lanes:
        plan = await make_plan(config, lanes, request)
        where = f'the fleet "{config.name}"' if lanes.is_fleet else f"the folder {state}"
        for line in (f"Plan for {where}:", *(f"  {line}" for line in plan.lines)):
            click.echo(printable(line))
        if not plan.steps:
            click.echo("There is nothing to change.")
        elif not yes:
            click.echo("Nothing was changed. To do this, stop every worker and add --yes.")
        else:
            try:
                for step in plan.steps:
                    await step(lanes)
            except BaseException:
                click.echo("The rewind is not complete. Run the same command again.", err=True)
                raise
            click.echo("Done. It takes effect when processing starts again.")
