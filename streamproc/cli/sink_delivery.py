"""Delivery by a command that has the state to itself."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from threading import Thread

import click

from streamproc.aio import all_of
from streamproc.cli.output.exits import FAILED, SOME_REJECTED
from streamproc.cli.output.summary import sink_lines
from streamproc.cli.output.text import counted
from streamproc.config.settings import Config
from streamproc.config.sinks import Sink
from streamproc.embedded.graph_writer import EmbeddedGraphWriter
from streamproc.sinks.delivery.loop import SinkManager, SinkRunner, run_sinks
from streamproc.sinks.delivery.queue import SinkCommand
from streamproc.sinks.delivery.status import sink_statuses
from streamproc.state.rocks import Database


def drain(
    config: Config, sinks: Sequence[Sink], database: Database, order: SinkCommand | None = None
) -> int:
    """Sends all that waits, says how that went, and gives the exit code."""
    graph_writer = EmbeddedGraphWriter(database)
    couriers = [SinkRunner(sink, config.name, graph_writer) for sink in sinks]

    async def work(courier: SinkRunner) -> None:
        if order:
            await courier.order(order)
        await courier.drain()

    before = {
        each.name: each.progress.writes for each in sink_statuses(graph_writer.view(), config)
    }
    asyncio.run(all_of(map(work, couriers)))
    names = {sink.name for sink in sinks}
    statuses = [each for each in sink_statuses(graph_writer.view(), config) if each.name in names]
    for status in statuses:
        click.echo("\n".join(sink_lines(status, past_errors=False)), err=True)
        written = status.progress.writes - before[status.name]
        click.echo(f"  {counted(written, 'item')} written or removed just now.", err=True)
    if any(each.phase not in ("up to date", "withdrawn") for each in statuses):
        click.echo("What was not delivered is kept.", err=True)
        return FAILED
    return SOME_REJECTED if any(each.progress.refused for each in statuses) else 0


@contextmanager
def delivering_meanwhile(config: Config, database: Database) -> Iterator[None]:
    """For input that may never end. What fails here fails again, and is reported, in `drain`."""
    loop = asyncio.new_event_loop()
    task = loop.create_task(run_sinks(config, EmbeddedGraphWriter(database), SinkManager()))

    def run() -> None:
        loop.run_until_complete(asyncio.gather(task, return_exceptions=True))
        loop.run_until_complete(loop.shutdown_default_executor())

    (thread := Thread(target=run, name="sinks")).start()
    try:
        yield
    finally:
        loop.call_soon_threadsafe(task.cancel)
        thread.join()
        loop.close()
