"""`streamproc jobs` and `streamproc job`."""

from collections.abc import Iterator

import click

from streamproc.cli.client import QueryClient, client_options
from streamproc.cli.not_found import call_for_job
from streamproc.cli.options import NAME, Group
from streamproc.cli.output.exits import exit_if_incomplete
from streamproc.cli.output.formats import OutputFormat, answer_options, print_answer
from streamproc.cli.output.text import counted, faint, printable, say
from streamproc.cli.retirement import retire
from streamproc.config.settings import Config
from streamproc.queries.base import MAX_PER_PAGE
from streamproc.queries.jobs.endpoints import JobParameters, JobsParameters, get_job, get_jobs
from streamproc.queries.jobs.family import MAX_DESCENDANTS, PARENTS_UNKNOWN
from streamproc.queries.jobs.responses import (
    JobResponse,
    JobsResponse,
    JobSummary,
    LastRunJson,
    TouchedJson,
)

_MAX_JOBS_NAMED = 3


class _ListingGroup(Group):
    """Takes whatever is not one of its subcommands as the arguments of `list`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        is_own = args and args[0] in (*self.commands, *ctx.help_option_names)
        return super().parse_args(ctx, args if is_own else ["list", *args])


@click.group(cls=_ListingGroup, subcommand_metavar="[TEXT] | COMMAND [ARGS]...")
def jobs() -> None:
    """List and search the jobs, or retire one.

    `jobs [TEXT]` is short for `jobs list [TEXT]`, which takes --namespace, --json, --format csv,
    and --state or --url.
    """


jobs.add_command(retire)


@jobs.command("list")
@click.argument("text", type=NAME, required=False)
@click.option("--namespace", type=NAME, help="Only the jobs in this namespace.")
@answer_options
@client_options
def list_jobs(
    text: str | None, namespace: str | None, form: OutputFormat, client: QueryClient, config: Config
) -> None:
    """List the jobs whose name has TEXT, with their last runs and owners."""

    def page(cursor: str) -> JobsResponse:
        asked = JobsParameters(
            text=text or "", namespace=namespace, limit=MAX_PER_PAGE, cursor=cursor
        )
        response: JobsResponse = client.call(get_jobs, asked)
        return response

    whole = page("")
    while whole.next:
        more = page(whole.next)
        whole.jobs += more.jobs
        whole.unavailable |= more.unavailable
        whole.next, whole.complete = more.next, not whole.unavailable
    print_answer(whole, form, [*_table(whole.jobs), f"{counted(len(whole.jobs), 'job')}."])
    if any(each.parents is None for each in whole.jobs):
        say(f"warning: {PARENTS_UNKNOWN}")
    exit_if_incomplete(whole.unavailable)


@click.command()
@click.argument("name", type=NAME)
@click.option("--namespace", type=NAME, help="The job's namespace, if its name is ambiguous.")
@click.option(
    "--limit",
    type=click.IntRange(1, MAX_DESCENDANTS),
    default=1_000,
    show_default=True,
    help="Show at most this many.",
)
@answer_options
@client_options
def job(
    name: str,
    namespace: str | None,
    limit: int,
    form: OutputFormat,
    client: QueryClient,
    config: Config,
) -> None:
    """Show what a job reads and writes, its children, and what lies downstream.

    A parent, such as a DAG or a dbt invocation, sums up its tasks at any depth. The exit code
    is 3 if the answer is incomplete.
    """
    parameters = JobParameters(name=name, namespace=namespace, limit=limit)
    response: JobResponse = call_for_job(client, get_job, parameters)
    print_answer(response, form, _job_lines(response))
    exit_if_incomplete(response.unavailable)


def _last_run(job: JobSummary) -> str:
    if job.retired:
        return f"retired {job.retired.time}"
    return _run_text(job.last_run) if job.last_run else "-"


def _run_text(run: LastRunJson) -> str:
    return f"{run.status} {run.time}{' (in any scope)' * run.in_any_scope}"


def _table(jobs: list[JobSummary]) -> Iterator[str]:
    rows = [(job.name, job.namespace, _last_run(job), ", ".join(job.owners)) for job in jobs]
    headings = [("JOB", "NAMESPACE", "LAST RUN", "OWNERS")] if rows else []
    cells = [[printable(cell) for cell in row] for row in (*headings, *rows)]
    widths = [min(max(map(len, column)), 60) for column in zip(*cells, strict=True)]
    return ("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def _job_lines(found: JobResponse) -> Iterator[str]:
    job, totals = found.job, found.totals
    yield f"{click.style(printable(job.name), bold=True)} {faint(job.namespace)}"
    facts = {
        "parents": "not known" if job.parents is None else ", ".join(p.name for p in job.parents),
        "owners": ", ".join(job.owners),
        "last run": job.last_run and _run_text(job.last_run),
        "retired": job.retired and f"{job.retired.time}: {job.retired.reason}",
        "error": job.last_run and " ".join((job.last_run.error or "").split()),
    }
    yield from (f"  {faint(key.ljust(8))} {printable(text)}" for key, text in facts.items() if text)
    reached = [
        f"{printable(each.name)} {faint(each.namespace)}{' (inferred)' * each.inferred}"
        for each in found.downstream
    ]
    readers = [f"{printable(each.name)} {faint(each.namespace)}" for each in found.readers]
    sections = (
        ("Reads", totals.reads, [_touched(each, job) for each in found.reads]),
        ("Writes", totals.writes, [_touched(each, job) for each in found.writes]),
        ("Drops", totals.drops, [_touched(each, job) for each in found.drops]),
        ("Children", totals.children, list(_table(found.children))[1:]),
        ("Downstream", totals.downstream, reached),
        ("Other readers", totals.readers, readers),
    )
    for title, total, lines in sections:
        if total or title in ("Reads", "Writes", "Downstream"):
            yield click.style(f"{title} ({total:,})", bold=True)
        yield from (f"  {line}" for line in lines)
        if total > len(lines):
            yield f"  and {total - len(lines):,} more"


def _touched(dataset: TouchedJson, job: JobSummary) -> str:
    line = f"{printable(dataset.name)} {faint(dataset.namespace)}{' (dropped)' * dataset.dropped}"
    if dataset.jobs == [job.name]:
        return line
    more = dataset.total_jobs - _MAX_JOBS_NAMED
    names = printable(", ".join(dataset.jobs[:_MAX_JOBS_NAMED]))
    return f"{line}  by {names}" + (f" and {more:,} more" if more > 0 else "")
