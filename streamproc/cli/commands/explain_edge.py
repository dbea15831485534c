"""`streamproc explain SOURCE TARGET`."""

from collections.abc import Iterator

import click

from streamproc.cli.client import QueryClient, warn_if_unsettled
from streamproc.cli.not_found import found_or_fail
from streamproc.cli.output.exits import FAILED
from streamproc.cli.output.text import (
    counted,
    dataset_label,
    faint,
    jobs_label,
    link_label,
    printable,
)
from streamproc.model.claims import LinkOrigin
from streamproc.model.datasets import Link
from streamproc.model.times import format_time
from streamproc.queries.graph.edge_jobs import EdgeJob
from streamproc.queries.graph.explain_edge import (
    EdgeExplanation,
    ExplainEdgeQuery,
    explanation_json,
)

_MAX_LINKS_SHOWN = 100
_ORIGINS = {"event": "the event", "sql": "its SQL", "schema": "its SQL with a schema"}
_ABSENT = {
    "never": "There is no such edge",
    "removed": "It was removed",
    "expired": "It expired",
    "suppressed": "It is suppressed",
}


def explain_edge(query: ExplainEdgeQuery, client: QueryClient, as_json: bool) -> None:
    """Print why an edge exists. If it does not, print what became of it and exit with 1."""
    lookup = client.ask_graph(query)
    warn_if_unsettled(lookup.unsettled)
    explanation = found_or_fail(lookup, client, has_namespace_option=False)
    if as_json:
        click.echo(client.json(explanation_json(explanation)))
    else:
        click.echo("\n".join(_lines(explanation)))
    if explanation.status != "present":
        raise click.exceptions.Exit(FAILED)


def _lines(explanation: EdgeExplanation) -> Iterator[str]:
    yield f"{dataset_label(explanation.source)} → {dataset_label(explanation.target)}"
    if explanation.status != "present":
        yield printable(_absence(explanation))
        return
    last_seen = format_time(explanation.last_seen_ms)
    yield (
        f"Version {explanation.version}, made by {counted(explanation.job_count, 'job')}. "
        f"streamproc first saw it at {format_time(explanation.added_ms)}"
        + (f", and last at {last_seen}." if last_seen else ".")
    )
    for share in explanation.jobs:
        yield ""
        yield f"{jobs_label([share.job])} {faint(share.job.namespace)}"
        for label, text in _job_rows(share):
            yield f"  {label:<10}{text}"
    if more := explanation.job_count - len(explanation.jobs):
        how = "whose names sort" if explanation.has_unread_jobs else "that ran"
        yield f"\nand {counted(more, 'job')} {how} before these"


def _absence(explanation: EdgeExplanation) -> str:
    text = _ABSENT[explanation.status]
    if explanation.removed_ms is not None:
        if explanation.status == "suppressed":
            text += ", and left the graph"
        text += f" at {format_time(explanation.removed_ms)}"
    return f"{text}: {explanation.reason}."


def _job_rows(share: EdgeJob) -> Iterator[tuple[str, str]]:
    """Yield a label and a text for each line about one job."""
    run = format_time(share.last_run_ms) or "no time given"
    if share.run_info.run_id:
        run += f", {share.run_info.run_id}"
    if share.run_info.ongoing:
        run += ", streaming"
    yield "last run", printable(run)
    yield "event", printable(str(share.run_info.origin))
    for source in share.sources:
        yield "read as", dataset_label(source)
    yield "wrote as", dataset_label(share.target)
    if share.unresolved:
        yield "SQL", "not fully resolved, so it may use more columns; a schema may be missing"
    origins = share.origins()
    links = [_link(link, origins.get(link, ())) for link in share.links[:_MAX_LINKS_SHOWN]]
    without = "table-level lineage only" if share.may_use_any_column else "its SQL uses none"
    yield "columns", links[0] if links else without
    for link in links[1:]:
        yield "", link
    if more := len(share.links) - len(links):
        yield "", f"and {more:,} more; --json lists them all"


def _link(link: Link, origins: tuple[LinkOrigin, ...]) -> str:
    given_by = " and ".join(_ORIGINS[origin] for origin in origins)
    return f"{link_label(link)} {faint(f'from {given_by}')}" if origins else link_label(link)
