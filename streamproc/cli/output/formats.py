"""The --format option, and printing an export."""

from collections.abc import Iterable
from typing import Literal

import click
from more_itertools import chunked

from streamproc.cli.output.files import print_lines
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
