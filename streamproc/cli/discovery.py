"""Finds the subcommands by reading their source, since importing them all would load Faust."""

import re
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import NamedTuple, cast

import click

from streamproc.cli import commands

# This runs at every start, where parsing the modules with `ast` would be noticed.
_COMMAND = re.compile(
    r"""
    \n@click\.(?:command|group)\(.*?
    \ndef\ (?P<function>\w+)\(.*?
    \n\ {4}"{3}(?P<summary>[^\n]*?)(?:"{3}|\n)
    """,
    re.DOTALL | re.VERBOSE,
)


class CommandSource(NamedTuple):
    """Where a subcommand is defined, and the first line of its docstring."""

    module: str
    function: str
    summary: str

    def load(self) -> click.Command:
        module = import_module(f"{commands.__name__}.{self.module}")
        return cast(click.Command, getattr(module, self.function))


@cache
def find_commands() -> dict[str, CommandSource]:
    """Return every subcommand in `cli.commands`, by the name that a user types."""
    found = {}
    for directory in commands.__path__:
        for path in sorted(Path(directory).glob("*.py")):
            for function, summary in _COMMAND.findall(path.read_text("utf-8")):
                found[function.replace("_", "-")] = CommandSource(path.stem, function, summary)
    return found
