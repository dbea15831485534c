"""`streamproc describe`."""

from collections.abc import Iterable, Iterator, Sequence

import click
import msgspec

from streamproc.cli.client import QueryClient, client_options, warn_if_unsettled
from streamproc.cli.completion import complete_dataset
from streamproc.cli.not_found import call_or_suggest
from streamproc.cli.options import TIME_TEXT, json_option
from streamproc.cli.output.exits import exit_if_incomplete
from streamproc.cli.output.text import counted, dataset_label, printable
from streamproc.config.settings import Config
from streamproc.queries.datasets.describe import (
    DatasetJobJson,
    DescribeResponse,
    SchemaChangeJson,
)
from streamproc.queries.datasets.health_endpoints import DescribeParameters, get_description
from streamproc.queries.datasets.runs import RunJson


@click.command()
@click.argument("dataset", shell_complete=complete_dataset)
@click.option("--namespace", help="The dataset's namespace, if several have its name.")
@click.option("--runs", type=click.IntRange(1, 100), default=10, help="How many runs to show.")
@click.option(
    "--now", type=TIME_TEXT, help="Judge health as of this time. Later runs do not count."
)
@json_option
@client_options
def describe(
    dataset: str,
    namespace: str | None,
    runs: int,
    now: str | None,
    as_json: bool,
    client: QueryClient,
    config: Config,
) -> None:
    """Show a dataset's owners, tags, columns, jobs and history.

    The exit code is 3 if a lane could not be asked, or input has not reached the graph.
    """
    parameters = DescribeParameters(dataset=dataset, namespace=namespace, runs=runs, now=now or "")
    response: DescribeResponse = call_or_suggest(client, get_description, parameters)
    warn_if_unsettled(response.unsettled or None)
    click.echo(msgspec.json.encode(response) if as_json else "\n".join(_text(response)))
    exit_if_incomplete(response.unavailable)


def _text(found: DescribeResponse) -> Iterator[str]:
    label = dataset_label(found.dataset.as_dataset())
    yield f"{label} (dropped)" if found.dropped else label
    yield from map(printable, (found.description or "").splitlines())
    if found.health:
        yield printable(f"Health: {found.health.status}, {found.health.reason}")
    yield printable(f"Owners: {', '.join(found.owners) or 'none known'}")
    if found.tags:
        yield printable(f"Tags: {', '.join(found.tags)}")
    columns = [
        (
            each.name,
            each.type or "",
            ", ".join(each.tags),
            " ".join((each.description or "").split()),
        )
        for each in found.columns
    ]
    yield from _section("Columns" if found.has_schema else "Columns that lineage names", columns)
    for key, title, rows in (
        ("writers", "Writers", map(_job, found.writers)),
        ("readers", "Readers", map(_job, found.readers)),
        ("runs", "Recent runs", map(_run, found.runs)),
        ("schema_history", "Schema history", _changes(found)),
    ):
        yield from _section(title, rows)
        if key in found.truncated:
            yield "  and more"


def _section(title: str, rows: Iterable[Sequence[str]]) -> Iterator[str]:
    cells = [[printable(cell) for cell in row] for row in rows]
    yield from ("", click.style(title, bold=True))
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (cell.ljust(width) for cell, width in zip(row, widths, strict=True) if width)
        yield f"  {'  '.join(padded)}".rstrip()
    if not cells:
        yield "  none known"


def _job(job: DatasetJobJson) -> Sequence[str]:
    return (
        f"{job.engine} {job.name}".strip(),
        job.namespace,
        job.last_run or "",
        ", ".join(job.owners),
    )


def _run(run: RunJson) -> Sequence[str]:
    counts = [each.rows for each in run.outputs if each.rows is not None]
    return (
        run.time or "",
        run.status,
        "" if run.duration_seconds is None else f"{run.duration_seconds:,.1f} s",
        counted(sum(counts), "row") if counts else "",
        run.job.name,
        " ".join((run.error or "").split())[:100],
    )


def _changes(found: DescribeResponse) -> Iterator[Sequence[str]]:
    for change in found.schema_history:
        is_first = change is found.schema_history[-1] and "schema_history" not in found.truncated
        first = f"first seen, with {counted(len(change.added), 'column')}"
        yield change.time or "no time given", first if is_first else "; ".join(_differences(change))


def _differences(change: SchemaChangeJson) -> Iterator[str]:
    for verb, columns in (("added", change.added), ("removed", change.removed)):
        if columns:
            yield f"{verb} {', '.join(column.name for column in columns)}"
    yield from (f"retyped {c.name} from {c.before} to {c.after}" for c in change.retyped)
