"""What a command says when the graph has no such dataset or column."""

from collections.abc import Sequence

from streamproc.cli.asking import Where
from streamproc.cli.exits import WRONG_USAGE, Failure
from streamproc.cli.text import command_line, printable, quoted
from streamproc.queries.graph.questions import Choice, NotFound

_CHOICES_SHOWN = 20


def failure_of(error: NotFound, where: Where, in_one_word: bool = False) -> Failure:
    """`in_one_word` is for a command that has no --namespace."""
    datasets = [_as_arguments(choice, in_one_word) for choice in error.datasets]
    if error.kind == "ambiguous":
        return Failure(_offer(error, "Choose one:", datasets), WRONG_USAGE)
    if near := datasets or error.near_columns:
        return Failure(_offer(error, "Did you mean:", near))
    if error.kind == "column":
        return Failure(_offer(error, "These are named:", error.known_columns))
    return Failure(_offer(error, "To see what is:", [command_line("edges", *where.arguments)]))


def _as_arguments(choice: Choice, in_one_word: bool) -> str:
    if in_one_word and choice.needs_namespace:
        return quoted(f"{choice.dataset.namespace}/{choice.dataset.name.lstrip('/')}")
    name, namespace = quoted(choice.dataset.name), quoted(choice.dataset.namespace)
    return f"{name} --namespace {namespace}" if choice.needs_namespace else name


def _offer(error: NotFound, lead: str, choices: Sequence[str]) -> str:
    shown = [printable(choice) for choice in choices[:_CHOICES_SHOWN]]
    if len(choices) > len(shown):
        shown.append(f"and {len(choices) - len(shown):,} more")
    return "\n  ".join([f"{printable(error.message)}. {lead}", *shown])
