"""`streamproc run`: process files, and optionally topics, to their end."""

import logging
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import click

from streamproc.cli.kafka_runner import require_routers, run_until_signal
from streamproc.cli.local_run import ResultWriter, open_embedded, output_options
from streamproc.cli.options import config_option, sql_options, state_option
from streamproc.cli.output.exits import SIGNALLED, SOME_REJECTED
from streamproc.cli.output.files import STDIN
from streamproc.cli.output.progress import ProgressBar
from streamproc.cli.output.sink_status import not_configured_line
from streamproc.cli.process import StopSignals, start_logging
from streamproc.cli.run_report import next_query_line, nothing_kept_line, report_lines
from streamproc.config.settings import Config
from streamproc.embedded.parser_pool import ParserPool
from streamproc.embedded.runtime import Runtime
from streamproc.files.paths import total_bytes
from streamproc.files.reading import read_paths
from streamproc.model.lanes import GRAPH_LANE
from streamproc.queries.graph.view import GraphView
from streamproc.runtime.gc_tuning import collecting_seldom
from streamproc.sinks.delivery.status import sink_statuses
from streamproc.state.rocks import Database


@click.command()
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=click.Path(readable=False))
@click.option(
    "--kafka", is_flag=True, help="Also read the configured topics, to where they end now."
)
@click.option("--no-sinks", is_flag=True, help="Send nothing to the catalogs this time.")
@output_options
@state_option(required=False)
@config_option
@sql_options
def run(
    paths: tuple[str, ...],
    state: Path | None,
    config: Config,
    kafka: bool,
    no_sinks: bool,
    records_out: Path | None,
    dead_letters_out: Path | None,
) -> None:
    """Turn files of lineage events into edge changes.

    Each PATH is a file, a folder, or - for standard input, and holds events or a record dump.
    Edge changes go to stdout as JSON Lines, and everything else to stderr.

    Without --state nothing is kept. With it, a later run prints only what has changed, appends
    to the output files, and brings the sinks up to date. With --state and no PATH, it applies a
    changed configuration and expiry to the stored graph.
    """
    _check_input(config, paths, state, kafka=kafka)
    size = total_bytes(paths)
    uses_sinks = bool(state and config.sinks and not no_sinks)
    with open_embedded(config, state, paths, records_out, dead_letters_out) as (database, dumps):
        with (
            _sinks_in_background(config, database, paths) if uses_sinks else nullcontext(),
            StopSignals() as stop,
            ProgressBar(None if kafka else size) as progress,
            ParserPool(config, progress.advance_and_draw) as pool,
        ):
            writer = ResultWriter(progress, *dumps, keeps_state=bool(state))
            runtime = Runtime(database, config, writer, reads_files=bool(paths))
            items = read_paths(paths, config.limits, pool.advance, config.sql)
            with collecting_seldom():
                runtime.run(pool.parse_ahead(stop.until_stopped(writer.without_notices(items))))
            if kafka and not stop.signal:
                stop.signal = _read_kafka(config, runtime)
            if not stop.signal:
                runtime.end_input(of_files=bool(paths) and not writer.unreadable_files)

        graph = GraphView(database.lane(GRAPH_LANE))
        if stop.signal:
            click.echo("\nInterrupted. The counts cover what was read until then.", err=True)
        click.echo("\n".join(report_lines(runtime, writer, graph, state)), err=True)
        if not config.sinks:
            for sink in sink_statuses(graph.state(), config):
                if sink.progress.items:
                    click.echo(not_configured_line(sink), err=True)
        sinks_exit_code = _drain_sinks(config, database) if uses_sinks and not stop.signal else 0
        if state:
            click.echo(next_query_line(graph, writer.last_target, state), err=True)
        else:
            click.echo(nothing_kept_line(paths, kafka=kafka), err=True)
    _exit_unless_clean(stop.signal, sinks_exit_code, writer)


def _check_input(config: Config, paths: Sequence[str], state: Path | None, *, kafka: bool) -> None:
    if kafka:
        require_routers(config)
    elif not paths:
        if not state:
            raise click.UsageError("Give a PATH, --kafka, or --state to update a stored graph.")
        Database(state, read_only=True).close()  # a mistyped path must not become a new state


def _exit_unless_clean(signal: int | None, sinks_exit_code: int, writer: ResultWriter) -> None:
    """Exit with the code of the most serious problem, if there was one."""
    if signal:
        raise click.exceptions.Exit(SIGNALLED + signal)
    if sinks_exit_code:
        raise click.exceptions.Exit(sinks_exit_code)
    if writer.dead_letters or writer.unreadable_files:
        raise click.exceptions.Exit(SOME_REJECTED)


# Each of these imports its HTTP or Kafka client itself, so that a plain run starts fast.


def _sinks_in_background(
    config: Config, database: Database, paths: Sequence[str]
) -> AbstractContextManager[None]:
    """Deliver to the sinks during the run if it reads standard input, which may never end."""
    if STDIN not in map(Path, paths):
        return nullcontext()

    from streamproc.cli.sink_delivery import delivering_meanwhile

    start_logging(config, logging.WARNING)
    return delivering_meanwhile(config, database)


def _drain_sinks(config: Config, database: Database) -> int:
    """Bring the sinks up to date, and return their exit code."""
    from streamproc.cli.sink_delivery import drain

    start_logging(config, logging.WARNING)
    return drain(config, config.sinks, database)


def _read_kafka(config: Config, runtime: Runtime) -> int | None:
    """Read the topics to their present ends, and return any signal that interrupted that."""
    from streamproc.embedded.async_runtime import AsyncRuntime
    from streamproc.embedded.kafka_feed import read_kafka

    start_logging(config, logging.WARNING)
    with AsyncRuntime(runtime) as async_runtime:
        return run_until_signal(config, read_kafka(config, async_runtime, to_end=True))
