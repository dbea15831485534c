"""`upstream` and `downstream`, which differ only in direction."""

from collections.abc import Callable
from typing import Any

import click
import msgspec

from streamproc.cli.client import QueryClient, client_options, failure_of, warn_if
from streamproc.cli.options import json_option
from streamproc.cli.output.formats import Output, chosen_format, format_option, print_export
from streamproc.cli.output.tree import (
    TOO_MANY_PATHS,
    TRUNCATED,
    path_lines,
    summary_lines,
    tree_lines,
)
from streamproc.config.settings import Config
from streamproc.queries.graph.paths import Paths, paths_of
from streamproc.queries.graph.queries import TraceQuery
from streamproc.queries.graph.trace import Direction, Trace
from streamproc.render.formats import DIAGRAMS, export_paths, export_trace


def _trace_options(command: Callable[..., None]) -> Callable[..., None]:
    decorators: list[Callable[[Any], Any]] = [
        click.argument("dataset"),
        click.option("--namespace", help="The dataset's namespace, where its name is ambiguous."),
        click.option(
            "--column", metavar="NAME", help="Follow one column. Filters and joins count."
        ),
        click.option(
            "--depth", type=click.IntRange(1, 2**31), metavar="N", help="Stop after N steps."
        ),
        click.option("--direct", is_flag=True, help="With --column: leave out filters and joins."),
        click.option(
            "--stop-at-masking", is_flag=True, help="With --column: stop where it is masked."
        ),
        click.option("--paths", "by_path", is_flag=True, help="List every path, not a tree."),
        format_option,
        json_option,
        client_options,
    ]
    for decorate in reversed(decorators):
        command = decorate(command)
    return command


@click.command()
@_trace_options
def upstream(**options: Any) -> None:
    """Show where a dataset or a column comes from.

    DATASET is a name such as sales.orders. Where that is ambiguous, add --namespace,
    or write both as one: s3://bucket/path, hive://host:9083/sales.orders.
    """
    _trace("upstream", **options)


@click.command()
@_trace_options
def downstream(**options: Any) -> None:
    """Show what a dataset or a column feeds.

    DATASET is a name such as sales.orders. Where that is ambiguous, add --namespace,
    or write both as one: s3://bucket/path, hive://host:9083/sales.orders.
    """
    _trace("downstream", **options)


def _trace(
    direction: Direction,
    dataset: str,
    namespace: str | None,
    column: str | None,
    depth: int | None,
    direct: bool,
    stop_at_masking: bool,
    by_path: bool,
    form: Output | None,
    as_json: bool,
    client: QueryClient,
    config: Config,
) -> None:
    form = chosen_format(form, as_json, "text")
    if by_path and form in DIAGRAMS:
        raise click.UsageError("--paths is for text, json and csv; a diagram shows them all.")
    if (direct or stop_at_masking) and column is None:
        raise click.UsageError("--direct and --stop-at-masking need --column.")
    if "" in (dataset, column):
        raise click.UsageError("DATASET and --column cannot be empty.")
    try:
        f"{dataset}{namespace}{column}".encode()
    except UnicodeEncodeError:
        raise click.UsageError("DATASET, --namespace and --column must be UTF-8.") from None
    query = TraceQuery(
        direction,
        dataset,
        namespace,
        column,
        depth,
        stop_at_masking=stop_at_masking,
        direct_only=direct,
    )
    answer = client.ask_graph(query)
    warn_if(answer.unsettled)
    if answer.not_found:
        raise failure_of(answer.not_found, client)
    trace = answer.trace
    assert trace is not None
    _print(form, trace, paths_of(trace, stop_at_masking, depth) if by_path else None)


def _print(form: Output, trace: Trace, paths: Paths | None) -> None:
    if form == "text":
        body = path_lines(paths) if paths else [*tree_lines(trace), ""]
        click.echo("\n".join([*body, *summary_lines(trace)]))
        return
    if form == "json":
        click.echo(msgspec.json.encode((paths or trace).as_json()))
    else:
        print_export(export_paths(paths) if paths else export_trace(form, trace))
    if trace.truncated:
        _warn(TRUNCATED)
    if paths and paths.truncated:
        _warn(TOO_MANY_PATHS)


def _warn(message: str) -> None:
    click.echo(f"{click.style('warning:', fg='yellow')} {message}", err=True)
