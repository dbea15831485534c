"""What `run` and `serve` share: opening the state and the output files."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import click

from streamproc.cli.exits import WRONG_USAGE, Failure
from streamproc.cli.options import F, config_path
from streamproc.cli.outputs import DumpFile, check_outputs
from streamproc.config.rules import JobRules, Naming
from streamproc.config.settings import Config
from streamproc.model.lanes import EMBEDDED_JOBS_LANE, GRAPH_LANE
from streamproc.stages.graph.resolver import stored_rules
from streamproc.stages.jobs.stage import stored_job_rules
from streamproc.state.folder import open_database
from streamproc.state.rocks import Database
from streamproc.state.tables import State

_OUTPUT = click.Path(dir_okay=False, readable=False, path_type=Path)


def output_options(command: F) -> F:
    """Passes `records_out` and `dead_letters_out`."""
    for option, what in (("--dead-letters-out", "rejected"), ("--records-out", "forwarded")):
        text = f"Write {what} records here, as a dump."
        command = click.option(option, type=_OUTPUT, help=text)(command)
    return command


@contextmanager
def open_embedded(
    config: Config,
    state: Path | None,
    paths: Sequence[str],
    records_out: Path | None,
    dead_letters_out: Path | None,
) -> Iterator[tuple[Database, tuple[DumpFile | None, DumpFile | None]]]:
    dumps = {"--records-out": records_out, "--dead-letters-out": dead_letters_out}
    check_outputs({**dumps, "--state": state}, [Path(p) for p in (*paths, config_path()) if p])
    with ExitStack() as stack:
        database = stack.enter_context(open_database(state, config.worker.memory_mb))
        if not config_path() and _has_rules(database):
            raise Failure(
                f"{state} was built with [naming] or [jobs] rules, and a run with no "
                "configuration would undo them. Give --config FILE or set STREAMPROC_CONFIG. To "
                "undo them on purpose, give a file that has no such section.",
                WRONG_USAGE,
            )
        records_file, dead_letters_file = (
            stack.enter_context(DumpFile(path, append=bool(state))) if path else None
            for path in dumps.values()
        )
        yield database, (records_file, dead_letters_file)


def _has_rules(database: Database) -> bool:
    naming = stored_rules(State(database.lane(GRAPH_LANE)))
    return (
        naming != Naming()
        or stored_job_rules(State(database.lane(EMBEDDED_JOBS_LANE))) != JobRules()
    )
