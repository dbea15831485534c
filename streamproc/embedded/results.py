"""What one commit gives, and the sum of many."""

from collections import Counter
from typing import Any

from msgspec import Struct, field

from streamproc.model.edges import EdgeChange
from streamproc.model.records import DeadLetter, Record
from streamproc.stages.contract import Output


class Result(Struct):
    """The outputs of all lanes for one commit. `stages.contract.Output` explains the fields."""

    changes: list[EdgeChange] = field(default_factory=list)
    forwarded: list[Record] = field(default_factory=list)
    dead_letters: list[DeadLetter] = field(default_factory=list)
    outcomes: Counter[str] = field(default_factory=Counter)
    notes: Counter[str] = field(default_factory=Counter)
    alarms: list[str] = field(default_factory=list)

    def add(self, output: Output[Any]) -> None:
        """Take in one stage's output, all but its messages."""
        self.forwarded += output.all_forwarded()
        self.dead_letters += output.dead_letters
        self.outcomes.update(output.outcomes)
        self.notes.update(output.notes)
        self.alarms += output.alarms


class Totals(Struct):
    """Counts of all that a runtime has committed since it was made."""

    outcomes: Counter[str] = field(default_factory=Counter)
    notes: Counter[str] = field(default_factory=Counter)
    changes: Counter[str] = field(default_factory=Counter)
    """By op."""
    dead_letters: Counter[str] = field(default_factory=Counter)
    """By cause. Chunks that expire are here, though their outcome was "buffered"."""
    forwarded: int = 0

    def add(self, result: Result) -> None:
        self.outcomes.update(result.outcomes)
        self.notes.update(result.notes)
        self.changes.update(change.op for change in result.changes)
        self.dead_letters.update(each.cause for each in result.dead_letters)
        self.forwarded += len(result.forwarded)
