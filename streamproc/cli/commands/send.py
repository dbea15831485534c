"""`streamproc send`"""

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING

import click

from streamproc.aio import in_daemon_thread
from streamproc.cli.options import config_option
from streamproc.cli.output.exits import SOME_REJECTED, CommandError
from streamproc.cli.output.text import counted, say
from streamproc.config.settings import Config
from streamproc.files.items import Idle, Notice
from streamproc.files.reading import read_paths
from streamproc.files.sifter import Item
from streamproc.model.records import BadRecord, DeadLetter, Record

if TYPE_CHECKING:
    from streamproc.operations.send import Sender


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option("--topic", metavar="TOPIC", help="Send everything to this topic.")
@click.option("--create", is_flag=True, help="Create the topics that are missing.")
@config_option
@click.pass_context
def send(
    context: click.Context, paths: tuple[str, ...], config: Config, topic: str | None, create: bool
) -> None:
    """Put events or record dumps on a Kafka topic.

    PATH is a file, a folder or - for standard input. Without --topic, events go to the intake
    topic, and each dumped record to the topic and partition that it names. A topic that
    --create makes has kafka.partitions partitions.
    """
    if rejected := asyncio.run(_send(read_paths(paths, config.limits), config, topic, create)):
        say(f"Rejected {counted(rejected, 'input')}.")
        context.exit(SOME_REJECTED)


async def _send(items: Iterable[Item], config: Config, topic: str | None, create: bool) -> int:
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
        sender = Sender(config, topic, admin, writer, create)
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


async def _send_items(items: Iterable[Item], sender: "Sender") -> int:
    """Gives the number of inputs that were rejected."""
    rejected, noticed, stream, idle = 0, 0, iter(items), False
    while item := (await _wait_for_next(stream) if idle else next(stream, None)):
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
            rejected += item.unreadable
            noticed += 1
        elif idle:
            await sender.flush()
    await sender.flush()
    if not sender.sent:
        say("Sent no records. What is not a lineage event must come as a record dump.")
        return max(rejected, noticed)
    return rejected


async def _wait_for_next(stream: Iterator[Item]) -> Item | None:
    """A stream may be quiet for days. Meanwhile the loop must serve connections and Ctrl-C."""
    return await in_daemon_thread(lambda: next(stream, None))
