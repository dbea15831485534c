"""`streamproc serve`: the embedded runtime as a long-running server."""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from streamproc.aio import Hangups, all_of
from streamproc.cli.kafka_runner import require_routers, run_until_signal
from streamproc.cli.local_run import ResultWriter, open_embedded, output_options
from streamproc.cli.options import (
    bind_option,
    config_option,
    config_path,
    port_option,
    state_option,
)
from streamproc.cli.output.exits import WRONG_USAGE, CommandError
from streamproc.cli.output.progress import LogLines
from streamproc.cli.process import start_logging
from streamproc.config.changes import with_bind
from streamproc.config.settings import Config
from streamproc.embedded.async_runtime import AsyncRuntime
from streamproc.embedded.results import Result
from streamproc.embedded.runtime import Runtime
from streamproc.state.rocks import Database

if TYPE_CHECKING:
    from streamproc.server.reload import Reloader

log = logging.getLogger(__name__)


@click.command()
@port_option
@bind_option
@click.option("--kafka", is_flag=True, help="Read the intake topic even if there are no sources.")
@output_options
@state_option(required=True)
@config_option
def serve(
    state: Path,
    config: Config,
    port: int,
    bind: str | None,
    kafka: bool,
    records_out: Path | None,
    dead_letters_out: Path | None,
) -> None:
    """Take events over HTTP, and serve the page and the API.

    It runs every stage in one process, until SIGTERM or Ctrl-C. It also reads any configured
    sources from Kafka by plain fetches, and keeps its positions in --state. Edge changes go to
    stdout as JSON Lines. SIGHUP reloads the rules and tokens of --config.
    """
    hangups = Hangups()  # before the slow imports
    from streamproc.server.reload import Reloader

    config = with_bind(config, bind)
    reloader = Reloader(hangups, config_path(), partial(with_bind, bind=bind))
    require_routers(config)
    if not records_out and any(source.records_topic for source in config.sources):
        raise CommandError(
            'a source with payload = "records" needs --records-out FILE', WRONG_USAGE
        )
    start_logging(config)
    with open_embedded(config, state, (), records_out, dead_letters_out) as (database, dumps):
        writer = ResultWriter(LogLines(), *dumps, keeps_state=True, shows_all=True)
        serve_state(
            config, database, writer, port, kafka=kafka or bool(config.sources), reloader=reloader
        )
    log.info("Stopped.")


def serve_state(
    config: Config,
    database: Database,
    deliver: Callable[[Result], None],
    port: int,
    *,
    kafka: bool,
    on_listening: Callable[[], None] = lambda: None,
    reloader: "Reloader | None" = None,
) -> None:
    """Serve an open database until SIGTERM or Ctrl-C. With `kafka`, also read the sources."""
    # Imported here, because `--help` and `demo` load this module and need no Kafka or HTTP.
    from streamproc.embedded.kafka_feed import read_kafka
    from streamproc.runtime.metrics import observe_commit
    from streamproc.server.single import serve_http

    on_commit = partial(observe_commit, "all")
    runtime = Runtime(database, config, deliver, serving=True, on_commit=on_commit)
    with AsyncRuntime(runtime) as async_runtime:
        tasks = [
            async_runtime.tick(),
            serve_http(config, database, async_runtime, port, on_listening, reloader),
        ]
        if kafka:
            tasks.append(read_kafka(config, async_runtime, to_end=False))
        run_until_signal(config, all_of(tasks))
