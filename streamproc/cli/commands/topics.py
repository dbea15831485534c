"""`streamproc topics`: print or create the topics and ACLs that a fleet needs."""

import asyncio
import json
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import click
import msgspec

from streamproc.cli.kafka_runner import on_kafka
from streamproc.cli.options import config_option, json_option
from streamproc.cli.output.exits import CommandError
from streamproc.cli.output.text import counted, printable, say
from streamproc.config.settings import Config
from streamproc.kafka.errors import KafkaFailure, TopicError
from streamproc.kafka.shell_commands import (
    UNKNOWN_PRINCIPAL,
    create_command,
    grant_command,
    own_principal,
)
from streamproc.kafka.topic_specs import (
    DEFAULT_REPLICAS,
    MIN_TOPIC_MESSAGE_BYTES,
    Acl,
    KafkaRequirements,
    TopicNames,
    newest_topic,
    requirements_of,
)

if TYPE_CHECKING:
    from streamproc.kafka.admin import Admin

Principals = dict[str, str | None]
"""Who runs each command, where that is known."""

_NOTES = (
    f"Each topic needs max.message.bytes of {MIN_TOPIC_MESSAGE_BYTES} or more, "
    "as Kafka's default is.",
    "Faust needs no topic of its own here: no leader, reply or repartition topic.",
    "Read and Write each imply Describe.",
    "Before Kafka 2.8, each principal also needs: --cluster --operation IdempotentWrite",
    "`send` also needs Write on any other topic that it is given.",
    "`run --kafka` and `serve` need only Read on the sources and the intake topic.",
    "--operator-principal adds the ACLs of `dead-letters` and `explain --process`.",
)


@click.command()
@click.option("--commands", is_flag=True, help="Print kafka-topics.sh and kafka-acls.sh commands.")
@click.option("--create", is_flag=True, help="Create the topics that are missing.")
@click.option("--offline", is_flag=True, help="Do not ask Kafka for its brokers and partitions.")
@click.option(
    "--principal", metavar="User:NAME", help="The workers' principal; by default the SASL user."
)
@click.option(
    "--send-principal", metavar="User:NAME", help="The principal of `send`, if it is another."
)
@click.option(
    "--operator-principal",
    metavar="User:NAME",
    help="The principal of `dead-letters` and `explain --process`, whose ACLs are then added.",
)
@json_option
@config_option
def topics(
    config: Config,
    commands: bool,
    as_json: bool,
    create: bool,
    offline: bool,
    principal: str | None,
    send_principal: str | None,
    operator_principal: str | None,
) -> None:
    """Print the topics and ACLs that a fleet needs.

    Kafka is asked how many brokers it has, and how many partitions each source has. What it
    does not tell is assumed, with a note on stderr. --create makes the topics.
    """
    if [commands, as_json, create].count(True) > 1 or (create and offline):
        raise click.UsageError("Give one of --commands, --json and --create, which needs Kafka.")
    for given in (principal, send_principal, operator_principal):
        if given is not None and not (":" in given and given.isprintable()):
            raise click.UsageError('A principal has a type and a name, as in "User:lineage".')
    if create:
        on_kafka(config, partial(_create, config))
        return
    needs = (
        _assumed_requirements(config) if offline else asyncio.run(_requirements_from_kafka(config))
    )
    worker = principal or own_principal(config.kafka)
    principals = {"worker": worker, "send": send_principal or worker}
    if operator_principal:  # never the workers' by default: it may read and delete dead letters
        principals["dead-letters"] = operator_principal
    needs = KafkaRequirements(
        needs.topics, [acl for acl in needs.acls if acl.command in principals]
    )
    if as_json:
        click.echo(json.dumps(_document(needs, principals), indent=2))
    else:
        lines = _script(config, needs, principals) if commands else _tables(needs, principals)
        click.echo("\n".join(map(printable, lines)))


async def _requirements_from_kafka(config: Config) -> KafkaRequirements:
    from streamproc.kafka.admin import open_admin
    from streamproc.kafka.clients import silence_aiokafka
    from streamproc.kafka.inspection import inspect_kafka

    silence_aiokafka()
    try:
        async with open_admin(config.kafka) as admin:
            inspection = await inspect_kafka(admin, config)
    except (KafkaFailure, TopicError) as failure:
        say(f"Cannot ask Kafka at {config.kafka.brokers}: {failure}.")
        return _assumed_requirements(config)
    _report_assumptions(config, inspection.needs, inspection.counts)
    return inspection.needs


def _assumed_requirements(config: Config) -> KafkaRequirements:
    if not config.kafka.replicas:
        say(f"Assuming {DEFAULT_REPLICAS} brokers or more. With fewer, set kafka.replicas.")
    needs = requirements_of(config, DEFAULT_REPLICAS, {}, config.kafka.partitions)
    _report_assumptions(config, needs, {})
    return needs


def _report_assumptions(config: Config, needs: KafkaRequirements, counts: dict[str, int]) -> None:
    lanes = counts.get(TopicNames(config).jobs)
    if lanes not in (None, config.kafka.partitions):
        say(f"kafka.partitions has changed, but the jobs stage keeps its {lanes} partitions.")
    known = {*counts, *(topic.name for topic in needs.topics)}
    for source in config.sources:
        if newest_topic(source, counts) not in known:
            say(
                f'Assuming that "{source.topic_pattern}", which was not seen, has '
                f"{counted(config.kafka.partitions, 'partition')}. "
                f'"{TopicNames(config).ingest_changelog(source)}" needs at least as many as it has.'
            )


async def _create(config: Config, admin: "Admin") -> None:
    from streamproc.kafka.inspection import inspect_kafka

    inspection = await inspect_kafka(admin, config)
    _report_assumptions(config, inspection.needs, inspection.counts)
    refusals = []
    for topic in inspection.needs.topics:
        if topic.name in inspection.counts:
            click.echo(f"{topic.name} exists, and is left as it is.")
            continue
        try:
            await admin.create(topic)
            click.echo(f"Created {topic.name}.")
        except TopicError as error:
            refusals.append(str(error))
    if refusals:
        raise CommandError("\n".join(refusals))


def _document(needs: KafkaRequirements, principals: Principals) -> dict[str, object]:
    return {
        "topics": msgspec.to_builtins(needs.topics),
        "acls": [
            msgspec.to_builtins(acl) | {"principal": principals[acl.command]} for acl in needs.acls
        ],
        "notes": _NOTES,
    }


def _script(config: Config, needs: KafkaRequirements, principals: Principals) -> Iterator[str]:
    kafka = config.kafka
    yield from (f"# {note}" for note in _NOTES)
    if not principals["worker"]:
        yield f"# Set PRINCIPAL, as in User:lineage, for {UNKNOWN_PRINCIPAL}; or give --principal."
    if kafka.tls or kafka.sasl:
        yield "# admin.properties holds the client settings of someone who may run these."
    yield from (create_command(kafka, topic) for topic in needs.topics)
    yield from (grant_command(kafka, acl, principals[acl.command]) for acl in needs.acls)


def _tables(needs: KafkaRequirements, principals: Principals) -> Iterator[str]:
    rows = [("TOPIC", "PARTITIONS", "REPLICAS", "HOLDS", "SETTINGS")]
    for topic in needs.topics:
        settings = " ".join(f"{key}={value}" for key, value in topic.settings.items())
        rows.append((topic.name, str(topic.partitions), str(topic.replicas), topic.holds, settings))
    yield from _aligned(rows)
    for command, principal in principals.items():
        yield f"ACLs for `{command}`" + (f", as {principal}:" if principal else ":")
        yield from _aligned([_acl_row(acl) for acl in needs.acls if acl.command == command])
    yield "A * marks a prefixed ACL."
    yield from _NOTES
    yield "--commands prints all this for Kafka's tools, and --create makes the topics."


def _acl_row(acl: Acl) -> tuple[str, str, str]:
    name = f"{acl.name}*" if acl.prefixed else acl.name
    return f"  {acl.resource}", name, ", ".join(acl.operations)


def _aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(map(str.ljust, row, widths)).rstrip()
    yield ""
