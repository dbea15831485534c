"""What `run` and `serve` share: opening the state and the output files."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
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
            raise CommandError(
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


DEAD_LETTERS_SHOWN = 20

NOTES_SHOWN = 20


@dataclass
class Delivery:
    """Called with each result before it is committed, so it flushes all that it writes."""

    progress: ProgressBar | LogLines
    records_out: DumpFile | None
    dead_letters_out: DumpFile | None
    keeps_state: bool
    shows_all: bool = False
    records: int = 0
    dead_letters: int = 0
    unreadable_files: int = 0
    notes: int = 0
    last_target: Dataset | None = None

    def __call__(self, result: Result) -> None:
        if result.forwarded:
            self._forward(result.forwarded)
        if result.dead_letters:
            self._reject(result.dead_letters)
        for alarm in result.alarms:
            self._warn("alarm", alarm)
        if result.changes:
            if sys.stdout.isatty():
                self.progress.erase()
            print_lines(change.value() for change in result.changes)
            self.last_target = result.changes[-1].edge.target
        self.records += result.outcomes.total()
        self.progress.draw(self.records)

    def without_notices(
        self, items: Iterable[Record | DeadLetter | Notice | Idle]
    ) -> Iterator[Record | DeadLetter | Idle]:
        for item in items:
            if not isinstance(item, Notice):
                yield item
            elif item.unreadable:
                self.unreadable_files += 1
                self._warn("skipped", f"{item.path}: {item.message}")
            else:
                self.notes += 1
                if self.notes <= NOTES_SHOWN:
                    self._warn("note", f"{item.path}: {item.message}")

    def _forward(self, records: list[Record]) -> None:
        if self.records_out:
            self.records_out.write(map(dump_record, records))
        elif self.keeps_state:
            raise CommandError(
                f'the records for "{records[0].topic}" need --records-out FILE: with --state, '
                "a later run would drop them as replays",
                WRONG_USAGE,
            )

    def _reject(self, letters: list[DeadLetter]) -> None:
        if self.dead_letters_out:
            self.dead_letters_out.write(map(dump_dead_letter, letters))
        room = None if self.shows_all else max(0, DEAD_LETTERS_SHOWN - self.dead_letters)
        for letter in letters[:room]:
            self._warn("dead letter", letter.error)
        self.dead_letters += len(letters)

    def _warn(self, kind: str, message: str) -> None:
        self.progress.say(f"{style(f'{kind}:', fg='yellow')} {printable(message)}")
