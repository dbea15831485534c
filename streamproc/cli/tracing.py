"""`upstream` and `downstream`, which differ only in direction."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import click
import msgspec

from streamproc.cli.exits import WRONG_USAGE, Failure
from streamproc.cli.options import config_option, state_option
from streamproc.cli.reading import open_graph
from streamproc.cli.text import command_line, printable, quoted
from streamproc.cli.tree import summary_lines, tree_lines
from streamproc.config.settings import Config
from streamproc.model.datasets import Dataset
from streamproc.queries.graph import GraphView
from streamproc.queries.search import (
    AmbiguousDataset,
    UnknownColumn,
    UnknownDataset,
    find_column,
    find_dataset,
)
from streamproc.queries.trace import Direction, Node
from streamproc.queries.traversal import traverse

_CHOICES_SHOWN = 20

_NAMING_HELP = """DATASET is a name such as sales.orders. Where that is ambiguous, add --namespace,
or write both as one: s3://bucket/path, hive://host:9083/sales.orders."""


def trace_command(direction: Direction, purpose: str) -> click.Command:
    @click.command(direction, help=f"{purpose}\n\n{_NAMING_HELP}")
    @click.argument("dataset")
    @click.option("--namespace", help="The dataset's namespace, where its name is ambiguous.")
    @click.option("--column", help="Follow one column. Filters and joins count.")
    @click.option("--depth", type=click.IntRange(min=1), metavar="N", help="Stop after N steps.")
    @click.option("--json", "as_json", is_flag=True, help="Print one JSON object, not a tree.")
    @state_option(required=True)
    @config_option
    def command(
        dataset: str,
        namespace: str | None,
        column: str | None,
        depth: int | None,
        as_json: bool,
        state: Path,
        config: Config,
    ) -> None:
        if "" in (dataset, column):
            raise click.UsageError("DATASET and --column cannot be empty.")
        with open_graph(state) as graph:
            root = _find_root(graph, dataset, namespace, column, state)
            trace = traverse(graph, root, direction, config.limits.traversal_nodes, depth)
        if as_json:
            click.echo(msgspec.json.encode(trace.as_json()))
        else:
            click.echo("\n".join([*tree_lines(trace), "", *summary_lines(trace)]))

    return command


def _find_root(
    graph: GraphView, name: str, namespace: str | None, column: str | None, state: Path
) -> Node:
    try:
        dataset = find_dataset(graph, name, namespace)
        return Node(dataset, column and find_column(graph, dataset, column))
    except AmbiguousDataset as error:
        choices = [_as_arguments(choice) for choice in error.choices]
        raise Failure(_offer(error, "Choose one:", choices), WRONG_USAGE) from None
    except UnknownDataset as error:
        if error.near:
            near = [_as_fewest_arguments(graph, dataset) for dataset in error.near]
            raise Failure(_offer(error, "Did you mean:", near)) from None
        listing = command_line("edges", "--state", state)
        raise Failure(_offer(error, "To see what is:", [listing])) from None
    except UnknownColumn as error:
        lead = "Did you mean:" if error.near else "These are named:"
        raise Failure(_offer(error, lead, error.near or error.known)) from None
    except UnicodeEncodeError:
        raise click.UsageError("DATASET, --namespace and --column must be UTF-8.") from None


def _as_arguments(dataset: Dataset) -> str:
    return f"{quoted(dataset.name)} --namespace {quoted(dataset.namespace)}"


def _as_fewest_arguments(graph: GraphView, dataset: Dataset) -> str:
    namesakes = list(islice(graph.datasets_named(dataset.name), 2))
    return _as_arguments(dataset) if len(namesakes) > 1 else quoted(dataset.name)


def _offer(error: Exception, lead: str, choices: Sequence[str]) -> str:
    shown = [printable(choice) for choice in choices[:_CHOICES_SHOWN]]
    if len(choices) > len(shown):
        shown.append(f"and {len(choices) - len(shown):,} more")
    return "\n  ".join([f"{printable(str(error))}. {lead}", *shown])
