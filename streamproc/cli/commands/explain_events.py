"""`streamproc explain FILE`."""

from collections.abc import Iterator

import click
import msgspec

from streamproc.checks.dry_run import DryRunResult, dry_run, result_json
from streamproc.cli.output.exits import SOME_REJECTED
from streamproc.cli.output.files import print_json
from streamproc.cli.output.text import dataset_label, faint, jobs_label, printable, say
from streamproc.config.settings import Config
from streamproc.files.items import Idle, Notice
from streamproc.files.reading import read_paths
from streamproc.model.records import DeadLetter, Record
from streamproc.model.times import wall_clock_ms

_MAX_EVENTS_NAMED = 5


def explain_file(path: str, config: Config, as_json: bool) -> None:
    """Print what the events in a file would claim, and exit with 3 if any cannot be read."""
    notices: list[Notice] = []

    def items() -> Iterator[Record | DeadLetter]:
        for item in read_paths([path], config.limits, sql=config.sql):
            if isinstance(item, Notice):
                notices.append(item)
                say(f"{item.path}: {item.message}")
            elif not isinstance(item, Idle):
                yield item

    results = dry_run(items(), config, wall_clock_ms())
    for each in results:
        if as_json:
            print_json(msgspec.to_builtins(result_json(each)))
        else:
            click.echo("\n".join(_lines(each)))
    if any(each.rejected for each in results) or any(n.unreadable for n in notices):
        raise click.exceptions.Exit(SOME_REJECTED)


def _lines(result: DryRunResult) -> Iterator[str]:
    places = [str(origin) for origin in result.events[:_MAX_EVENTS_NAMED]]
    if more := len(result.events) - len(places):
        places.append(f"and {more:,} more")
    run = f" {faint(f'run {result.run_id}')}" if result.run_id else ""
    yield printable(", ".join(places)) + run
    if result.reason:
        yield printable(f"  no claim: {result.reason}")
    for claim in result.claims:
        yield f"  {jobs_label([claim.job])} writes {dataset_label(claim.target)}"
        for edge in claim.edges:
            yield f"    from {dataset_label(edge.source)}"
            if edge.source in claim.unresolved:
                yield "      its SQL is not fully resolved, so it may use more columns"
            for link in edge.columns:
                kind = f"{link.kind}, masking" if link.masking else link.kind
                yield printable(f"      {link.source} -> {link.target or '(whole table)'} ({kind})")
