"""`streamproc validate`: check a configuration, offline or against Kafka."""

import asyncio
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from streamproc.checks.rules_preview import Preview, preview_rules
from streamproc.cli.client import open_graph_lane
from streamproc.cli.kafka_runner import on_kafka
from streamproc.cli.options import config_option, state_option
from streamproc.cli.output.exits import CommandError
from streamproc.cli.output.remedies import rewind_advice, salvage_advice
from streamproc.cli.output.text import counted, dataset_label, printable, say
from streamproc.config.kafka import Kafka
from streamproc.config.loading import load_config
from streamproc.config.settings import Config, Source
from streamproc.config.sinks import Sink
from streamproc.model.times import wall_clock_ms
from streamproc.sinks.catalog import open_catalog
from streamproc.sinks.errors import SinkError
from streamproc.state.store import FleetDataLost

if TYPE_CHECKING:
    from streamproc.kafka.admin import Admin


@click.command()
@click.argument("file", required=False, type=click.Path(path_type=Path))
@click.option("--kafka", is_flag=True, help="Also check the login, topics and rights on Kafka.")
@click.option("--offline", is_flag=True, help="Do not check that each sink can be reached.")
@state_option(required=False)
@config_option
@click.pass_context
def validate(
    context: click.Context,
    file: Path | None,
    config: Config,
    state: Path | None,
    kafka: bool,
    offline: bool,
) -> None:
    """Check a configuration, and preview what it would change.

    No broker is contacted without --kafka, which checks what a worker needs and changes nothing.
    Each sink is asked whether it is there and takes our credentials.

    With --state, also preview the edges that its dataset rules would add, update and remove.
    The state is only read.

    The exit code is 0 if it is valid, 2 if it is not, and 1 for a fault on Kafka or in a sink.
    """
    option_from = context.get_parameter_source("config")
    if file and option_from is ParameterSource.COMMANDLINE:
        raise click.UsageError("Give FILE or --config, not both.")
    if file:
        config = load_config(file)
    if file or option_from is not ParameterSource.DEFAULT:
        click.echo("The configuration is valid.")
    else:
        click.echo("No file was given. These are the defaults.")
    for label, text in _summary(config):
        click.echo(f"  {label:<14}{printable(text)}")
    # A deployment sets the variable before its first run has made the state directory.
    state_is_explicit = context.get_parameter_source("state") is ParameterSource.COMMANDLINE
    if state and (state.exists() or state_is_explicit):
        with open_graph_lane(state, config) as lane:
            preview = preview_rules(lane, config, wall_clock_ms())
        click.echo("\n".join(["", *_preview_lines(preview)]))
    faults = [] if offline else asyncio.run(_probe_sinks(config))
    for fault in faults:
        say(fault)
    if kafka:
        on_kafka(config, partial(_check_kafka, config))
    if faults:
        raise CommandError(f"{counted(len(faults), 'sink')} cannot be used")


async def _probe_sinks(config: Config) -> list[str]:
    """Probe every sink at once, and return a message for each that fails."""

    async def probe(sink: Sink) -> str | None:
        catalog = open_catalog(sink, config.name)
        try:
            await catalog.probe()
        except SinkError as error:
            return f"Sink {sink.name}: {error}"
        finally:
            await catalog.close()
        click.echo(f"Sink {sink.name} can be reached.")
        return None

    results = await asyncio.gather(*(probe(sink) for sink in config.sinks))
    return [fault for fault in results if fault]


async def _check_kafka(config: Config, admin: "Admin") -> None:
    from streamproc.kafka.inspection import inspect_kafka

    inspection = await inspect_kafka(admin, config)
    await inspection.require_transactions()
    findings = await inspection.findings(create=False)
    for finding in findings:
        if finding.kind == "advice":
            say(f"Warning: {finding.message}.")
    faults = [finding.message for finding in findings if finding.kind != "advice"]
    if not faults:  # else the changelogs may not be readable
        faults = await _losses(config, admin)
    if faults:
        if any(topic.name not in inspection.counts for topic in inspection.needs.topics):
            faults.append("Given the right, `streamproc topics --create` makes our own topics.")
        raise CommandError("\n  ".join(["Kafka is not ready for a worker:", *faults]))
    click.echo("Kafka has the transactions, topics and rights that a worker needs.")


async def _losses(config: Config, admin: "Admin") -> list[str]:
    """What each lane would exit with, because Kafka has lost its place or its state."""
    from streamproc.operations.lanes.losses import find_losses

    faults = []
    for loss in await find_losses(admin, config):
        if isinstance(loss, FleetDataLost):
            faults.append(salvage_advice(loss))
        elif config.kafka.on_lost_input == "stop":
            faults.append(rewind_advice(loss, loss.lane))
        else:
            say(f"Warning: {loss.cause}. It will go on from the first record.")
    return faults


def _preview_lines(preview: Preview) -> Iterator[str]:
    changes = preview.changes
    yield (
        f"Its dataset rules would add {counted(changes['add'], 'edge')}, "
        f"update {changes['update']:,} and remove {changes['remove']:,}."
    )
    for op, source, target in preview.examples:
        yield f"  {op:<6} {dataset_label(source)} → {dataset_label(target)}"
    if rest := changes.total() - len(preview.examples):
        yield f"  and {rest:,} more"
    yield "Nothing was changed. Expiry and the rules for jobs are not previewed."


def _summary(config: Config) -> Iterator[tuple[str, str]]:
    yield "name", config.name
    yield "brokers", config.kafka.brokers
    if config.kafka.tls or config.kafka.sasl:
        yield "security", _security(config.kafka)
    for source in config.all_sources:
        yield "source", _describe(source)
    yield "edges", f"{config.kafka.edges_topic} (partitions: {config.kafka.partitions})"
    yield "dead letters", config.kafka.dead_letter_topic
    for sink in config.sinks:
        yield "sink", f"{sink.name} ({sink.settings.type}) {sink.settings.destination}"
    yield "hive", config.hive.namespace


def _security(kafka: Kafka) -> str:
    tls = "no TLS"
    if kafka.tls:
        tls = "mutual TLS" if kafka.tls.cert_file else "TLS"
    return f"{tls}, SASL {kafka.sasl.mechanism}" if kafka.sasl else tls


def _describe(source: Source) -> str:
    named = f"{source.name}: " if source.name else ""
    forwarded = f" -> {source.records_topic}" if source.records_topic else ""
    return f"{named}{source.topic_pattern} ({source.envelope}, {source.payload}){forwarded}"
