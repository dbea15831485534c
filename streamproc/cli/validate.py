"""`streamproc validate`: check a configuration offline."""

from collections.abc import Iterator
from pathlib import Path

import click

from streamproc.cli.options import config_option
from streamproc.cli.text import printable
from streamproc.config.loading import load_config
from streamproc.config.settings import Config, Source


@click.command()
@click.argument("file", required=False, type=click.Path(path_type=Path))
@config_option
@click.pass_context
def validate(context: click.Context, file: Path | None, config: Config) -> None:
    """Check a configuration, and show what it would run. No broker is contacted.

    Exits with 0 if it is valid, and with 2 if it is not.
    """
    option_from = context.get_parameter_source("config")
    if file and option_from is click.core.ParameterSource.COMMANDLINE:
        raise click.UsageError("Give FILE or --config, not both.")
    if file:
        config = load_config(file)
    if file or option_from is not click.core.ParameterSource.DEFAULT:
        click.echo("The configuration is valid.")
    else:
        click.echo("No file was given. These are the defaults.")
    for label, text in _summary(config):
        click.echo(f"  {label:<14}{printable(text)}")


def _summary(config: Config) -> Iterator[tuple[str, str]]:
    yield "name", config.name
    yield "brokers", config.kafka.brokers
    for source in config.all_sources:
        yield "source", _describe(source)
    yield "edges", f"{config.kafka.edges_topic} (partitions: {config.kafka.partitions})"
    yield "dead letters", config.kafka.dead_letter_topic
    yield "hive", config.hive.namespace


def _describe(source: Source) -> str:
    named = f"{source.name}: " if source.name else ""
    forwarded = f" -> {source.records_topic}" if source.records_topic else ""
    return f"{named}{source.topic_pattern} ({source.envelope}, {source.payload}){forwarded}"
