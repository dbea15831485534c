"""Where the results of `run` go."""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from click import style

from streamproc.cli.exits import WRONG_USAGE, Failure
from streamproc.cli.outputs import DumpFile, print_lines
from streamproc.cli.progress import LogLines, ProgressBar
from streamproc.cli.text import printable
from streamproc.embedded.results import Result
from streamproc.files.items import Idle, Notice
from streamproc.model.datasets import Dataset
from streamproc.model.dumps import dump_dead_letter, dump_record
from streamproc.model.records import DeadLetter, Record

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
            raise Failure(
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
