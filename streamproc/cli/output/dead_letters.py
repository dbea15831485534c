"""Dead letters in words."""

from collections import Counter
from collections.abc import Iterator, Sequence

from streamproc.cli.output.text import counted, printable
from streamproc.model.records import DeadLetter
from streamproc.model.times import format_time
from streamproc.runtime.dead_letters import DeadLetterSummary


def count_lines(letters: Sequence[DeadLetterSummary]) -> Iterator[str]:
    yield counted(len(letters), "dead letter")
    width = len(f"{len(letters):,}")
    for cause, count in Counter(letter.cause for letter in letters).most_common():
        yield f"  {count:>{width},} {printable(cause)}"


def letter_lines(listed: DeadLetterSummary, letter: DeadLetter) -> Iterator[str]:
    """The value is indented, so that it cannot pass for a line of ours."""
    record = letter.record
    fields = [
        ("id", listed.id),
        ("record", str(listed.origin)),
        ("source", listed.source or "(none)"),
        ("rejected", format_time(listed.rejected_ms) or "(unknown)"),
        ("cause", f"{listed.cause}: {listed.message}"),
        ("key", _text(record.key)),
        *(("header", f"{name}: {_text(value)}") for name, value in record.headers),
        ("value", counted(listed.size, "byte")),
    ]
    yield from (printable(f"{name:<9}{text}") for name, text in fields)
    yield from (printable(f"  {line}") for line in _text(record.value).split("\n"))


def _text(data: bytes | None) -> str:
    return "(null)" if data is None else data.decode(errors="backslashreplace")
