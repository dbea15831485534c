"""`streamproc send`, which posts events to a server, or puts them and record dumps on topics."""

import asyncio
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AsyncExitStack
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING

import click

from streamproc.aio import in_daemon_thread
from streamproc.cli.credentials import check_url, credential_options
from streamproc.cli.options import config_option, sql_options
from streamproc.cli.output.exits import SOME_REJECTED, CommandError
from streamproc.cli.output.progress import ProgressBar
from streamproc.cli.output.text import counted, printable, say
from streamproc.config.settings import Config
from streamproc.files.classifier import FileItem
from streamproc.files.items import Idle, Notice
from streamproc.files.paths import total_bytes
from streamproc.files.reading import read_paths
from streamproc.model.records import BadRecord, DeadLetter, Record
from streamproc.operations.remote import Credentials, Server, ServerError
from streamproc.operations.upload import Uploader

if TYPE_CHECKING:
    from streamproc.operations.send import Sender

_PROGRESS_LINE_SECONDS = 5


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option("--topic", metavar="TOPIC", help="Send everything to this topic.")
@click.option("--create", is_flag=True, help="Create the topics that are missing.")
@click.option("--url", metavar="URL", help="A running `serve`, or any worker of a fleet.")
@credential_options
@config_option
@sql_options
@click.pass_context
def send(
    context: click.Context,
    paths: tuple[str, ...],
    config: Config,
    topic: str | None,
    create: bool,
    url: str | None,
    credentials: Credentials,
) -> None:
    """Send events to a running server, or events and record dumps to Kafka.

    PATH is a file, a folder or - for standard input, as for `run`. With --url, events go to that
    server's intake. Otherwise, even with STREAMPROC_URL set, they go to --topic or the intake
    topic, and each dumped record to the topic and partition that it names. A topic that --create
    makes has kafka.partitions partitions. The exit code is 3 if any input was rejected.
    """
    check_url(url)
    if url and (topic or create):
        raise click.UsageError("--topic and --create are for Kafka, and do not go with --url.")
    if url:
        rejected = _upload(paths, config, Server(url, credentials))
    else:
        items = read_paths(paths, config.limits, sql=config.sql)
        rejected = asyncio.run(_send(items, config, topic, create=create))
    if rejected:
        say(f"Rejected {counted(rejected, 'input')}.")
        context.exit(SOME_REJECTED)


def _upload(paths: Sequence[str], config: Config, server: Server) -> int:
    """Post every record, and return the number of inputs that were rejected."""
    rejected = 0
    next_line = monotonic() + _PROGRESS_LINE_SECONDS
    with ProgressBar(total_bytes(paths)) as progress:

        def tell(message: str, *, rejects: bool = False) -> None:
            nonlocal rejected
            rejected += rejects
            progress.say(printable(message))

        uploader = Uploader(server, partial(tell, rejects=True), tell)
        try:
            for item in read_paths(paths, config.limits, progress.advance, config.sql):
                if isinstance(item, Record):
                    uploader.send(item)
                elif isinstance(item, DeadLetter):
                    tell(item.error, rejects=True)
                elif isinstance(item, Notice):
                    tell(f"{item.path}: {item.message}", rejects=item.unreadable)
                else:
                    uploader.flush()
                progress.draw(uploader.sent)
                if not progress.is_wanted and monotonic() >= next_line:
                    next_line = monotonic() + _PROGRESS_LINE_SECONDS
                    tell(f"Sent {counted(uploader.sent, 'record')} so far.")
            uploader.flush()
        except ServerError as error:
            raise CommandError(f"{error}\nSending the same files again is harmless.") from None
        finally:
            tell(f"Sent {counted(uploader.sent, 'record')} to {server.shown}.")
    return rejected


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
            message = f"cannot reach Kafka at {brokers}; start it, or set kafka.brokers ({failure})"
            # With no option, `send` means Kafka, even where the variable is set for questions.
            if os.environ.get("STREAMPROC_URL"):
                message += '\nTo send to the server instead, add --url "$STREAMPROC_URL".'
            raise CommandError(message) from None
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
