"""`streamproc status`, and the sections of text that it prints."""

from collections import Counter
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

import click
import msgspec
from click import style
from humanize import naturaldelta

from streamproc.cli.client import RE_RESOLVING, QueryClient, deployment_options
from streamproc.cli.options import json_option
from streamproc.cli.output.exits import UNKNOWN, CommandError
from streamproc.cli.output.sink_status import sink_lines
from streamproc.cli.output.summary import breakdown, outcome_lines
from streamproc.cli.output.text import counted, dataset_label, printable
from streamproc.cli.output.watermark_alarms import alarm_lines, rewind_command
from streamproc.cli.output.workers import worker_lines
from streamproc.config.settings import Config
from streamproc.model.times import format_time, wall_clock_ms
from streamproc.queries.status.alerts import AlertsStatus
from streamproc.queries.status.graph import AmbiguousPath
from streamproc.queries.status.hints import disregard_lines
from streamproc.queries.status.response import StatusResponse
from streamproc.queries.status.similar_namespaces import SimilarNamespace
from streamproc.queries.status.sources import SourceStatus
from streamproc.queries.status.summary import DeploymentStatus, StatusQuery, join_status
from streamproc.queries.status.truncated import Truncated
from streamproc.queries.status.workers import WORKERS_PATH, Workers
from streamproc.stages.ingest.last_seen import LastSeen


@click.command()
@json_option
@deployment_options
def status(client: QueryClient, config: Config, as_json: bool) -> None:
    """Show what a state holds, and which names need a correction.

    It counts each source's records by outcome. With --url it also shows the lag of each stage,
    and what each worker restores or waits for. The exit code is 3 if the answer is incomplete.
    """
    answers = client.ask(StatusQuery())
    workers = _fetch_workers(client) if client.url else None
    found = join_status(answers, workers, wall_clock_ms())
    rewind = rewind_command(client.state, found)
    response = StatusResponse.of(found, rewind)
    if as_json:
        click.echo(msgspec.json.encode(response))
    else:
        click.echo(_status_text(found, rewind))
    if not response.complete:
        raise click.exceptions.Exit(UNKNOWN)


def _fetch_workers(client: QueryClient) -> Workers:
    try:
        return msgspec.json.decode(client.get(WORKERS_PATH), type=Workers)
    except msgspec.DecodeError:
        raise CommandError("what answers at --url is not streamproc of this release") from None


def _status_text(found: DeploymentStatus, rewind: str) -> str:
    """Join the sections, leaving out those that have no lines."""
    sections = [
        _unavailable_lines(found),
        worker_lines(found.fleet) if found.fleet else (),
        _graph_lines(found),
        *(_source_lines(source, rewind) for source in found.sources),
        *(sink_lines(sink) for sink in found.graph.sinks),
        _alert_lines(found.graph.alerts) if found.graph.alerts else (),
        _silence_lines(found),
        _dead_letter_lines(found),
        _ambiguous_path_lines(found.graph.ambiguous_paths),
        _similar_namespace_lines(found.graph.similar_namespaces),
        [f"{style('Hint:', fg='yellow')} {hint}" for hint in found.hints],
    ]
    paragraphs = ("\n".join(lines) for lines in sections)
    return "\n\n".join(paragraph for paragraph in paragraphs if paragraph)


def _unavailable_lines(found: DeploymentStatus) -> Iterator[str]:
    if found.unavailable:
        yield style("This answer is incomplete. It leaves out:", fg="yellow")
    for part, reason in sorted(found.unavailable.items()):
        yield printable(f"  {part}: {reason}")


def _graph_lines(found: DeploymentStatus) -> Iterator[str]:
    if lanes := found.worker_lanes:
        names = ", ".join([*lanes.first, *_omitted_lines(lanes, indent="")])
        yield printable(f"This is a worker's folder, so it shows only that worker's lanes: {names}")
    if size := found.graph.size:
        counts = [
            counted(size.datasets, "dataset"),
            counted(size.edges, "edge"),
            counted(size.column_links, "column link"),
        ]
        yield f"{style('Graph:', bold=True)} {', '.join(counts)}"
    else:
        yield "The graph is unavailable." if found.fleet else "The graph is not in this folder."
    if found.graph.rebuild_held:
        yield style("A rebuild holds edge changes back until its input is read again.", fg="yellow")
    if found.graph.re_resolving:
        yield style(RE_RESOLVING, fg="yellow")


def _source_lines(source: SourceStatus, rewind: str) -> Iterator[str]:
    total, *outcomes = outcome_lines(Counter(source.outcomes), Counter(source.notes))
    yield style(f"Source {printable(source.name)}: ", bold=True) + total
    yield from outcomes
    if source.unfinished_chunks:
        yield f"{counted(source.unfinished_chunks, 'chunked record')} still waiting for slices"
    yield from alarm_lines(source, rewind)


def _alert_lines(alerts: AlertsStatus) -> Iterator[str]:
    for rule in alerts.rules:
        counts = f"{rule.sent:,} sent, {rule.queued:,} queued, {rule.dropped:,} dropped"
        yield style(f"Alert rule {rule.name}: ", bold=True) + counts
        if rule.error:
            yield style(printable(f"  It cannot send: {rule.error}"), fg="yellow")
    if alerts.waiting_for:
        since = format_time(alerts.caught_up_ms)
        yield style(printable(f"Alerts are delayed since {since}: {alerts.waiting_for}"), "yellow")


def _silence_lines(found: DeploymentStatus) -> Iterator[str]:
    silent = [
        (f"source {source.name}", source.last_seen)
        for source in found.sources
        if source.last_seen and source.last_seen.is_silent(found.now_ms)
    ]
    producers = found.silent_producers
    silent += [(f"{row.engine or 'a producer'} in {row.namespace}", row) for row in producers.first]
    if silent:
        yield style("Fallen silent:", fg="yellow")
    for name, last_seen in silent:
        yield printable(f"  {name}: {_silence(last_seen, found.now_ms)}")
    yield from _omitted_lines(producers, indent="  ")


def _silence(last_seen: LastSeen, now_ms: int) -> str:
    quiet = naturaldelta(timedelta(milliseconds=now_ms - last_seen.last_ms), months=False)
    usual = naturaldelta(timedelta(milliseconds=last_seen.usual_gap_ms), months=False)
    return f"last heard {quiet} ago, and usually quiet for up to about {usual}"


def _dead_letter_lines(found: DeploymentStatus) -> Iterator[str]:
    if found.dead_letters is None:
        # The configuration here need not be the fleet's, so the topic's name is not known.
        yield "Dead letters are on a topic. To see their causes, use: streamproc dead-letters list"
    elif count := found.dead_letters.total():
        yield style(counted(count, "dead letter"), bold=True) + breakdown(found.dead_letters)


def _ambiguous_path_lines(paths: Truncated[AmbiguousPath] | None) -> Iterator[str]:
    if not paths or not paths.count:
        return
    heading = style(counted(paths.count, "ambiguous path"), bold=True)
    yield f"{heading}, which several tables claim, so it joins none of them:"
    for ambiguous in paths.first:
        yield f"  {dataset_label(ambiguous.path)}"
        for table in ambiguous.tables.first:
            suggestion = "  (keep?)" if table == ambiguous.table_to_keep else ""
            yield f"    {dataset_label(table)}{suggestion}"
        yield from _omitted_lines(ambiguous.tables, indent="    ")
    yield from _omitted_lines(paths, indent="  ")
    yield "  The table to keep is a guess. To disregard the others, put this under [naming]:"
    symlinks = [symlink for each in paths.first for symlink in each.symlinks_to_disregard]
    yield from (f"    {line}" for line in disregard_lines(symlinks))


def _similar_namespace_lines(suggestions: Truncated[SimilarNamespace] | None) -> Iterator[str]:
    if not suggestions or not suggestions.count:
        return
    heading = style("Namespaces that look like one store.", bold=True)
    yield f"{heading} To join two, put their line under [naming]:"
    for similar in suggestions.first:
        verdict = "only a guess: they may be separate stores" if similar.guess else "likely"
        yield printable(f"  {similar.namespace} and {similar.same_as} ({verdict})")
        shared = f"{counted(similar.shared.count, 'dataset name')} in common"
        if similar.shared.count:
            shared += f", such as {', '.join(similar.shared.examples)}"
        yield printable(f"    {similar.reason}; {shared}")
        yield f"    {similar.fix}"
    yield from _omitted_lines(suggestions, indent="  ")


def _omitted_lines(items: Truncated[Any], indent: str) -> Iterator[str]:
    if items.omitted:
        yield f"{indent}and {items.omitted:,} more"
