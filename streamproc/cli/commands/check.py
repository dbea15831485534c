"""`streamproc check`: what would break if a table or a column were dropped, or SQL changed."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO

import click
from click import style
from msgspec.structs import replace

from streamproc.checks.drop import MAX_CHECK_TARGETS
from streamproc.checks.endpoint import check_targets
from streamproc.checks.findings import CheckTarget, Finding, check_response, worst_verdict
from streamproc.checks.wording import (
    basis,
    dependant_cells,
    headline,
    markdown,
    reader_cells,
    uncounted_lines,
)
from streamproc.cli.client import QueryClient, client_options
from streamproc.cli.commands import check_change
from streamproc.cli.commands.check_targets import read_targets
from streamproc.cli.completion import complete_dataset
from streamproc.cli.options import NAME, TIME, sql_options
from streamproc.cli.output.exits import FAILED, UNKNOWN
from streamproc.cli.output.formats import OutputFormat, answer_options, print_answer
from streamproc.cli.output.text import dataset_label, faint, printable, verdict_label
from streamproc.config.settings import Config
from streamproc.model.datasets import Dataset

_EXIT_CODES = {"safe": 0, "breaks": FAILED, "unknown": UNKNOWN}
_MAX_ROWS_SHOWN = 50


@click.command()
@click.argument(
    "names",
    nargs=-1,
    type=NAME,
    metavar="[DATASET | --changed FILE...]",
    shell_complete=complete_dataset,
)
@click.option(
    "--namespace",
    type=NAME,
    help="The dataset's namespace, where its name is ambiguous, or the server of changed SQL.",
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
@click.option(
    "--changed",
    is_flag=True,
    help="Judge these files or folders of SQL, or a dbt manifest. - is standard input.",
)
@click.option(
    "--since",
    "sinces",
    multiple=True,
    metavar="TIME|REF",
    help="Count only runs and reads since a time, such as 30d. Or judge the SQL that changed "
    "since a Git ref, such as origin/main. Repeat it to give both.",
)
@click.option(
    "--old-manifest",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="dbt's manifest from before the change.",
)
@click.option(
    "--accepted",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="The accepted breaks of a change, by default accepted-breaks.toml.",
)
@click.option(
    "--annotations",
    type=click.Choice(["github", "gitlab"]),
    help="Print a change's consequences as workflow commands, or as a Code Quality report.",
)
@click.option("--markdown", "as_markdown", is_flag=True, help="Print a pull-request comment.")
@answer_options
@client_options
@partial(sql_options, without="namespace")
def check(
    names: tuple[str, ...],
    namespace: str | None,
    columns: tuple[str, ...],
    from_file: BinaryIO | None,
    changed: bool,
    sinces: tuple[str, ...],
    old_manifest: Path | None,
    accepted: Path | None,
    annotations: str | None,
    form: OutputFormat,
    as_markdown: bool,
    client: QueryClient,
    config: Config,
) -> None:
    """Say what would break if a table or a column were dropped, or SQL changed.

    The exit code is 0 if that is safe, 1 if something breaks, and 3 if it cannot be known.
    Safe means that nothing reads it. The jobs that write it are listed, and must change first.
    """
    as_json = form == "json"
    if form == "csv" and (as_markdown or changed or not (names or from_file)):
        raise click.UsageError("--format csv needs a DATASET or --from-file, and no --markdown.")
    if as_json and as_markdown:
        raise click.UsageError("Give --json or --markdown, not both.")
    if annotations and (as_json or as_markdown):
        raise click.UsageError("Give --annotations without --json or --markdown.")
    if changed or not (names or columns or from_file):
        if columns or from_file:
            raise click.UsageError("Give --changed without --column or --from-file.")
        ref, since = check_change.split_since(sinces)
        if not names and ref is None:
            raise click.UsageError(
                "Give a DATASET or --from-file, or else --changed FILE... or --since GIT_REF."
            )
        if namespace:
            config = replace(config, sql=replace(config.sql, namespace=namespace))
        entries = check_change.read_accepted(accepted)
        files = check_change.read_change(config, names, ref, old_manifest)
        review = check_change.judge_files(client, files, entries, since)
        output = annotations or ("json" if as_json else "markdown" if as_markdown else "text")
        click.echo(check_change.formatted(client, review, output, since))
        raise click.exceptions.Exit(_EXIT_CODES[review.judgement.verdict])

    if len(names) > 1:
        raise click.UsageError("Give one DATASET, or --changed before files of SQL.")
    if annotations or accepted or old_manifest:
        raise click.UsageError("--annotations, --accepted and --old-manifest need --changed.")
    dataset = names[0] if names else None
    context = click.get_current_context()
    option = next(each for each in context.command.params if each.name == "sinces")
    since = TIME.convert(sinces[-1], option, context) if sinces else None
    if columns and not dataset:
        raise click.UsageError("Give a DATASET.")
    targets = _targets(dataset, namespace, columns, from_file)
    if len(targets) > MAX_CHECK_TARGETS:
        raise click.UsageError(f"One check takes at most {MAX_CHECK_TARGETS:,} tables and columns.")

    findings = client.run(lambda deployment: check_targets(deployment, targets, since))
    if as_json:
        click.echo(client.json(check_response(findings, since)))
    elif form == "csv":
        print_answer(check_response(findings, since), form, ())
    elif as_markdown:
        click.echo(markdown(findings, since))
    else:
        click.echo("\n".join(_text(findings, since)))
    raise click.exceptions.Exit(_EXIT_CODES[worst_verdict(findings)])


def _targets(
    dataset: str | None, namespace: str | None, columns: tuple[str, ...], file: BinaryIO | None
) -> list[CheckTarget]:
    """Return those of the command line and then those of the file, each once."""
    targets = []
    if dataset and columns:
        targets = [CheckTarget(dataset, column, namespace) for column in columns]
    elif dataset and not file:
        targets = [CheckTarget(dataset, namespace=namespace)]
    if file:
        targets += read_targets(file, dataset, namespace)
    return list(dict.fromkeys(targets))


def _text(findings: list[Finding], since_ms: int | None) -> Iterator[str]:
    for finding in findings:
        verdict = verdict_label(finding.verdict)
        yield f"{verdict}  {style(printable(finding.title), bold=True)}: {headline(finding)}"
        dependants = [(each.dataset, dependant_cells(each)) for each in finding.dependants]
        yield from _rows("  ", dependants)
        reads = [(each.dataset, reader_cells(each)) for each in finding.readers]
        yield from _rows("  read of ", reads)
        yield from (f"  {printable(line)}" for line in uncounted_lines(finding))
        for reason in finding.reasons:
            yield f"  {style('?', fg='yellow')} {printable(reason)}"
        yield ""
    yield basis(findings, since_ms)


def _rows(prefix: str, rows: list[tuple[Dataset, tuple[str, str, str]]]) -> Iterator[str]:
    for dataset, (what, who, when) in rows[:_MAX_ROWS_SHOWN]:
        jobs = style(printable(who), fg="cyan")
        yield f"{prefix}{dataset_label(dataset)}  {printable(what)}  {jobs}  {faint(when)}"
    if len(rows) > _MAX_ROWS_SHOWN:
        yield f"  and {len(rows) - _MAX_ROWS_SHOWN:,} more; --json lists them all"
