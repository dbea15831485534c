"""Running the sinks from a command that has the state directory to itself."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from threading import Thread

import click

from streamproc.aio import all_of
from streamproc.cli.output.exits import FAILED, SOME_REJECTED
from streamproc.cli.output.sink_status import sink_lines
from streamproc.cli.output.text import counted
from streamproc.config.settings import Config
from streamproc.config.sinks import Sink
from streamproc.embedded.graph_writer import EmbeddedGraphWriter
from streamproc.sinks.clock import SYSTEM_CLOCK, Clock
from streamproc.sinks.delivery.lifecycle import SinkCommand, SinkPhase
from streamproc.sinks.delivery.loop import SinkManager, SinkRunner, run_sinks
from streamproc.sinks.delivery.status import sink_statuses
from streamproc.state.rocks import Database


def drain(
    config: Config,
    sinks: Sequence[Sink],
    database: Database,
    command: SinkCommand | None = None,
    clock: Clock = SYSTEM_CLOCK,
) -> int:
    """Apply the command, send all that is due, and print each status. Returns the exit code."""
    graph_writer = EmbeddedGraphWriter(database)
    runners = [SinkRunner(sink, config, graph_writer, clock) for sink in sinks]

    async def deliver(runner: SinkRunner) -> None:
        if command:
            await runner.apply(command)
        await runner.drain()

    writes_before = {
        each.name: each.progress.writes for each in sink_statuses(graph_writer.view(), config)
    }
    asyncio.run(all_of(deliver(runner) for runner in runners))
    names = {sink.name for sink in sinks}
    statuses = []
    for status in sink_statuses(graph_writer.view(), config):
        if status.name in names:
            statuses.append(status)
        elif status.phase is SinkPhase.NOT_CONFIGURED:
            click.echo("\n".join(sink_lines(status)), err=True)
    for status in statuses:
        click.echo("\n".join(sink_lines(status, past_errors=False)), err=True)
        written = status.progress.writes - writes_before[status.name]
        click.echo(f"  {counted(written, 'item')} written or removed just now.", err=True)
    if any(each.phase not in (SinkPhase.UP_TO_DATE, SinkPhase.WITHDRAWN) for each in statuses):
        click.echo("What was not delivered is kept.", err=True)
        return FAILED
    return SOME_REJECTED if any(each.progress.refused for each in statuses) else 0


@contextmanager
def delivering_meanwhile(config: Config, database: Database) -> Iterator[None]:
    """Deliver on a thread while the caller reads an input that may never end.

    A failure here is not raised. The caller's final `drain` fails in the same way, and reports it.
    """
    loop = asyncio.new_event_loop()
    task = loop.create_task(run_sinks(config, EmbeddedGraphWriter(database), SinkManager()))

    def run() -> None:
        loop.run_until_complete(asyncio.gather(task, return_exceptions=True))
        loop.run_until_complete(loop.shutdown_default_executor())

    thread = Thread(target=run, name="sinks")
    thread.start()
    try:
        yield
    finally:
        loop.call_soon_threadsafe(task.cancel)
        thread.join()
        loop.close()
