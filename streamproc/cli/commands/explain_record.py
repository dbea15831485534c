"""`streamproc explain TOPIC:PARTITION:OFFSET`"""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click
from msgspec.structs import replace

from streamproc.cli.client import QueryClient
from streamproc.cli.output.exits import CommandError
from streamproc.cli.output.text import command_line, printable
from streamproc.cli.process import MAY_OVERWRITE, on_kafka, print_json
from streamproc.config.settings import Config
from streamproc.model import records as outcomes
from streamproc.model.records import BadRecord, Origin
from streamproc.model.times import format_time
from streamproc.queries.ingest.explain_record import (
    Reading,
    RecordQuery,
    Story,
    story_as_json,
    story_of,
)
from streamproc.stages.contract import SKIPPED_BATCH
from streamproc.stages.ingest.outcomes import Watermark
from streamproc.state.offsets import stored_position
from streamproc.state.rocks import Database

if TYPE_CHECKING:
    from streamproc.kafka.admin import Admin

_UNKNOWN = 3
_STATUSES = {
    "no lane": "nothing here has read that topic and partition; check both",
    "not read yet": "no lane has come to this offset",
    "no record": "its lane read past this offset and was given no record there. It is a "
    "transaction's marker, or was aborted, compacted away, deleted or skipped by a rewind",
    "older than the log": "its lane is past this offset, and the log of outcomes does not reach "
    "back to it (limits.outcome_log, limits.history)",
    "unavailable": "its lane could not be asked",
}
_MEANINGS = {
    outcomes.PROCESSED: "its lineage went on toward the graph, or it was forwarded",
    outcomes.CONTROL: "a message of Venice's own protocol",
    outcomes.REPLAY: "a later value of its key has been forwarded",
}


def explain_record(
    query: RecordQuery, client: QueryClient, config: Config, as_json: bool, process: bool
) -> None:
    answers = client.ask(query)
    if client.state and _is_a_workers(client.state):
        answers.unavailable["other workers' lanes"] = "this is one worker's folder; give --url"
    story = story_of(query, answers)
    if as_json:
        print_json(story_as_json(story))
    else:
        click.echo("\n".join(map(printable, _lines(story))))
    if process:
        _refuse_needless(story)
        if client.state and not _reads_kafka(client.state):
            raise CommandError(
                "nothing was sent: this folder is fed from files, and --process goes through "
                "Kafka. Give the record to `run` without its sp-upstream-* headers"
            )
        sent = on_kafka(config, lambda admin: _send(config, admin, story.origin))
        warning = f" It {MAY_OVERWRITE}." if config.source_of(sent.topic).records_topic else ""
        again = command_line("explain", sent, *client.arguments)
        click.echo(f"Sent {sent} to {config.intake.topic}.{warning}\nNext: {again}", err=True)
    elif story.status in ("no lane", "older than the log", "unavailable"):
        raise click.exceptions.Exit(_UNKNOWN)


def _is_a_workers(state: Path) -> bool:
    with Database(state, read_only=True) as database:
        return database.is_replica()


def _reads_kafka(state: Path) -> bool:
    with Database(state, read_only=True) as database:
        return any(stored_position(database.lane(name)) for name in database.lane_names())


def _refuse_needless(story: Story) -> None:
    done = {
        each for r in story.readings for each in (r.outcome, r.ending == "joined" and r.ended_as)
    }
    if outcomes.PROCESSED in done:
        raise CommandError("nothing was sent: it has been processed")
    if outcomes.CONTROL in done:
        raise CommandError("nothing was sent: a control message holds no data")
    if story.status not in ("read", "older than the log"):
        raise CommandError(f"nothing was sent: {story.status}")


async def _send(config: Config, admin: "Admin", origin: Origin) -> Origin:
    from streamproc.kafka.writer import new_output_batch, open_writer
    from streamproc.operations.dead_letters.fetch import gather
    from streamproc.operations.dead_letters.redrive import RedriveSender

    outbox = new_output_batch()
    try:
        resent = await gather(config, admin, origin)
    except BadRecord as error:
        raise CommandError(f"nothing was sent: {origin}: {error.cause}: {error}") from None
    await RedriveSender(config, admin).add(outbox, resent)
    async with open_writer(config.kafka) as writer:
        await writer.write(outbox)
    return Origin.of(resent.record)


def _lines(story: Story) -> Iterator[str]:
    if story.status != "read":
        yield f"{story.origin}: {story.status}: {_STATUSES[story.status]}"
    for reading in story.readings:
        verb = "sent again and read" if reading.resent else "read"
        yield f"{story.origin}: {reading.outcome} ({verb} at {format_time(reading.read_ms)})"
        yield from (f"  {line}" for line in _reasons(story.origin, reading))
    for lane, why in story.unavailable.items():
        yield f"Not asked: {lane}: {why}"


def _reasons(origin: Origin, reading: Reading) -> Iterator[str]:
    why = reading.why
    if reading.outcome == outcomes.BUFFERED:
        yield _of_piece(origin, reading)
    elif why.watermarks:
        yield from map(_of_watermark, why.watermarks)
    elif why.reason == SKIPPED_BATCH:
        yield f'{SKIPPED_BATCH}: its push was read before, or passed by on_swap = "continue"'
    elif reading.outcome == outcomes.CONTROL and why.reason:
        yield f"{_MEANINGS[reading.outcome]}: {why.reason}"
    else:
        yield ": ".join(filter(None, (why.reason, why.message))) or _MEANINGS[reading.outcome]


def _of_piece(origin: Origin, reading: Reading) -> str:
    if reading.ending is None:
        return "a piece that waits for the rest of its record"
    if reading.ended_by is None:
        return "a piece of a record that never became whole, and was given up as a dead letter"
    ender = replace(origin, offset=reading.ended_by)
    outcome = reading.ended_as or "older than the log"
    if reading.ending == "superseded":
        return f"a piece that was discarded, since its record came whole at {ender} ({outcome})"
    if reading.ended_as in (outcomes.REPLAY, outcomes.DEAD_LETTER):
        return f"a piece that went with {ender} ({outcome})"
    return f"a piece that was assembled into {ender} ({outcome})"


def _of_watermark(mark: Watermark) -> str:
    upstream, (offset, index) = mark.upstream, mark.high
    of = f' of "{upstream.topic}"' if upstream.topic else ""
    return (
        f"the watermark of upstream partition {upstream.partition}{of} (cluster "
        f"{upstream.cluster}, epoch {upstream.epoch}) was at offset {offset}"
        f"{f', index {index}' if index else ''}, set by {mark.set_by}"
    )
