"""The `streamproc` command. Each subcommand is a module here, imported only when it is used."""

import os
import signal
import sys
from difflib import get_close_matches
from importlib import import_module
from io import TextIOWrapper
from typing import Any, cast

import click

from streamproc.cli.exits import FAILED, SIGNALLED, WRONG_USAGE, Failure

COMMANDS = {
    "demo": "Run the main job on bundled examples.",
    "run": "Turn files of lineage events into edge changes, with no broker.",
    "edges": "Print the current graph, an edge a line.",
    "upstream": "Show where a dataset or a column comes from.",
    "downstream": "Show what a dataset or a column feeds.",
    "check": "Say what would break if a table or a column were dropped.",
    "unused": "List the datasets that are written and never read.",
    "diff": "List the edges and column links that changed between two times.",
    "goals": "Say whether a partition is ready and why not, and build what is missing.",
    "status": "Show what a state holds, and which names need a correction.",
    "resolve": "Show which dataset a name stands for, and by which rules.",
    "validate": "Check a configuration, and preview what it would change.",
    "serve": "Run in one process: HTTP intake and views, and Kafka by plain fetches.",
    "worker": "Run one worker of the fleet, on Kafka.",
    "sinks": "Preview, compare, repair or withdraw what the catalogs are sent.",
    "rewind": "Read input again, reset tables or watermarks, or rebuild everything.",
    "state": "Back up and restore every table, with its position.",
    "explain": "Say why an edge exists, what became of a record, or what an event would claim.",
    "dead-letters": "List, show, replay or purge the rejected records.",
    "topics": "Print or create the topics, and print the ACLs, that a fleet needs.",
    "send": "Put events or record dumps on a Kafka topic.",
}
"""The summaries stand here so that --help need not import every command, and with them Faust."""


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in COMMANDS:
            name = cmd_name.replace("-", "_")
            return cast(click.Command, getattr(import_module(f"{__name__}.{name}"), name))
        if not ctx.resilient_parsing and (near := get_close_matches(cmd_name, COMMANDS, n=1)):
            ctx.fail(f"No such command {cmd_name!r}. Did you mean {near[0]!r}?")
        return None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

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
            raise Failure(str(error), exit_code) from None


def _exit_code(error: Exception) -> int | None:
    """Of an error that the user can mend. Any other is our fault, and keeps its traceback."""
    from streamproc.config.loading import ConfigError
    from streamproc.files import InputError
    from streamproc.state.store import StateError

    if isinstance(error, ConfigError | InputError):
        return WRONG_USAGE
    return FAILED if isinstance(error, StateError | OSError) else None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="streamproc", prog_name="streamproc")
def main() -> None:
    """Merge Hive, Spark and Flink lineage into one graph, and forward only its changes.

    New here? Try: streamproc demo
    """
    if os.environ.get("NO_COLOR"):
        click.get_current_context().color = False
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
