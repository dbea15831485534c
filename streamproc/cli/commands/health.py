"""`streamproc health`: whether a dataset is sound, or else the open incidents."""

import sys

import click
import msgspec

from streamproc.cli.client import QueryClient, client_options
from streamproc.cli.completion import complete_dataset
from streamproc.cli.not_found import call_or_suggest
from streamproc.cli.options import NAME, TIME_TEXT, json_option
from streamproc.cli.output.exits import (
    FAILED,
    UNKNOWN,
    WRONG_USAGE,
    CommandError,
    warn_if_incomplete,
)
from streamproc.cli.output.text import counted, dataset_label, faint, printable
from streamproc.config.settings import Config
from streamproc.queries.datasets.health_endpoints import (
    HealthParameters,
    IncidentsParameters,
    get_health,
    get_incidents,
)
from streamproc.queries.datasets.health_responses import (
    TROUBLE,
    Cause,
    HealthResponse,
    IncidentsResponse,
    Status,
)
from streamproc.queries.responses import DatasetJson

_COLOURS = {"ok": "green", "failed": "red"}
_MAX_NAMED = 5


@click.command()
@click.argument("dataset", type=NAME, required=False, shell_complete=complete_dataset)
@click.option("--namespace", type=NAME, help="The dataset's namespace, if its name is ambiguous.")
@click.option(
    "--now", type=TIME_TEXT, help="Judge health as of this time. Later runs do not count."
)
@json_option
@client_options
def health(
    dataset: str | None,
    namespace: str | None,
    now: str | None,
    as_json: bool,
    client: QueryClient,
    config: Config,
) -> None:
    """Say whether a dataset is sound and why not, or list the open incidents.

    The exit code is 0 for ok, 1 for failed, late or stale, and 3 for unknown.
    """
    response: HealthResponse | IncidentsResponse
    try:
        if dataset:
            parameters = HealthParameters(dataset=dataset, namespace=namespace, now=now or "")
            response = call_or_suggest(client, get_health, parameters)
        else:
            every = IncidentsParameters(now=now or "", limit=sys.maxsize)
            response = client.call(get_incidents, every)
    except CommandError as error:
        if error.exit_code != WRONG_USAGE:
            error.exit_code = UNKNOWN  # 1 would say that the dataset is in trouble
        raise
    if isinstance(response, HealthResponse):
        has_trouble, is_known = response.status in TROUBLE, response.status == "ok"
        lines = health_lines(response)
    else:
        has_trouble, is_known = bool(response.incidents), response.complete
        lines = _incident_lines(response)
    click.echo(msgspec.json.encode(response) if as_json else "\n".join(lines))
    warn_if_incomplete(response.unavailable)
    if has_trouble or not is_known:
        raise click.exceptions.Exit(FAILED if has_trouble else UNKNOWN)


def _heading(status: Status, dataset: DatasetJson) -> str:
    label = click.style(status.upper(), fg=_COLOURS.get(status, "yellow"), bold=True)
    return f"{label} {dataset_label(dataset.as_dataset())}"


def health_lines(response: HealthResponse) -> list[str]:
    lines = [_heading(response.status, response.dataset), f"  {printable(response.reason)}"]
    if response.last_written:
        rhythm = f"; {response.rhythm}, next due {response.next_due}" if response.rhythm else ""
        lines.append(faint(f"  last written {response.last_written}{rhythm}"))
    for cause in response.causes:
        title = "Root cause" if cause.root else "Warning" if cause.kind == "warning" else "Then"
        lines += ["", f"{title}: {printable(cause.dataset.name)}", *_cause_lines(cause)]
    if more := response.total_causes - len(response.causes):
        lines += ["", f"And {counted(more, 'more cause')}."]
    return lines


def _cause_lines(cause: Cause) -> list[str]:
    rows = {
        "job": cause.job.name,
        "run": cause.run,
        "due" if cause.kind == "late" else "time": cause.time,
        "error": " ".join((cause.error or "").split()),
        "owner": cause.owner,
        "path": " -> ".join(each.name for each in cause.path) if cause.path[1:] else None,
    }
    return [f"  {faint(key.ljust(6))} {printable(text)}" for key, text in rows.items() if text]


def _incident_lines(response: IncidentsResponse) -> list[str]:
    lines = []
    for each in response.incidents:
        names = [dataset.name for dataset in each.affected[:_MAX_NAMED]]
        names += ["..."] * (each.reach > _MAX_NAMED)
        reach = f"{counted(each.reach, 'dataset')}: {printable(', '.join(names))}"
        lines += [_heading(each.status, each.dataset), *_cause_lines(each.causes[0])]
        lines += [f"  {faint('reach ')} {reach}", ""]
    return [*lines, f"{counted(response.total, 'open incident')} at {response.now}."]
