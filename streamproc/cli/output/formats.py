"""The --format option, and printing an export."""

from collections.abc import Iterable
from itertools import islice
from typing import Literal

import click

from streamproc.cli.output.files import print_lines
from streamproc.render.formats import MEDIA_TYPES, Format

Output = Format | Literal["text", "json"]

_LINES_PER_WRITE = 10_000

format_option = click.option(
    "--format",
    "form",
    type=click.Choice(["text", "json", *MEDIA_TYPES]),
    help="Print this format. --json is short for --format json.",
)


def chosen_format(form: Output | None, as_json: bool, default: Output) -> Output:
    if as_json and form not in (None, "json"):
        raise click.UsageError(f"--json and --format {form} contradict each other.")
    return "json" if as_json else form or default


def print_export(lines: Iterable[str]) -> None:
    """In batches, so that a failure to read the graph is not reported as a failure to write."""
    encoded = (line.encode() for line in lines)
    while batch := list(islice(encoded, _LINES_PER_WRITE)):
        print_lines(batch)
