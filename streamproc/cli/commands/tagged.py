"""`streamproc tagged`."""

from collections.abc import Iterator

import click
import msgspec

from streamproc.cli.client import QueryClient, client_options
from streamproc.cli.options import json_option
from streamproc.cli.output.exits import UNKNOWN
from streamproc.cli.output.text import counted, faint, printable
from streamproc.config.settings import Config
from streamproc.queries.datasets.tagged import (
    ColumnNameJson,
    TaggedParameters,
    TaggedResponse,
    datasets_tagged,
    get_tagged,
)

_MASKING = {"none": "", "some": " (masked on some paths only)", "all": " (masked)"}


@click.command()
@click.argument("tag")
@json_option
@client_options
def tagged(tag: str, as_json: bool, client: QueryClient, config: Config) -> None:
    """List the columns that have a tag, or derive from one that has.

    The exit code is 3 if there may be more, as where a job gives no column lineage.
    """
    response: TaggedResponse = client.call(get_tagged, TaggedParameters(tag=tag))
    click.echo(msgspec.json.encode(response) if as_json else "\n".join(_text(response)))
    if not response.complete:
        raise click.exceptions.Exit(UNKNOWN)


def _text(found: TaggedResponse) -> Iterator[str]:
    for by_dataset_tag, title in ((False, "From tagged columns"), (True, "From tagged datasets")):
        if columns := [each for each in found.columns if each.by_dataset_tag == by_dataset_tag]:
            yield click.style(title, bold=True)
        for each in columns:
            source = f"from {_name(each.via)}" if each.via else "tagged"
            name = f"{printable(_name(each))} {faint(each.dataset.namespace)}"
            yield f"  {name}  {printable(source)}{_MASKING[each.masking]}"
    if found.gaps:
        yield click.style("Where it cannot be followed", bold=True)
    for gap in found.gaps:
        why = f"{gap.reason}: {', '.join(gap.columns)}" if gap.columns else gap.reason
        jobs = ", ".join(job.name for job in gap.jobs)
        yield printable(f"  {gap.source.name} -> {gap.target.name}  {why}  {jobs}")
    if found.beyond_gaps:
        yield printable(f"It may also be in {', '.join(each.name for each in found.beyond_gaps)}")
    lanes = (f"the lane {lane} is unavailable: {why}" for lane, why in found.unavailable.items())
    yield from (printable(f"? {reason}") for reason in (*found.reasons, *lanes))
    datasets = counted(len(datasets_tagged(found)), "dataset")
    total = f"{counted(len(found.columns), 'column')} in {datasets}"
    yield f"{total}." if found.complete else f"{total}, and there may be more."


def _name(column: ColumnNameJson) -> str:
    return f"{column.dataset.name}.{column.column or '*'}"
