"""The options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from streamproc.config.loading import load_config
from streamproc.config.settings import Config

F = TypeVar("F", bound=Callable[..., Any])

_CONFIG_PATH = "streamproc.config_path"

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
yes_option = click.option("--yes", is_flag=True, help="Go ahead, and make the changes.")


def config_option(command: F) -> F:
    """Passes `config: Config`, which has the defaults where no file is named."""
    return click.option(
        "--config",
        type=click.Path(path_type=Path),
        metavar="FILE",
        envvar="STREAMPROC_CONFIG",
        show_envvar=True,
        callback=_load_config,
        help="The TOML configuration.",
    )(command)


def config_path() -> Path | None:
    """The file that the running command's configuration came from."""
    return click.get_current_context().meta.get(_CONFIG_PATH)


def _load_config(context: click.Context, _: click.Parameter, path: Path | None) -> Config:
    context.meta[_CONFIG_PATH] = path
    return load_config(path)


def port_option(command: F) -> F:
    return click.option(
        "--port",
        type=click.IntRange(1, 65535),
        metavar="PORT",
        default=6066,
        show_default=True,
        help="The port of the web server. It listens on web.bind, by default loopback.",
    )(command)


def state_option(required: bool) -> Callable[[F], F]:
    """Passes `state: Path | None`."""
    return click.option(
        "--state",
        type=click.Path(file_okay=False, path_type=Path),
        metavar="DIR",
        envvar="STREAMPROC_STATE",
        show_envvar=True,
        required=required,
        help="The folder of the local state.",
    )
