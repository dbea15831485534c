"""`upstream` and `downstream`, which differ only in direction."""

from collections.abc import Sequence

import click
import msgspec

from streamproc.cli.asking import Where, where_options
from streamproc.cli.exits import WRONG_USAGE, Failure
from streamproc.cli.reading import warn_if
from streamproc.cli.text import command_line, printable, quoted
from streamproc.cli.tree import summary_lines, tree_lines
from streamproc.config.settings import Config
from streamproc.queries.graph_questions import Choice, NotFound, TraceQuestion
from streamproc.queries.trace import Direction

_CHOICES_SHOWN = 20

_NAMING_HELP = """DATASET is a name such as sales.orders. Where that is ambiguous, add --namespace,
or write both as one: s3://bucket/path, hive://host:9083/sales.orders."""


def trace_command(direction: Direction, purpose: str) -> click.Command:
    @click.command(direction, help=f"{purpose}\n\n{_NAMING_HELP}")
    @click.argument("dataset")
    @click.option("--namespace", help="The dataset's namespace, where its name is ambiguous.")
    @click.option("--column", help="Follow one column. Filters and joins count.")
    @click.option("--depth", type=click.IntRange(1, 2**31), metavar="N", help="Stop after N steps.")
    @click.option("--json", "as_json", is_flag=True, help="Print one JSON object, not a tree.")
    @where_options
    def command(
        dataset: str,
        namespace: str | None,
        column: str | None,
        depth: int | None,
        as_json: bool,
        where: Where,
        config: Config,
    ) -> None:
        if "" in (dataset, column):
            raise click.UsageError("DATASET and --column cannot be empty.")
        try:
            f"{dataset}{namespace}{column}".encode()
        except UnicodeEncodeError:
            raise click.UsageError("DATASET, --namespace and --column must be UTF-8.") from None
        answer = where.ask_graph(TraceQuestion(direction, dataset, namespace, column, depth))
        warn_if(answer.unsettled)
        if answer.not_found:
            raise _failure(answer.not_found, where)
        trace = answer.trace
        assert trace is not None
        if as_json:
            click.echo(msgspec.json.encode(trace.as_json()))
        else:
            click.echo("\n".join([*tree_lines(trace), "", *summary_lines(trace)]))

    return command


def _failure(error: NotFound, where: Where) -> Failure:
    datasets = [_as_arguments(choice) for choice in error.datasets]
    if error.kind == "ambiguous":
        return Failure(_offer(error, "Choose one:", datasets), WRONG_USAGE)
    if near := datasets or error.near_columns:
        return Failure(_offer(error, "Did you mean:", near))
    if error.kind == "column":
        return Failure(_offer(error, "These are named:", error.known_columns))
    return Failure(_offer(error, "To see what is:", [command_line("edges", *where.arguments)]))


def _as_arguments(choice: Choice) -> str:
    name, namespace = quoted(choice.dataset.name), quoted(choice.dataset.namespace)
    return f"{name} --namespace {namespace}" if choice.needs_namespace else name


def _offer(error: NotFound, lead: str, choices: Sequence[str]) -> str:
    shown = [printable(choice) for choice in choices[:_CHOICES_SHOWN]]
    if len(choices) > len(shown):
        shown.append(f"and {len(choices) - len(shown):,} more")
    return "\n  ".join([f"{printable(error.message)}. {lead}", *shown])
