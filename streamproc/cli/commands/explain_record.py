"""`streamproc explain TOPIC:PARTITION:OFFSET`: what became of a record, and its `--process`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click
import msgspec

from streamproc.cli.client import QueryClient
from streamproc.cli.kafka_runner import on_kafka
from streamproc.cli.output.dead_letters import why_superseded
from streamproc.cli.output.exits import CommandError
from streamproc.cli.output.files import print_json
from streamproc.cli.output.records import explanation_lines
from streamproc.cli.output.text import command_line, printable
from streamproc.config.settings import Config
from streamproc.model.records import CONTROL, PROCESSED, BadRecord, Origin
from streamproc.queries.ingest.explain_record import RecordExplanation, RecordJson, RecordQuery
from streamproc.state.offsets import stored_position
from streamproc.state.rocks import Database

if TYPE_CHECKING:
    from streamproc.kafka.admin import Admin

_OUTCOME_UNKNOWN = 3
"""The exit code when the state cannot say what became of the record."""


def explain_record(
    query: RecordQuery,
    client: QueryClient,
    config: Config,
    as_json: bool,
    process: bool,
    out_of_order: bool,
) -> None:
    """Print what became of a record. With `process`, also send it to be processed again."""
    answers = client.ask(query)
    if client.state and _is_replica(client.state):
        answers.unavailable["other workers' lanes"] = "this is one worker's folder; give --url"
    explanation = RecordExplanation.of(query, answers)
    if as_json:
        print_json(msgspec.to_builtins(RecordJson.of(explanation)))
    else:
        click.echo("\n".join(map(printable, explanation_lines(explanation))))
    if process:
        _redrive(explanation, client, config, out_of_order)
    elif explanation.status in ("no lane", "older than the log", "unavailable"):
        raise click.exceptions.Exit(_OUTCOME_UNKNOWN)


def _redrive(
    explanation: RecordExplanation, client: QueryClient, config: Config, out_of_order: bool
) -> None:
    _require_unprocessed(explanation)
    if client.state and not _reads_kafka(client.state):
        raise CommandError(
            "nothing was sent: this folder is fed from files, and --process goes through "
            "Kafka. Give the record to `run` without its sp-upstream-* headers"
        )
    sent = on_kafka(
        config, lambda admin: _send_to_intake(config, admin, explanation.origin, out_of_order)
    )
    next_command = command_line("explain", sent, *client.arguments)
    click.echo(f"Sent {sent} to {config.intake.topic}.\nNext: {next_command}", err=True)


def _is_replica(state: Path) -> bool:
    with Database(state, read_only=True) as database:
        return database.is_replica()


def _reads_kafka(state: Path) -> bool:
    with Database(state, read_only=True) as database:
        return any(stored_position(database.lane(name)) for name in database.lane_names())


def _require_unprocessed(explanation: RecordExplanation) -> None:
    """Refuse a record that was processed, carries no data, or is not known to have been read."""
    readings = explanation.readings
    outcomes: set[str | None] = {reading.outcome for reading in readings}
    # A chunk shares the outcome of the record that it was joined into.
    outcomes.update(reading.ended_as for reading in readings if reading.chunk_end == "joined")
    if PROCESSED in outcomes:
        raise CommandError("nothing was sent: it has been processed")
    if CONTROL in outcomes:
        raise CommandError("nothing was sent: a control message holds no data")
    if explanation.status not in ("read", "older than the log"):
        raise CommandError(f"nothing was sent: {explanation.status}")


async def _send_to_intake(
    config: Config, admin: "Admin", origin: Origin, out_of_order: bool
) -> Origin:
    """Return the origin of what was sent. For a chunk, that is the end of its whole record."""
    from streamproc.kafka.writer import new_output_batch, open_writer
    from streamproc.operations.dead_letters.fetch import fetch_redrive
    from streamproc.operations.dead_letters.newer_values import newer_values
    from streamproc.operations.dead_letters.redrive import RedriveSender

    try:
        redrive = await fetch_redrive(config, admin, origin)
    except BadRecord as error:
        raise CommandError(f"nothing was sent: {origin}: {error.cause}: {error}") from None
    if redrive.source_in(config).records_topic and not out_of_order:
        for newer in (await newer_values(config, admin, [redrive.record])).values():
            raise CommandError(f"nothing was sent: {why_superseded(newer)}")
    batch = new_output_batch()
    await RedriveSender(config, admin).add(batch, redrive)
    async with open_writer(config.kafka) as writer:
        await writer.write(batch)
    return Origin.of(redrive.record)
