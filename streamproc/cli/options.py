"""The options, parameter types and kind of group that several commands share."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar

import click
from click.core import ParameterSource
from msgspec.structs import replace

from streamproc.config.loading import load_config
from streamproc.config.settings import Config
from streamproc.model.times import parse_time, wall_clock_ms

F = TypeVar("F", bound=Callable[..., Any])

_CONFIG_PATH = "streamproc.config_path"


class _Name(click.ParamType):
    """A name that is not empty and is valid UTF-8, which a command line need not be."""

    name = "text"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        if not value:
            self.fail("it cannot be empty", param, ctx)
        try:
            return str(value.encode().decode())
        except UnicodeEncodeError:
            self.fail("it must be UTF-8", param, ctx)


class _Time(click.ParamType):
    """A time or a duration ago, converted to epoch milliseconds."""

    name = "time"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        try:
            return parse_time(value, wall_clock_ms())
        except ValueError as error:
            self.fail(str(error), param, ctx)


class _TimeText(click.ParamType):
    """A time or a duration ago, checked and left as text for an endpoint."""

    name = "time"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        TIME.convert(value, param, ctx)
        return str(value)


NAME = _Name()

TIME = _Time()
TIME_TEXT = _TimeText()


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")

at_option = click.option(
    "--at",
    "at_ms",
    type=TIME,
    help="Answer from the events up to this time, such as 2026-03-01T12:00 or 7d.",
)

url_option = click.option(
    "--url",
    metavar="URL",
    envvar="STREAMPROC_URL",
    show_envvar=True,
    help="A running `serve`, or any worker of a fleet.",
)
yes_option = click.option("--yes", is_flag=True, help="Go ahead, and make the changes.")


def config_option(command: F) -> F:
    """Add --config, and pass `config: Config`, which has the defaults if no file is named."""
    return click.option(
        "--config",
        type=click.Path(path_type=Path),
        metavar="FILE",
        envvar="STREAMPROC_CONFIG",
        show_envvar=True,
        callback=_load_config,
        help="The TOML configuration.",
    )(command)


_SQL_OPTIONS = {
    "dialect": "The dialect of SQL that names none, such as postgres.",
    "namespace": "The server of SQL that names none, such as postgres://db:5432.",
    "database": "The database of tables that SQL names without one.",
    "schema": "The schema of tables that SQL names without one.",
}


def sql_options(command: Callable[..., None], without: str = "") -> Callable[..., None]:
    """Add an option for each key of `[sql]`, and pass on a `config` that has their values."""
    options = {key: text for key, text in _SQL_OPTIONS.items() if key != without}

    @wraps(command)
    def with_sql(*arguments: Any, config: Config, **rest: Any) -> None:
        given = {key: value for key in options if (value := rest.pop(key))}
        command(*arguments, config=replace(config, sql=replace(config.sql, **given)), **rest)

    decorated: Callable[..., None] = with_sql
    for key, text in reversed(options.items()):
        decorated = click.option(f"--{key}", type=NAME, metavar="NAME", help=text)(decorated)
    return decorated


def was_typed(option: str) -> bool:
    return click.get_current_context().get_parameter_source(option) is ParameterSource.COMMANDLINE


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
        help="The port of the web server.",
    )(command)


bind_option = click.option(
    "--bind",
    type=NAME,
    metavar="ADDRESS",
    help="The address to listen on. It overrides web.bind. Any but loopback needs a token in "
    "[web].  [default: 127.0.0.1]",
)


def state_option(required: bool) -> Callable[[F], F]:
    """Add --state, and pass `state: Path | None`."""
    return click.option(
        "--state",
        type=click.Path(file_okay=False, path_type=Path),
        metavar="DIR",
        envvar="STREAMPROC_STATE",
        show_envvar=True,
        required=required,
        help="The folder of the local state.",
    )


class Group(click.Group):
    """A group whose help lists its subcommands in the order defined, with whole summaries."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rows = [(name, (each.help or "").split("\n")[0]) for name, each in self.commands.items()]
        with formatter.section("Commands"):
            formatter.write_dl(rows)
