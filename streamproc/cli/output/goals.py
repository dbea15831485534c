"""Readiness and executions as lines of text."""

from collections.abc import Iterator

import click

from streamproc.cli.output.text import faint, printable
from streamproc.goals.executions import Execution
from streamproc.goals.responses import WitnessStatus

_COLOURS = {"ready": "green", "stale": "yellow", "not ready": "red"}
_MAX_BLOCKERS_SHOWN = 5


def witness_label(subject: WitnessStatus | Execution) -> str:
    return f"{subject.goal} {subject.witness}".rstrip()


def status_lines(status: WitnessStatus, indent: str = "") -> Iterator[str]:
    """A witness, and below it the tree of what blocks it."""
    state = click.style(status.status, fg=_COLOURS[status.status], bold=True)
    cause = printable(f": {status.cause}") if status.cause else ""
    yield f"{indent}{printable(witness_label(status))} is {state}{cause}"
    shown = status.blocked_by[:_MAX_BLOCKERS_SHOWN]
    for blocker in shown:
        yield from status_lines(blocker, f"{indent}  ")
    if more := status.blocked_by_count - len(shown):
        yield faint(f"{indent}  and {more:,} more")


def execution_line(execution: Execution, *, with_log: bool = False) -> str:
    """The log's path is always shown after an error."""
    line = f"{execution.result:<10}{witness_label(execution)}"
    if execution.attempt > 1:
        line += f" (try {execution.attempt})"
    if execution.error:
        line += f": {execution.error}"
    if with_log or execution.error:
        line += f"; see {execution.log}"
    return line
