"""`streamproc run`."""

import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from itertools import islice
from pathlib import Path

import click

from streamproc.cli.local_run import (
    DEAD_LETTERS_SHOWN,
    NOTES_SHOWN,
    Delivery,
    open_embedded,
    output_options,
)
from streamproc.cli.options import config_option, config_path, state_option
from streamproc.cli.output.exits import SIGNALLED, SOME_REJECTED
from streamproc.cli.output.files import STDIN, DumpFile, is_read_from
from streamproc.cli.output.progress import ProgressBar
from streamproc.cli.output.summary import breakdown, totals_lines
from streamproc.cli.output.text import command_line, counted, printable
from streamproc.cli.process import Stopping, require_routers, run_until_signal, start_logging
from streamproc.config.settings import Config
from streamproc.embedded.runtime import Runtime
from streamproc.files.paths import total_bytes
from streamproc.files.reading import read_paths
from streamproc.model.datasets import Dataset
from streamproc.model.lanes import GRAPH_LANE
from streamproc.model.reports import EMPTY_WRITE
from streamproc.queries.graph.view import GraphView
from streamproc.queries.status.hints import (
    DEFAULT_HIVE,
    empty_writes_hint,
    metastore_beside_default,
)
from streamproc.runtime.gc_tuning import collecting_seldom
from streamproc.stages.ingest.chunks import UNKNOWN_COUNT, Unfinished
from streamproc.state.rocks import Database

_UNFINISHED_SHOWN = 5
_SUGGESTED_STATE = "state"


@click.command()
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=click.Path(readable=False))
@click.option(
    "--kafka", is_flag=True, help="Also read the configured topics, to where they end now."
)
@click.option("--no-sinks", is_flag=True, help="Send nothing to the catalogs this time.")
@output_options
@state_option(required=False)
@config_option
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
    if kafka:
        require_routers(config)
    elif not paths:
        if not state:
            raise click.UsageError("Give a PATH, --kafka, or --state to update a stored graph.")
        Database(state, read_only=True).close()  # a mistyped folder must not become a new state
    size = total_bytes(paths)
    with open_embedded(config, state, paths, records_out, dead_letters_out) as (database, files):
        graph = GraphView(database.lane(GRAPH_LANE))
        delivers = bool(state and config.sinks and not no_sinks)
        is_endless = STDIN in map(Path, paths)
        meanwhile = _delivering(config, database) if delivers and is_endless else nullcontext()
        with meanwhile, Stopping() as stopping, ProgressBar(None if kafka else size) as progress:
            delivery = Delivery(progress, *files, keeps_state=bool(state))
            runtime = Runtime(database, config, delivery)
            items = delivery.without_notices(read_paths(paths, config.limits, progress.advance))
            with collecting_seldom():
                runtime.run(stopping.until_stopped(items))
            if kafka and not stopping.signal:
                stopping.signal = _read_kafka(config, runtime)
            if not stopping.signal:
                runtime.end_input(of_files=bool(paths) and not delivery.unreadable_files)

        if stopping.signal:
            click.echo("\nInterrupted. The counts cover what was read until then.", err=True)
        for line in (*totals_lines(runtime.totals), *_loose_ends(runtime, delivery)):
            click.echo(line, err=True)
        for hint in _hints(runtime, graph, state):
            click.echo(f"{click.style('Hint:', fg='yellow')} {printable(hint)}", err=True)
        undelivered = _drain(config, database) if delivers and not stopping.signal else 0
        if state:
            query = _question(graph, delivery.last_target)
            click.echo(f"Next: {command_line(*query, '--state', state)}", err=True)
        else:
            again = _with_state(paths, config_path(), kafka)
            click.echo(f"Nothing was kept. To keep the graph and query it: {again}", err=True)

    if stopping.signal:
        raise click.exceptions.Exit(SIGNALLED + stopping.signal)
    if undelivered:
        raise click.exceptions.Exit(undelivered)
    if delivery.dead_letters or delivery.unreadable_files:
        raise click.exceptions.Exit(SOME_REJECTED)


def _delivering(config: Config, database: Database) -> AbstractContextManager[None]:
    from streamproc.cli.sink_delivery import delivering_meanwhile

    start_logging(config, logging.WARNING)
    return delivering_meanwhile(config, database)


def _drain(config: Config, database: Database) -> int:
    from streamproc.cli.sink_delivery import drain

    start_logging(config, logging.WARNING)
    return drain(config, config.sinks, database)


def _read_kafka(config: Config, runtime: Runtime) -> int | None:
    from streamproc.embedded.async_runtime import AsyncRuntime
    from streamproc.embedded.kafka_feed import read_kafka

    start_logging(config, logging.WARNING)
    with AsyncRuntime(runtime) as engine:
        return run_until_signal(read_kafka(config, engine, to_end=True), config)


def _loose_ends(runtime: Runtime, delivery: Delivery) -> Iterator[str]:
    if forwarded := runtime.totals.forwarded:
        where = _where(delivery.records_out, "--records-out")
        yield f"{counted(forwarded, 'forwarded record')}; {where}"
    if rejected := delivery.dead_letters:
        count = counted(rejected, "dead letter") + breakdown(runtime.totals.dead_letters)
        if rejected > DEAD_LETTERS_SHOWN:
            count += f", {rejected - DEAD_LETTERS_SHOWN:,} not shown"
        yield f"{count}; {_where(delivery.dead_letters_out, '--dead-letters-out')}"
    if delivery.notes > NOTES_SHOWN:
        yield f"{counted(delivery.notes - NOTES_SHOWN, 'more note')} on files not shown"
    if delivery.unreadable_files:
        yield f"{counted(delivery.unreadable_files, 'file')} could not be read in full"

    unfinished = runtime.unfinished()
    if shown := list(islice(unfinished, _UNFINISHED_SHOWN)):
        count = counted(len(shown) + sum(1 for _ in unfinished), "chunked record")
        fate = "kept for a later run" if delivery.keeps_state else "not kept"
        yield f"{count} still waiting for slices, {fate}:"
        for record in shown:
            yield printable(f"  {record.origin}: {_have(record)}")


def _hints(runtime: Runtime, graph: GraphView, state: Path | None) -> Iterator[str]:
    if count := runtime.totals.notes[EMPTY_WRITE]:
        yield empty_writes_hint(count)
    if metastore := metastore_beside_default(graph):
        remedy = (
            f"this shows the alias that joins them: {command_line('status', '--state', state)}"
            if state
            else "set hive.namespace to it."
        )
        yield (
            f"Hive's records are under {DEFAULT_HIVE}, apart from the tables of {metastore}. "
            f"If that is their metastore, {remedy}"
        )


def _have(record: Unfinished) -> str:
    if record.count == UNKNOWN_COUNT:
        return "a chunk with no manifest"
    return f"{record.have:,} of {record.count:,} slices"


def _where(dump: DumpFile | None, option: str) -> str:
    return (
        printable(f"written to {dump.path}") if dump else f"next time, {option} FILE saves a dump"
    )


def _question(graph: GraphView, dataset: Dataset | None) -> list[str]:
    """Something worth asking about the graph, as arguments."""
    if dataset is None or next(graph.edges_into(dataset), None) is None:
        return ["edges"]
    if dataset.name.startswith("-") or not str(dataset).isprintable():
        return ["edges"]
    if len(list(islice(graph.datasets_named(dataset.name), 2))) > 1:
        return ["upstream", dataset.name, "--namespace", dataset.namespace]
    return ["upstream", dataset.name]


def _with_state(paths: tuple[str, ...], config: Path | None, kafka: bool) -> str:
    """A command for the same input, with a state folder that is no part of it."""
    state = Path(_SUGGESTED_STATE)
    if any(is_read_from(state, Path(path)) for path in paths):
        state = Path(f".{state}")
    given = ["--config", config] if config else []
    safe = [f"./{path}" if path[:1] == "-" and Path(path) != STDIN else path for path in paths]
    return command_line("run", *safe, *["--kafka"] * kafka, *given, "--state", state)
