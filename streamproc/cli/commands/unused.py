"""`streamproc unused`: the datasets that are written and never read."""

import click

from streamproc.cli.client import QueryClient, client_options, warn_if_unsettled
from streamproc.cli.options import TIME
from streamproc.cli.output.exits import UNKNOWN
from streamproc.cli.output.formats import OutputFormat, answer_options, print_answer
from streamproc.cli.output.text import counted, dataset_label, faint, printable, say
from streamproc.config.settings import Config
from streamproc.model.times import format_time
from streamproc.queries.datasets.unused import UnusedDataset, UnusedQuery, ask_unused, unused_report


@click.command()
@click.option("--since", type=TIME, help="Count only runs and reads since then, such as 30d.")
@answer_options
@client_options
def unused(since: int | None, form: OutputFormat, client: QueryClient, config: Config) -> None:
    """List the datasets that are written and never read.

    The exit code is 3 if reads were not watched throughout --since, or input waits to be processed.
    """
    page = client.run(lambda deployment: ask_unused(deployment, UnusedQuery(since), whole=True))
    warn_if_unsettled(page.unsettled)
    report = unused_report(page, since)
    if form == "json":
        click.echo(client.json(report))
    elif form == "csv":
        print_answer(report, form, ())
    else:
        window = "ever" if since is None else f"since {report.since}"
        for each in page.datasets:
            click.echo(_line(each))
        click.echo(f"{counted(len(page.datasets), 'dataset')} written, and not read {window}.")
        if report.watching_since:
            click.echo(
                f"Watching since {report.watching_since}; "
                f"the latest run was at {report.latest_run}."
            )
    if not report.watched_throughout:
        say("warning: reads were not watched throughout that time, so some of these may be in use.")
        for reason in report.reasons:
            say(f"  {printable(reason)}")
        raise click.exceptions.Exit(UNKNOWN)


def _line(each: UnusedDataset) -> str:
    written = f"written {format_time(each.written_ms) or 'at no stated time'}"
    read = "never read" if each.read_ms is None else f"last read {format_time(each.read_ms)}"
    return f"{dataset_label(each.dataset)}  {faint(f'{written}, {read}')}"
