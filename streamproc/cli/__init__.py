"""The `streamproc` command. Each subcommand is a module here, imported only when it is used."""

import os
import signal
import sys
from difflib import get_close_matches
from importlib import import_module
from io import TextIOWrapper
from typing import Any, cast

import click

from streamproc.cli.output.exits import FAILED, SIGNALLED, WRONG_USAGE, CommandError

_SECTIONS = {
    "Build the graph": {
        "demo": "Run the pipeline on bundled examples.",
        "run": "Turn files of lineage events into edge changes.",
        "serve": "Take events over HTTP, and serve the page and the API.",
    },
    "Ask about it": {
        "upstream": "Show where a dataset or a column comes from.",
        "downstream": "Show what a dataset or a column feeds.",
        "check": "Say what would break if a table or a column were dropped.",
        "edges": "Print the current graph, an edge a line.",
        "unused": "List the datasets that are written and never read.",
        "diff": "List what changed in the graph between two times.",
        "goals": "Say whether a partition is ready, and build what is missing.",
    },
    "Find what is wrong": {
        "status": "Show what a state holds, and which names need a correction.",
        "explain": "Explain an edge, a record, or the events in a file.",
        "resolve": "Show which dataset a name stands for, and by which rules.",
        "dead-letters": "List, show, replay or purge the rejected records.",
    },
    "Run on Kafka": {
        "topics": "Print the topics and ACLs that a fleet needs.",
        "worker": "Run one worker of the fleet.",
        "send": "Put events or record dumps on a Kafka topic.",
    },
    "Operate": {
        "validate": "Check a configuration, and preview what it would change.",
        "sinks": "Preview, compare, repair or withdraw what catalogs are sent.",
        "rewind": "Read input again, reset tables or watermarks, or rebuild.",
        "state": "Back up or restore every table, with its position.",
    },
}
"""The summaries stand here so that --help need not import every command, and with them Faust."""

COMMANDS = {name: summary for section in _SECTIONS.values() for name, summary in section.items()}
_MODULES = {"upstream": "trace", "downstream": "trace"}
"""The commands whose module in `commands` has another name."""


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in COMMANDS:
            name = cmd_name.replace("-", "_")
            module = import_module(f"{__name__}.commands.{_MODULES.get(name, name)}")
            return cast(click.Command, getattr(module, name))
        if not ctx.resilient_parsing and (near := get_close_matches(cmd_name, COMMANDS, n=1)):
            ctx.fail(f"No such command {cmd_name!r}. Did you mean {near[0]!r}?")
        return None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for title, section in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), text) for name, text in section.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            click.echo("\nInterrupted.", err=True)
            ctx.exit(SIGNALLED + signal.SIGINT)
        except (click.ClickException, click.exceptions.Exit, BrokenPipeError):
            raise  # click reports these, and ends quietly when the reader of a pipe has left
        except Exception as error:
            if (exit_code := _exit_code(error)) is None:
                raise
            raise CommandError(str(error), exit_code) from None


def _exit_code(error: Exception) -> int | None:
    """Of an error that the user can mend. Any other is our fault, and keeps its traceback."""
    from streamproc.config.loading import ConfigError
    from streamproc.files.items import InputError
    from streamproc.state.store import StateError

    if isinstance(error, ConfigError | InputError):
        return WRONG_USAGE
    return FAILED if isinstance(error, StateError | OSError) else None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="streamproc", prog_name="streamproc")
def main() -> None:
    """Merge Hive, Spark and Flink lineage into one graph, and forward only its changes.

    New here? Try `streamproc demo`. Options follow the command, and COMMAND --help lists them.
    """
    if os.environ.get("NO_COLOR"):
        click.get_current_context().color = False
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
