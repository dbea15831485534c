"""`streamproc check`."""

from collections.abc import Iterator
from typing import BinaryIO

import click
import msgspec
from click import style

from streamproc.checks.drop import MAX_CHECK_TARGETS, CheckQuery
from streamproc.checks.findings import CheckTarget, Finding, findings_as_json, worst
from streamproc.cli.client import QueryClient, client_options
from streamproc.cli.commands.check_targets import read_suspects
from streamproc.cli.options import NAME, TIME, json_option
from streamproc.cli.output.exits import FAILED, UNKNOWN, CommandError
from streamproc.cli.output.text import dataset_label, faint, printable
from streamproc.config.settings import Config
from streamproc.render.findings import basis, dependant_cells, headline, markdown, reader_cells
from streamproc.state.store import StateError

_EXIT_CODES = {"safe": 0, "breaks": FAILED, "unknown": UNKNOWN}
_COLOURS = {"safe": "green", "breaks": "red", "unknown": "yellow"}
_ROWS_SHOWN = 50


@click.command()
@click.argument("dataset", type=NAME, required=False)
@click.option(
    "--namespace", type=NAME, help="The dataset's namespace, where its name is ambiguous."
)
@click.option(
    "--column",
    "columns",
    type=NAME,
    multiple=True,
    metavar="NAME",
    help="Check this column. Repeatable.",
)
@click.option(
    "--from-file",
    type=click.File("rb"),
    metavar="FILE",
    help="Check each row of dataset,column[,namespace], or with DATASET a column a line. "
    "- is standard input.",
)
@click.option("--since", type=TIME, help="Count only runs and reads since then, such as 30d.")
@click.option("--markdown", "as_markdown", is_flag=True, help="Print a pull-request comment.")
@json_option
@client_options
def check(
    dataset: str | None,
    namespace: str | None,
    columns: tuple[str, ...],
    from_file: BinaryIO | None,
    since: int | None,
    as_json: bool,
    as_markdown: bool,
    client: QueryClient,
    config: Config,
) -> None:
    """Say what would break if a table or a column were dropped.

    The exit code is 0 if that is safe, 1 if something breaks, and 3 if it cannot be known.
    """
    if as_json and as_markdown:
        raise click.UsageError("Give --json or --markdown, not both.")
    if not dataset and (columns or not from_file):
        raise click.UsageError("Give a DATASET." if columns else "Give a DATASET or --from-file.")
    suspects = read_suspects(from_file, dataset, namespace) if from_file else []
    if dataset:
        named = columns or ([] if from_file else [None])
        suspects[:0] = [CheckTarget(dataset, column, namespace) for column in named]
    if len(suspects := list(dict.fromkeys(suspects))) > MAX_CHECK_TARGETS:
        raise click.UsageError(f"One check takes at most {MAX_CHECK_TARGETS:,} tables and columns.")

    findings = list(_ask(client, suspects, since))
    if as_json:
        click.echo(msgspec.json.encode(findings_as_json(findings, since)))
    else:
        click.echo(markdown(findings, since) if as_markdown else "\n".join(_text(findings, since)))
    raise click.exceptions.Exit(_EXIT_CODES[worst(findings)])


def _ask(
    client: QueryClient, suspects: list[CheckTarget], since_ms: int | None
) -> Iterator[Finding]:
    """No answer is not a "no": exit code 1 would tell a gate that something breaks."""
    failure = None
    for suspect in suspects:
        query = CheckQuery(suspect, since_ms)
        if failure is None:
            try:
                yield query.finding(client.ask(query))
                continue
            except (CommandError, StateError) as error:
                failure = str(error)
        yield Finding(suspect, reasons=[failure])


def _text(findings: list[Finding], since_ms: int | None) -> Iterator[str]:
    for finding in findings:
        verdict = style(finding.verdict.upper(), fg=_COLOURS[finding.verdict], bold=True)
        yield f"{verdict}  {style(printable(finding.title), bold=True)}: {headline(finding)}"
        rows = [("  ", d.dataset, dependant_cells(d)) for d in finding.dependants]
        reads = [("  read of ", each.dataset, reader_cells(each)) for each in finding.readers]
        for group in rows, reads:
            for lead, dataset, (what, who, when) in group[:_ROWS_SHOWN]:
                who = style(printable(who), fg="cyan")
                yield f"{lead}{dataset_label(dataset)}  {printable(what)}  {who}  {faint(when)}"
            if len(group) > _ROWS_SHOWN:
                yield f"  and {len(group) - _ROWS_SHOWN:,} more; --json lists them all"
        yield from (f"  {style('?', fg='yellow')} {printable(why)}" for why in finding.reasons)
        yield ""
    yield basis(findings, since_ms)
