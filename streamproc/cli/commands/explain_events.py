"""`streamproc explain FILE`"""

from collections.abc import Iterator

import click

from streamproc.checks.dry_run import Explained, explain_events
from streamproc.cli.output.exits import SOME_REJECTED
from streamproc.cli.output.text import dataset_label, faint, jobs_label, printable, say
from streamproc.cli.process import print_json
from streamproc.config.settings import Config
from streamproc.files.items import Idle, Notice
from streamproc.files.reading import read_paths
from streamproc.model.edges import dataset_as_json, job_as_json, link_as_json
from streamproc.model.records import DeadLetter, Record
from streamproc.model.times import wall_clock_ms

_EVENTS_NAMED = 5


def explain_file(path: str, config: Config, as_json: bool) -> None:
    notices: list[Notice] = []

    def items() -> Iterator[Record | DeadLetter]:
        for item in read_paths([path], config.limits):
            if isinstance(item, Notice):
                notices.append(item)
                say(f"{item.path}: {item.message}")
            elif not isinstance(item, Idle):
                yield item

    explained = explain_events(items(), config, wall_clock_ms())
    for each in explained:
        if as_json:
            print_json(_as_json(each))
        else:
            click.echo("\n".join(_lines(each)))
    if any(each.rejected for each in explained) or any(n.unreadable for n in notices):
        raise click.exceptions.Exit(SOME_REJECTED)


def _lines(explained: Explained) -> Iterator[str]:
    places = [str(origin) for origin in explained.events[:_EVENTS_NAMED]]
    if (more := len(explained.events) - _EVENTS_NAMED) > 0:
        places.append(f"and {more:,} more")
    run = f" {faint(f'run {explained.run_id}')}" if explained.run_id else ""
    yield printable(", ".join(places)) + run
    if explained.reason:
        yield printable(f"  no claim: {explained.reason}")
    for claim in explained.claims:
        yield f"  {jobs_label([claim.job])} writes {dataset_label(claim.target)}"
        for edge in claim.edges:
            yield f"    from {dataset_label(edge.source)}"
            for link in edge.columns:
                kind = link.kind + ", masking" * link.masking
                yield printable(f"      {link.source} -> {link.target or '(whole table)'} ({kind})")


def _as_json(explained: Explained) -> dict[str, object]:
    return {
        "events": [str(origin) for origin in explained.events],
        "run": explained.run_id or None,
        "claims": [
            {
                "job": job_as_json(claim.job),
                "target": dataset_as_json(claim.target),
                "sources": [
                    dataset_as_json(edge.source) | {"columns": [*map(link_as_json, edge.columns)]}
                    for edge in claim.edges
                ],
            }
            for claim in explained.claims
        ],
        "reason": explained.reason,
    }
