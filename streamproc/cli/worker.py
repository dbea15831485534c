"""`streamproc worker`"""

import logging
from pathlib import Path

import click
from msgspec import ValidationError, convert
from msgspec.structs import asdict, replace

from streamproc.cli.exits import WRONG_USAGE, Failure
from streamproc.cli.options import config_option, config_path, state_option
from streamproc.cli.text import printable
from streamproc.config.settings import Config
from streamproc.config.worker import Worker


class _OneLine(logging.Formatter):
    """Messages quote names from events, which must not forge a line or steer a terminal."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))


@click.command()
@config_option
@state_option(required=True)
@click.option(
    "--port",
    type=click.IntRange(1, 65535),
    default=6066,
    show_default=True,
    help="The port of the web server, which listens on loopback only.",
)
@click.option(
    "--advertised-url",
    metavar="URL",
    help="Where the other workers reach this one. It overrides worker.advertised_url.  "
    "[default: http://127.0.0.1:PORT]",
)
def worker(config: Config, state: Path, port: int, advertised_url: str | None) -> None:
    """Run one worker of the fleet, on Kafka, until SIGTERM or Ctrl-C.

    Start as many as you like, each with its own --state and --port: they share the work.
    """
    from streamproc.fleet.worker import run_worker
    from streamproc.kafka.admin import TopicError
    from streamproc.kafka.clients import KafkaFailure

    for index, source in enumerate(config.sources):
        if source.store and not source.router_url:
            raise Failure(
                f"{config_path()}: sources[{index}]: a worker needs a router_url to follow the "
                f'store "{source.store}"; give one, or the topic of one version',
                WRONG_USAGE,
            )

    if advertised_url is not None:
        try:
            settings = convert(asdict(config.worker) | {"advertised_url": advertised_url}, Worker)
        except ValidationError as error:
            raise click.BadParameter(str(error), param_hint="--advertised-url") from None
        config = replace(config, worker=settings)

    handler = logging.StreamHandler()
    handler.setFormatter(_OneLine("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("streamproc").setLevel(logging.INFO)
    try:
        run_worker(config, config_path() is not None, state, port)
    except (TopicError, KafkaFailure) as error:
        raise Failure(str(error)) from None
