"""`streamproc upstream` and `streamproc downstream`, which differ only in direction."""

from collections.abc import Callable
from typing import Any

import click
import msgspec

from streamproc.cli.client import (
    QueryClient,
    client_options,
    warn_if_history_is_lost,
    warn_if_unsettled,
)
from streamproc.cli.completion import complete_dataset
from streamproc.cli.not_found import found_or_fail
from streamproc.cli.options import at_option, json_option
from streamproc.cli.output.exits import UNKNOWN
from streamproc.cli.output.formats import OutputFormat, chosen_format, format_option, print_export
from streamproc.cli.output.text import warn
from streamproc.cli.output.tree import (
    TOO_MANY_PATHS,
    TRUNCATED,
    path_lines,
    summary_lines,
    tree_lines,
)
from streamproc.config.settings import Config
from streamproc.queries.graph.paths import PathListing, paths_of
from streamproc.queries.graph.trace import Direction, Trace
from streamproc.queries.graph.trace_json import trace_json
from streamproc.queries.graph.trace_query import OptionConflict, TraceQuery
from streamproc.queries.responses import PastFields, past_fields
from streamproc.render.formats import DIAGRAMS, export_paths, export_trace

_CONFLICT_MESSAGES: dict[OptionConflict, str] = {
    "a diagram cannot list paths": "--paths is for text, json and csv; a diagram shows them all.",
    "link rules need a column": "--direct and --stop-at-masking need --column.",
}


def _trace_options(command: Callable[..., None]) -> Callable[..., None]:
    decorators: list[Callable[[Any], Any]] = [
        click.argument("dataset", shell_complete=complete_dataset),
        click.option("--namespace", help="The dataset's namespace, where its name is ambiguous."),
        click.option(
            "--column",
            "columns",
            multiple=True,
            metavar="NAME",
            help="Follow this column. Filters and joins count. Repeatable.",
        ),
        click.option(
            "--depth", type=click.IntRange(1, 2**31), metavar="N", help="Stop after N steps."
        ),
        click.option("--direct", is_flag=True, help="With --column: leave out filters and joins."),
        click.option(
            "--stop-at-masking", is_flag=True, help="With --column: stop where it is masked."
        ),
        click.option("--paths", "lists_paths", is_flag=True, help="List every path, not a tree."),
        at_option,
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
    columns: tuple[str, ...],
    depth: int | None,
    direct: bool,
    stop_at_masking: bool,
    lists_paths: bool,
    at_ms: int | None,
    form: OutputFormat | None,
    as_json: bool,
    client: QueryClient,
    config: Config,
) -> None:
    form = chosen_format(form, as_json, "text")
    query = TraceQuery(
        direction,
        dataset,
        namespace=namespace,
        columns=columns,
        depth=depth,
        stop_at_masking=stop_at_masking,
        direct_only=direct,
        at_ms=at_ms,
    )
    conflicts = query.conflicts(lists_paths=lists_paths, is_diagram=form in DIAGRAMS)
    for conflict, message in _CONFLICT_MESSAGES.items():
        if conflict in conflicts:
            raise click.UsageError(message)
    _check_names(query)
    lookup = client.ask_graph(query)
    warn_if_unsettled(lookup.unsettled)
    warn_if_history_is_lost(lookup.lost_until_ms)
    trace = found_or_fail(lookup, client, has_namespace_option=True)
    paths = paths_of(trace, stop_at_masking, depth) if lists_paths else None
    _print(client, form, trace, paths, past_fields(at_ms, lookup.lost_until_ms))
    if lookup.lost_until_ms is not None or trace.truncated or (paths and paths.truncated):
        raise click.exceptions.Exit(UNKNOWN)


def _check_names(query: TraceQuery) -> None:
    if "" in (query.dataset, *query.columns):
        raise click.UsageError("DATASET and --column cannot be empty.")
    try:
        f"{query.dataset}{query.namespace}{''.join(query.columns)}".encode()
    except UnicodeEncodeError:
        raise click.UsageError("DATASET, --namespace and --column must be UTF-8.") from None


def _print(
    client: QueryClient,
    form: OutputFormat,
    trace: Trace,
    paths: PathListing | None,
    past: PastFields,
) -> None:
    if form == "text":
        body = path_lines(paths) if paths else [*tree_lines(trace), ""]
        click.echo("\n".join([*body, *summary_lines(trace)]))
        return
    if form == "json":
        click.echo(client.json(msgspec.structs.replace(trace_json(trace, paths), **past)))
    else:
        print_export(export_paths(paths) if paths else export_trace(form, trace))
    if trace.truncated:
        warn(TRUNCATED)
    if paths and paths.truncated:
        warn(TOO_MANY_PATHS)
