"""The embedded runtime's state and outputs in a command: opening them, and writing each result."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import click
from click import style

from streamproc.cli.options import F, config_path
from streamproc.cli.output.exits import WRONG_USAGE, CommandError
from streamproc.cli.output.files import DumpFile, check_outputs, print_lines
from streamproc.cli.output.progress import LogLines, ProgressBar
from streamproc.cli.output.text import printable
from streamproc.config.rules import JobRules, Naming
from streamproc.config.settings import Config
from streamproc.embedded.results import Result
from streamproc.files.items import Idle, Notice
from streamproc.model.datasets import Dataset
from streamproc.model.dumps import dump_dead_letter, dump_record
from streamproc.model.lanes import EMBEDDED_JOBS_LANE, GRAPH_LANE
from streamproc.model.records import DeadLetter, Record
from streamproc.stages.graph.resolver import stored_rules
from streamproc.stages.jobs.stage import stored_job_rules
from streamproc.stages.remembered_settings import missing_settings
from streamproc.state.folder import open_database
from streamproc.state.rocks import Database
from streamproc.state.tables import State

_OUTPUT_PATH = click.Path(dir_okay=False, readable=False, path_type=Path)

MAX_DEAD_LETTERS_SHOWN = 20
MAX_NOTICES_SHOWN = 20


def output_options(command: F) -> F:
    """Add the options for the dump files, as the arguments `records_out` and `dead_letters_out`."""
    records_out = click.option(
        "--records-out", type=_OUTPUT_PATH, help="Write forwarded records here, as a dump."
    )
    dead_letters_out = click.option(
        "--dead-letters-out", type=_OUTPUT_PATH, help="Write rejected records here, as a dump."
    )
    return records_out(dead_letters_out(command))


@contextmanager
def open_embedded(
    config: Config,
    state: Path | None,
    paths: Sequence[str],
    records_out: Path | None,
    dead_letters_out: Path | None,
) -> Iterator[tuple[Database, tuple[DumpFile | None, DumpFile | None]]]:
    """Open the state directory, and the dump files for forwarded records and for dead letters.

    With no `state`, the database is temporary and the dumps are overwritten. With one, they are
    appended to. `paths` are the command's inputs, which no output may be part of.
    """
    dumps = {"--records-out": records_out, "--dead-letters-out": dead_letters_out}
    check_outputs({**dumps, "--state": state}, [Path(p) for p in (*paths, config_path()) if p])
    with ExitStack() as stack:
        database = stack.enter_context(open_database(state, config.worker.memory_mb))
        if not config_path() and (missing := _missing_settings(database, config)):
            raise CommandError(
                f"{state} was built with {' and '.join(missing)}, and a run with no "
                "configuration would undo them. Give --config FILE or set STREAMPROC_CONFIG. To "
                "undo them on purpose, give a file that has no such setting.",
                WRONG_USAGE,
            )
        records_file, dead_letters_file = (
            stack.enter_context(DumpFile(path, append=bool(state))) if path else None
            for path in dumps.values()
        )
        yield database, (records_file, dead_letters_file)


def _missing_settings(database: Database, config: Config) -> list[str]:
    naming = stored_rules(State(database.lane(GRAPH_LANE)))
    job_rules = stored_job_rules(State(database.lane(EMBEDDED_JOBS_LANE)))
    if naming != Naming() or job_rules != JobRules():
        return ["[naming] or [jobs] rules"]
    return missing_settings(State(database.lane(GRAPH_LANE)), config)


class ResultWriter:
    """Writes out each result of the runtime, and counts what it wrote.

    Edge changes go to stdout, forwarded records and dead letters to their dump files, and warnings
    to stderr. It is the runtime's `deliver`, which is called before each commit, so it flushes the
    changes and the dumps before it returns.
    """

    def __init__(
        self,
        progress: ProgressBar | LogLines,
        records_out: DumpFile | None,
        dead_letters_out: DumpFile | None,
        *,
        keeps_state: bool,
        shows_all: bool = False,
    ) -> None:
        """With `shows_all`, there is a warning for every dead letter, not only the first few."""
        self.records_out = records_out
        self.dead_letters_out = dead_letters_out
        self.keeps_state = keeps_state
        self.dead_letters = 0
        self.unreadable_files = 0
        self.notices = 0
        self.last_target: Dataset | None = None
        """Of the last edge change."""
        self._progress = progress
        self._shows_all = shows_all
        self._records = 0

    def __call__(self, result: Result) -> None:
        if result.forwarded:
            self._write_forwarded(result.forwarded)
        if result.dead_letters:
            self._write_dead_letters(result.dead_letters)
        for alarm in result.alarms:
            self._warn("alarm", alarm)
        if result.changes:
            if sys.stdout.isatty():
                self._progress.erase()
            print_lines(change.value() for change in result.changes)
            self.last_target = result.changes[-1].edge.target
        self._records += result.outcomes.total()
        self._progress.draw(self._records)

    def without_notices(
        self, items: Iterable[Record | DeadLetter | Notice | Idle]
    ) -> Iterator[Record | DeadLetter | Idle]:
        """Report the file reader's notices, and pass on all that is for the runtime."""
        for item in items:
            if not isinstance(item, Notice):
                yield item
            elif item.unreadable:
                self.unreadable_files += 1
                self._warn("skipped", f"{item.path}: {item.message}")
            else:
                self.notices += 1
                if self.notices <= MAX_NOTICES_SHOWN:
                    self._warn("note", f"{item.path}: {item.message}")

    def _write_forwarded(self, records: list[Record]) -> None:
        if self.records_out:
            self.records_out.write(map(dump_record, records))
        elif self.keeps_state:
            raise CommandError(
                f'the records for "{records[0].topic}" need --records-out FILE: with --state, '
                "a later run would drop them as replays",
                WRONG_USAGE,
            )

    def _write_dead_letters(self, dead_letters: list[DeadLetter]) -> None:
        if self.dead_letters_out:
            self.dead_letters_out.write(map(dump_dead_letter, dead_letters))
        room = None if self._shows_all else max(0, MAX_DEAD_LETTERS_SHOWN - self.dead_letters)
        for dead_letter in dead_letters[:room]:
            self._warn("dead letter", dead_letter.error)
        self.dead_letters += len(dead_letters)

    def _warn(self, kind: str, message: str) -> None:
        self._progress.say(f"{style(f'{kind}:', fg='yellow')} {printable(message)}")
