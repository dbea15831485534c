"""`streamproc worker`: one worker of a fleet."""

from pathlib import Path

import click
from msgspec import ValidationError, convert
from msgspec.structs import asdict, replace

from streamproc.aio import Hangups
from streamproc.cli.kafka_runner import require_routers
from streamproc.cli.options import (
    bind_option,
    config_option,
    config_path,
    port_option,
    state_option,
)
from streamproc.cli.output.exits import CommandError
from streamproc.cli.output.remedies import rewind_advice, salvage_advice
from streamproc.cli.process import start_logging
from streamproc.config.changes import with_bind
from streamproc.config.loading import ConfigError
from streamproc.config.settings import Config
from streamproc.config.worker import Worker
from streamproc.state.store import FleetDataLost


@click.command()
@port_option
@bind_option
@click.option(
    "--advertised-url",
    metavar="URL",
    help="Where the other workers reach this one. It overrides worker.advertised_url.  "
    "[default: http://127.0.0.1:PORT]",
)
@state_option(required=True)
@config_option
def worker(
    config: Config, state: Path, port: int, bind: str | None, advertised_url: str | None
) -> None:
    """Run one worker of the fleet.

    It runs on Kafka, until SIGTERM or Ctrl-C. Start as many as you like, each with its own
    --state and --port: they share the work. SIGHUP reloads tokens, scopes, owners and tags, and
    logs which other changes need a restart.
    """
    hangups = Hangups()  # before the slow imports
    from streamproc.server.reload import Reloader

    def with_options(config: Config) -> Config:
        config = with_bind(config, bind)
        if advertised_url is not None:
            config = _with_advertised_url(config, advertised_url)
        _require_peer_token(config)
        return config

    reloader = Reloader(hangups, config_path(), with_options)

    from streamproc.kafka.errors import KafkaFailure, TopicError
    from streamproc.kafka.resume import SourceLost
    from streamproc.server.worker import run_worker

    require_routers(config)
    config = with_options(config)
    start_logging(config)
    try:
        run_worker(config, state, port, reloader, config_changed_ms=_changed_ms(config_path()))
    except FleetDataLost as lost:
        raise CommandError(salvage_advice(lost, state)) from None
    except SourceLost as lost:
        raise CommandError(rewind_advice(lost, lost.lane)) from None
    except (TopicError, KafkaFailure) as error:
        raise CommandError(str(error)) from None


def _require_peer_token(config: Config) -> None:
    web = config.web
    can_read = web.tokens_of("read") or web.tokens_of("admin")
    if not (web.is_local or can_read or web.allow_unauthenticated):
        raise ConfigError("web.read_token is needed: workers send it to each other")


def _changed_ms(path: Path | None) -> int | None:
    """A copy or a move may keep the time of the last write, but not that of the last change."""
    if path is None:
        return None
    status = path.stat()
    return max(status.st_mtime_ns, status.st_ctime_ns) // 1_000_000


def _with_advertised_url(config: Config, url: str) -> Config:
    """Override the setting, with the same validation as it gets in a file."""
    try:
        settings = convert(asdict(config.worker) | {"advertised_url": url}, Worker)
    except ValidationError as error:
        raise click.BadParameter(str(error), param_hint="--advertised-url") from None
    return replace(config, worker=settings)
