"""The --format option, and printing an answer or an export."""

from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any, Literal

import click
import msgspec
from more_itertools import chunked

from streamproc.cli.options import json_option
from streamproc.cli.output.files import print_lines
from streamproc.queries.responses import Tabular
from streamproc.render.csv_text import csv_lines
from streamproc.render.formats import MEDIA_TYPES, ExportFormat

OutputFormat = ExportFormat | Literal["text", "json"]

_LINES_PER_WRITE = 10_000

format_option = click.option(
    "--format",
    "form",
    type=click.Choice(["text", "json", *MEDIA_TYPES]),
    help="Print this format. --json is short for --format json.",
)


def chosen_format(form: OutputFormat | None, as_json: bool, default: OutputFormat) -> OutputFormat:
    """Combine --format and --json."""
    if as_json and form not in (None, "json"):
        raise click.UsageError(f"--json and --format {form} contradict each other.")
    if as_json:
        return "json"
    return form or default


def print_export(lines: Iterable[str]) -> None:
    """Print in batches, so that a failure to read the graph is not reported as one to write."""
    encoded = (line.encode() for line in lines)
    for batch in chunked(encoded, _LINES_PER_WRITE):
        print_lines(batch)


def answer_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add --format and --json, and pass `form: OutputFormat` for `print_answer`."""

    @click.option(
        "--format",
        "form",
        type=click.Choice(["text", "json", "csv"]),
        help="Print this format. --json is short for --format json.",
    )
    @json_option
    @wraps(command)
    def with_form(form: OutputFormat | None, as_json: bool, **rest: Any) -> None:
        command(form=chosen_format(form, as_json, "text"), **rest)

    return with_form


def print_answer(response: Tabular, form: OutputFormat, text: Iterable[str]) -> None:
    """Print a response as JSON, as CSV, or as these lines of text."""
    if form == "csv":
        print_export(csv_lines(response.csv_rows()))
    else:
        click.echo(msgspec.json.encode(response) if form == "json" else "\n".join(text))
