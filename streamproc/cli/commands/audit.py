"""`streamproc audit`."""

from collections.abc import Iterator

import click

from streamproc.cli.client import QueryClient, client_options
from streamproc.cli.output.exits import UNKNOWN
from streamproc.cli.output.formats import OutputFormat, answer_options, print_answer
from streamproc.cli.output.text import counted, faint, printable
from streamproc.config.settings import Config
from streamproc.queries.datasets.audit import AuditParameters, datasets_audited, get_audit
from streamproc.queries.datasets.audit_response import AuditResponse
from streamproc.queries.responses import DatasetJson

_MASKING = {"none": "clear", "some": "not surely hashed", "all": "hashed"}
_MAX_NAMED = 20


@click.command()
@click.option(
    "--column",
    "columns",
    multiple=True,
    metavar="PATTERN",
    help="Start from the columns with this name, such as '*email*'. Repeatable.",
)
@click.option(
    "--tag", "tags", multiple=True, metavar="TAG", help="Start from what has this tag. Repeatable."
)
@answer_options
@client_options
def audit(
    columns: tuple[str, ...],
    tags: tuple[str, ...],
    form: OutputFormat,
    client: QueryClient,
    config: Config,
) -> None:
    """List every column that holds some data, whether it is hashed, and who reads it.

    The exit code is 3 if there may be more, as where a job gives no column lineage.
    """
    if not (columns or tags) or "" in (*columns, *tags):
        raise click.UsageError("Give --column PATTERN or --tag TAG.")
    parameters = AuditParameters(column=list(columns), tag=list(tags))
    response: AuditResponse = client.call(get_audit, parameters)
    print_answer(response, form, _text(response))
    if not response.complete:
        raise click.exceptions.Exit(UNKNOWN)


def _text(found: AuditResponse) -> Iterator[str]:
    for each in found.columns:
        state = _MASKING[each.masking] + (", dropped" if each.dropped else "")
        name = click.style(printable(each.title), bold=True)
        yield f"{name}  {state}  {faint(each.dataset.namespace)}"
        if each.sources:
            yield printable(f"  from {', '.join(source.title for source in each.sources)}")
        if each.readers:
            yield printable(f"  read by {', '.join(each.reader_titles)}")
    if found.gaps:
        yield click.style("Where the trace goes blind", bold=True)
    for gap in found.gaps:
        yield printable(f"  {gap.title}  {', '.join(job.name for job in gap.jobs)}")
    if found.beyond_gaps:
        yield f"It may also be in {_names(found.beyond_gaps)}"
    if found.without_schema:
        yield f"No schema is known for {_names(found.without_schema)}"
    yield from (printable(f"? {doubt}") for doubt in found.doubts)
    datasets = counted(len(datasets_audited(found)), "dataset")
    total = f"{counted(len(found.columns), 'column')} in {datasets}"
    yield f"{total}." if found.complete else f"{total}, and there may be more."


def _names(datasets: list[DatasetJson]) -> str:
    more = f" and {len(datasets) - _MAX_NAMED:,} more" if len(datasets) > _MAX_NAMED else ""
    return printable(", ".join(each.name for each in datasets[:_MAX_NAMED])) + more
