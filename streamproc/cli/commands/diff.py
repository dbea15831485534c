"""`streamproc diff`: the net change of the graph between two times."""

from collections import Counter
from collections.abc import Iterator

import click
from click import style

from streamproc.cli.client import QueryClient, client_options, warn_if_history_is_lost
from streamproc.cli.not_found import found_or_fail
from streamproc.cli.options import TIME, json_option
from streamproc.cli.output.exits import UNKNOWN
from streamproc.cli.output.text import dataset_label, faint, link_label
from streamproc.config.settings import Config
from streamproc.model.times import format_time
from streamproc.queries.graph.diff import DiffQuery, DiffReport, NetChange, NetChangeJson

_SIGNS = {"add": ("+", "green"), "remove": ("-", "red"), "update": ("~", "yellow")}


@click.command()
@click.argument("start", metavar="FROM", type=TIME)
@click.argument("stop", metavar="[TO]", type=TIME, required=False)
@json_option
@client_options
def diff(start: int, stop: int | None, as_json: bool, client: QueryClient, config: Config) -> None:
    """List what changed in the graph between two times.

    That is the edges and column links that were added or removed. TO is by default now.

    A time is a duration ago, such as 7d, or a date or time in ISO 8601, by default in UTC. It is
    the events' own time, not that of their arrival. The exit code is 3 if FROM is earlier than
    the history that is kept.
    """
    if stop is not None and stop < start:
        raise click.UsageError("FROM must not be later than TO.")
    counts: Counter[str | None] = Counter()
    listed: list[NetChangeJson] = []
    cursor: bytes | None = b""
    while cursor is not None:
        lookup = client.ask_graph(DiffQuery(start, stop, cursor))
        page = found_or_fail(lookup, client, has_namespace_option=False)
        cursor = page.next
        counts.update(each.op for each in page.changes)
        if as_json:
            listed += [NetChangeJson.of(each) for each in page.changes]
        elif page.changes:
            click.echo("\n".join(line for each in page.changes for line in _lines(each)))
    if as_json:
        report = DiffReport(
            from_=format_time(start),
            to=format_time(stop),
            clock="event",
            lost_until=format_time(page.lost_until_ms),
            complete=page.lost_until_ms is None,
            changes=listed,
        )
        click.echo(client.json(report))
    else:
        click.echo(
            f"Edges: {counts['add']:,} added, {counts['remove']:,} removed, {counts['update']:,} "
            f"with other columns, from {format_time(start)} "
            f"to {format_time(stop) or 'now'} by event time."
        )
    if page.lost_until_ms is not None:
        warn_if_history_is_lost(page.lost_until_ms)
        raise click.exceptions.Exit(UNKNOWN)


def _lines(change: NetChange) -> Iterator[str]:
    ends = f"{dataset_label(change.source)} → {dataset_label(change.target)}"
    yield f"{_sign(change.op)} {ends}  {faint(format_time(change.time_ms) or '')}"
    for op, links in ("add", change.added), ("remove", change.removed):
        yield from (f"    {_sign(op)} {link_label(link)}" for link in sorted(links))


def _sign(op: str) -> str:
    sign, colour = _SIGNS[op]
    return style(sign, fg=colour, bold=True)
