"""`streamproc explain SOURCE TARGET`."""

from collections.abc import Iterator

import click
import msgspec

from streamproc.cli.client import QueryClient, failure_of, warn_if
from streamproc.cli.output.exits import FAILED
from streamproc.cli.output.text import (
    counted,
    dataset_label,
    faint,
    jobs_label,
    link_label,
    printable,
)
from streamproc.model.times import format_time
from streamproc.queries.graph.edge_jobs import EdgeJob
from streamproc.queries.graph.explain_edge import EdgeExplanation, ExplainEdgeQuery

_LINKS_SHOWN = 100
_ABSENT = {
    "never": "There is no such edge",
    "removed": "It was removed",
    "expired": "It expired",
    "suppressed": "It is suppressed",
}


def explain_edge(query: ExplainEdgeQuery, client: QueryClient, as_json: bool) -> None:
    answer = client.ask_graph(query)
    warn_if(answer.unsettled)
    if answer.not_found:
        raise failure_of(answer.not_found, client, in_one_word=True)
    story = answer.story
    assert story
    click.echo(msgspec.json.encode(story.as_json()) if as_json else "\n".join(_lines(story)))
    if story.status != "present":
        raise click.exceptions.Exit(FAILED)


def _lines(story: EdgeExplanation) -> Iterator[str]:
    yield f"{dataset_label(story.source)} → {dataset_label(story.target)}"
    if story.status != "present":
        when = f" at {format_time(story.removed_ms)}" if story.removed_ms is not None else ""
        if when and story.status == "suppressed":
            when = f", and left the graph{when}"
        yield printable(f"{_ABSENT[story.status]}{when}: {story.reason}.")
        return
    yield (
        f"Version {story.version}, made by {counted(story.part_count, 'job')}. streamproc first "
        f"saw it at {format_time(story.added_ms)}, and last at {format_time(story.last_seen_ms)}."
    )
    for part in story.parts:
        yield from ("", f"{jobs_label([part.job])} {faint(part.job.namespace)}")
        yield from (f"  {label:<10}{text}" for label, text in _facts(part))
    if more := story.part_count - len(story.parts):
        yield f"\nand {counted(more, 'job')} that ran before these"


def _facts(part: EdgeJob) -> Iterator[tuple[str, str]]:
    run = [format_time(part.last_run_ms) or "no time given", part.run_info.run_id]
    yield (
        "last run",
        printable(", ".join(filter(None, [*run, "streaming" * part.run_info.ongoing]))),
    )
    yield "event", printable(str(part.run_info.origin))
    yield from (("read as", dataset_label(source)) for source in part.sources)
    yield "wrote as", dataset_label(part.target)
    links = [link_label(link) for link in part.links[:_LINKS_SHOWN]] or ["table-level lineage only"]
    if len(part.links) > _LINKS_SHOWN:
        links.append(f"and {len(part.links) - _LINKS_SHOWN:,} more; --json lists them all")
    yield from (("" if index else "columns", text) for index, text in enumerate(links))
