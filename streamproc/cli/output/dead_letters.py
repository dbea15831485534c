"""What the `dead-letters` commands print."""

from collections import Counter
from collections.abc import Iterator, Sequence

import msgspec

from streamproc.cli.output.summary import totals_lines
from streamproc.cli.output.text import counted, printable
from streamproc.config.settings import Config
from streamproc.model.records import Origin
from streamproc.operations.dead_letters.store import Processed, PurgeResult, ReplayResult
from streamproc.queries.ingest.dead_letters import (
    BriefDeadLetterSummary,
    DeadLetterSummary,
    RawDeadLetter,
)


def count_lines(summaries: Sequence[DeadLetterSummary]) -> Iterator[str]:
    """The total, and then a count for each cause."""
    yield counted(len(summaries), "dead letter")
    width = len(f"{len(summaries):,}")
    for cause, count in _count_causes(summaries).items():
        yield f"  {count:>{width},} {printable(cause)}"


def list_lines(summaries: Sequence[DeadLetterSummary]) -> Iterator[str]:
    """The counts, and then a line for each dead letter."""
    yield from count_lines(summaries)
    if summaries:
        yield ""
    for summary in summaries:
        yield printable(f"{summary.id}  {summary.record}  {summary.cause}: {summary.message}")


def list_document(summaries: Sequence[DeadLetterSummary]) -> object:
    """What `list --json` prints."""
    brief = msgspec.convert(msgspec.to_builtins(summaries), list[BriefDeadLetterSummary])
    return msgspec.to_builtins({"causes": _count_causes(summaries), "letters": brief})


def no_match_line(summaries: Sequence[DeadLetterSummary]) -> str:
    """For a filter that selected nothing: the causes and sources that do occur."""
    known = sorted({f'"{summary.cause}" from "{summary.source or ""}"' for summary in summaries})
    return f"None matches that filter. There are: {', '.join(known)}."


def raw_lines(raw: RawDeadLetter) -> Iterator[str]:
    """A dead letter in full. Its value is indented, so that it cannot pass for one of our lines."""
    summary = raw.summary
    record = raw.dead_letter.record
    fields = [
        ("id", summary.id),
        ("record", summary.record),
        ("source", summary.source or "(none)"),
        ("rejected", summary.time or "(unknown)"),
        ("cause", f"{summary.cause}: {summary.message}"),
        ("key", _decoded(record.key)),
        *(("header", f"{name}: {_decoded(value)}") for name, value in record.headers),
        ("value", counted(summary.size, "byte")),
    ]
    for name, text in fields:
        yield printable(f"{name:<9}{text}")
    for line in _decoded(record.value).split("\n"):
        yield printable(f"  {line}")


def purge_lines(count: int, result: PurgeResult, config: Config) -> Iterator[str]:
    yield f"Purged {counted(count, 'dead letter')}."
    if not result.bytes_remain:
        return
    yield (
        f"The bytes of {result.bytes_remain:,} are still in {config.kafka.dead_letter_topic}, "
        "marked as purged, until its retention ends: this client may not delete records there."
    )


def replay_lines(result: ReplayResult, config: Config) -> Iterator[str]:
    if isinstance(result, Processed):
        yield from totals_lines(result.totals)
    else:
        yield printable(
            f"Sent {counted(result.count, 'dead letter')} to {config.intake.topic}. "
            "One that fails again returns to the list."
        )


def _count_causes(summaries: Sequence[DeadLetterSummary]) -> dict[str, int]:
    """The most frequent cause comes first."""
    return dict(Counter(summary.cause for summary in summaries).most_common())


def _decoded(data: bytes | None) -> str:
    return "(null)" if data is None else data.decode(errors="backslashreplace")


def why_superseded(newer: Origin) -> str:
    return f"{newer} is a newer value of its key; to forward it anyway, add --out-of-order"
