"""`streamproc send`, which puts events and record dumps on Kafka topics."""

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING

import click

from streamproc.aio import in_daemon_thread
from streamproc.cli.options import config_option, sql_options
from streamproc.cli.output.exits import SOME_REJECTED, CommandError
from streamproc.cli.output.text import counted, say
from streamproc.config.settings import Config
from streamproc.files.classifier import FileItem
from streamproc.files.items import Idle, Notice
from streamproc.files.reading import read_paths
from streamproc.model.records import BadRecord, DeadLetter, Record

if TYPE_CHECKING:
    from streamproc.operations.send import Sender


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option("--topic", metavar="TOPIC", help="Send everything to this topic.")
@click.option("--create", is_flag=True, help="Create the topics that are missing.")
@config_option
@sql_options
@click.pass_context
def send(
    context: click.Context, paths: tuple[str, ...], config: Config, topic: str | None, create: bool
) -> None:
    """Put events or record dumps on a Kafka topic.

    PATH is a file, a folder or - for standard input. Without --topic, events go to the intake
    topic, and each dumped record to the topic and partition that it names. A topic that
    --create makes has kafka.partitions partitions.
    """
    items = read_paths(paths, config.limits, sql=config.sql)
    rejected = asyncio.run(_send(items, config, topic, create=create))
    if rejected:
        say(f"Rejected {counted(rejected, 'input')}.")
        context.exit(SOME_REJECTED)


async def _send(
    items: Iterable[FileItem], config: Config, topic: str | None, *, create: bool
) -> int:
    from streamproc.kafka.admin import open_admin
    from streamproc.kafka.clients import silence_aiokafka
    from streamproc.kafka.errors import KafkaFailure, TopicError
    from streamproc.kafka.writer import open_writer
    from streamproc.operations.send import Sender

    silence_aiokafka()
    brokers = config.kafka.brokers
    async with AsyncExitStack() as clients:
        try:
            admin = await clients.enter_async_context(open_admin(config.kafka))
            writer = await clients.enter_async_context(open_writer(config.kafka))
        except TopicError as error:
            raise CommandError(str(error)) from None
        except KafkaFailure as failure:
            raise CommandError(
                f"cannot reach Kafka at {brokers}; start it, or set kafka.brokers ({failure})"
            ) from None
        sender = Sender(config, topic, admin, writer, create=create)
        try:
            if topic:
                await sender.partitions_of(topic)  # before any wait for input
            return await _send_items(items, sender)
        except TopicError as error:
            raise CommandError(str(error)) from None
        except KafkaFailure as failure:
            raise CommandError(f"Kafka at {brokers} did not take every record: {failure}") from None
        finally:
            for name, count in sorted(sender.sent.items()):
                say(f"Sent {counted(count, 'record')} to {name}.")


async def _send_items(items: Iterable[FileItem], sender: "Sender") -> int:
    """Send every record, and return the number of inputs that were rejected."""
    stream = iter(items)
    rejected = 0
    noticed = 0
    idle = False
    while True:
        item = await _wait_for_next(stream) if idle else next(stream, None)
        if item is None:
            break
        idle = isinstance(item, Idle)
        if isinstance(item, Record):
            try:
                await sender.send(item)
            except BadRecord as error:
                item = DeadLetter(item, error.cause, str(error))
        if isinstance(item, DeadLetter):
            say(item.error)
            rejected += 1
        elif isinstance(item, Notice):
            say(f"{item.path}: {item.message}")
            noticed += 1
            if item.unreadable:
                rejected += 1
        elif idle:
            await sender.flush()
    await sender.flush()
    if not sender.sent:
        say("Sent no records. What is not a lineage event must come as a record dump.")
        return max(rejected, noticed)
    return rejected


async def _wait_for_next(stream: Iterator[FileItem]) -> FileItem | None:
    """Read on a thread, so that a quiet stream blocks neither Kafka's connections nor Ctrl-C."""
    return await in_daemon_thread(lambda: next(stream, None))
