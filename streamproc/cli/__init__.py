"""The `streamproc` command.

`commands` has a module for each subcommand, which is imported only when that one is run. `client`
runs queries for them, `options` has their shared options, and `output` prints.
"""

import os
import signal
import sys
from collections import Counter
from difflib import get_close_matches
from importlib import import_module
from io import TextIOWrapper
from typing import Any

import click

from streamproc.cli.discovery import find_commands
from streamproc.cli.output.exits import FAILED, SIGNALLED, WRONG_USAGE, CommandError

_SECTIONS = {
    "Build the graph": ["demo", "run", "serve"],
    "Ask about it": [
        "search",
        "upstream",
        "downstream",
        "check",
        "describe",
        "audit",
        "health",
        "jobs",
        "job",
        "edges",
        "unused",
        "diff",
        "mcp",
        "goals",
    ],
    "Find what is wrong": ["status", "explain", "resolve", "dead-letters", "refused"],
    "Run on Kafka": ["topics", "worker", "send"],
    "Operate": ["validate", "sinks", "alerts", "rewind", "state"],
}
"""The layout of --help. A command that is not named here comes last in the default section."""

_DEFAULT_SECTION = "Ask about it"


def _help_sections() -> dict[str, list[str]]:
    placed = {name for names in _SECTIONS.values() for name in names}
    unplaced = sorted(find_commands().keys() - placed)
    return _SECTIONS | {_DEFAULT_SECTION: _SECTIONS[_DEFAULT_SECTION] + unplaced}


class _MainGroup(click.Group):
    """Loads a subcommand when it is needed, and reports the errors that a user can fix."""

    def main(self, *arguments: Any, **keywords: Any) -> Any:
        if os.environ.get("_STREAMPROC_COMPLETE"):
            import_module("streamproc.cli.completion")  # it replaces click's scripts
        if sys.argv[1:2] in (["serve"], ["worker"]):
            # It waits for `Hangups`, which comes after the imports and the configuration.
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
        return super().main(*arguments, **keywords)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for names in _help_sections().values() for name in names]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        commands = find_commands()
        if cmd_name in commands:
            return commands[cmd_name].load()
        near = get_close_matches(cmd_name, commands, n=1)
        if near and not ctx.resilient_parsing:
            ctx.fail(f"No such command {cmd_name!r}. Did you mean {near[0]!r}?")
        return None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            _refuse_repeated_options(command, name, rest, ctx)
        return name, command, rest

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        commands = find_commands()
        width = max(map(len, commands))
        for title, names in _help_sections().items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), commands[name].summary) for name in names])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            click.echo("\nInterrupted.", err=True)
            ctx.exit(SIGNALLED + signal.SIGINT)
        except (click.ClickException, click.exceptions.Exit, BrokenPipeError):
            raise  # click reports these, and ends quietly when the reader of a pipe has left
        except Exception as error:
            exit_code = _exit_code(error)
            if exit_code is None:
                raise
            raise CommandError(_message(error), exit_code) from None


def _refuse_repeated_options(
    command: click.Command, name: str | None, arguments: list[str], parent: click.Context
) -> None:
    """Of an option that takes one value, click would silently keep the last."""
    context = click.Context(command, parent, name, resilient_parsing=True)
    _, rest, given = command.make_parser(context).parse_args(list(arguments))
    for option, count in Counter(given).items():
        if (
            isinstance(option, click.Option)
            and count > 1
            and not (option.multiple or option.is_flag)
        ):
            context.fail(f"{option.opts[0]} is given {count} times, but takes one value.")
    if isinstance(command, click.Group) and rest and (inner := command.commands.get(rest[0])):
        _refuse_repeated_options(inner, rest[0], rest[1:], context)


def _message(error: Exception) -> str:
    from streamproc.cli.output.remedies import salvage_advice
    from streamproc.state.store import FleetDataLost

    return salvage_advice(error) if isinstance(error, FleetDataLost) else str(error)


def _exit_code(error: Exception) -> int | None:
    """Return the exit code of an error that the user can fix. Any other keeps its traceback."""
    from streamproc.config.loading import ConfigError
    from streamproc.files.items import InputError
    from streamproc.state.store import StateError

    if isinstance(error, ConfigError | InputError):
        return WRONG_USAGE
    return FAILED if isinstance(error, StateError | OSError) else None


@click.group(cls=_MainGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="streamproc", prog_name="streamproc")
def main() -> None:
    """Merge the lineage of engines, dbt and SQL into one graph, and forward only its changes.

    New here? Try `streamproc demo`. Options follow the command, and COMMAND --help lists them.
    """
    if os.environ.get("NO_COLOR"):
        click.get_current_context().color = False
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
