"""Exit codes, which other people's scripts depend on."""

from collections.abc import Mapping

import click

from streamproc.cli.output.text import printable, say

FAILED = 1
"""The command failed, or its answer is no."""
WRONG_USAGE = 2
SOME_REJECTED = 3
"""The command finished, but some of what it was given was rejected."""
UNKNOWN = 3
"""The answer cannot be known, or is incomplete."""
SIGNALLED = 128
"""Add the signal's number, as a shell reports it."""


class CommandError(click.ClickException):
    """Ends a command with a message and no traceback. The message may quote names from events."""

    def __init__(self, message: str, exit_code: int = FAILED) -> None:
        super().__init__("\n".join(map(printable, message.split("\n"))))
        self.exit_code = exit_code


def warn_if_incomplete(unavailable: Mapping[str, str]) -> None:
    for part, why in unavailable.items():
        say(f"warning: the answer is incomplete: {part}: {why}")


def exit_if_incomplete(unavailable: Mapping[str, str]) -> None:
    warn_if_incomplete(unavailable)
    if unavailable:
        raise click.exceptions.Exit(UNKNOWN)
