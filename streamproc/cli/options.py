"""The options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from streamproc.config.loading import load_config

F = TypeVar("F", bound=Callable[..., Any])


def config_option(command: F) -> F:
    """Passes `config: Config`, which has the defaults where no file is named."""
    return click.option(
        "--config",
        type=click.Path(path_type=Path),
        metavar="FILE",
        envvar="STREAMPROC_CONFIG",
        show_envvar=True,
        callback=lambda _context, _option, path: load_config(path),
        help="The TOML configuration.",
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
