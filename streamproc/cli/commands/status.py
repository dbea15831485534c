"""`streamproc status`."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import click
import msgspec
from click import style

from streamproc.cli.client import RE_RESOLVING, QueryClient, client_options
from streamproc.cli.options import json_option
from streamproc.cli.output.exits import CommandError
from streamproc.cli.output.summary import breakdown, outcome_lines, sink_lines
from streamproc.cli.output.text import counted, dataset_label, printable
from streamproc.cli.output.workers import silence_lines, unavailable_lines, worker_lines
from streamproc.config.settings import Config
from streamproc.envelopes.headers import EPOCH
from streamproc.model.times import wall_clock_ms
from streamproc.queries.status.hints import disregard_lines
from streamproc.queries.status.similar_namespaces import SimilarNamespace
from streamproc.queries.status.summary import (
    AmbiguousPath,
    SourceStatus,
    Status,
    StatusQuery,
    Truncated,
    join_status,
)
from streamproc.queries.status.workers import WORKERS_PATH, Workers


@click.command()
@json_option
@client_options
def status(client: QueryClient, config: Config, as_json: bool) -> None:
    """Show what a state holds, and which names need a correction.

    It counts each source's records by outcome. With --url it also shows the lag of each stage,
    and what each worker restores or waits for.
    """
    found = join_status(client.ask(StatusQuery()), _workers(client), wall_clock_ms())
    if as_json:
        click.echo(msgspec.json.encode(found.as_json()))
    else:
        sections = ("\n".join(lines) for lines in _sections(found, config))
        click.echo("\n\n".join(filter(None, sections)))


def _workers(client: QueryClient) -> Workers | None:
    try:
        return msgspec.json.decode(client.get(WORKERS_PATH), type=Workers) if client.url else None
    except msgspec.DecodeError:
        raise CommandError("what answers at --url is not streamproc of this release") from None


def _sections(found: Status, config: Config) -> Iterator[Iterator[str]]:
    yield unavailable_lines(found)
    yield worker_lines(found.fleet)
    yield _graph_lines(found)
    yield from map(_source_lines, found.sources)
    yield from map(sink_lines, found.graph.sinks)
    yield silence_lines(found)
    yield _dead_letter_lines(found, config)
    yield _ambiguous_lines(found.graph.ambiguous_paths)
    yield _twin_lines(found.graph.twins)
    yield (f"{style('Hint:', fg='yellow')} {hint}" for hint in found.hints)


def _graph_lines(found: Status) -> Iterator[str]:
    if lanes := found.worker_lanes:
        names = ", ".join([*lanes.first, *_more(lanes, "")])
        yield printable(f"This is a worker's folder, so it shows only that worker's lanes: {names}")
    if size := found.graph.size:
        counts = (
            (size.datasets, "dataset"),
            (size.edges, "edge"),
            (size.column_links, "column link"),
        )
        yield f"{style('Graph:', bold=True)} {', '.join(counted(*count) for count in counts)}"
    else:
        yield "The graph is unavailable." if found.fleet else "The graph is not in this folder."
    if found.graph.rebuild_held:
        yield style("A rebuild holds edge changes back until its input is read again.", fg="yellow")
    if found.graph.re_resolving:
        yield style(RE_RESOLVING, fg="yellow")


def _source_lines(source: SourceStatus) -> Iterator[str]:
    total, *outcomes = outcome_lines(Counter(source.outcomes), Counter(source.notes))
    yield style(f"Source {printable(source.name)}: ", bold=True) + total
    yield from outcomes
    if source.unfinished_chunks:
        yield f"{counted(source.unfinished_chunks, 'chunked record')} still waiting for slices"
    if source.alarms.count:
        yield (
            style(counted(source.alarms.count, "watermark alarm"), fg="yellow")
            + ": the upstream seems to have been recreated, and its replays pass until it has a "
            f"new {EPOCH} or, in Venice, a resync"
        )
    for mark in source.alarms.first:
        yield printable(
            f"  {mark.set_by.topic}:{mark.set_by.partition}, upstream partition "
            f"{mark.upstream.partition}: {counted(mark.kept_after_restart, 'record')} kept at or "
            f"below the watermark {mark.high[0]}"
        )
    yield from _more(source.alarms, "  ")


def _dead_letter_lines(found: Status, config: Config) -> Iterator[str]:
    if found.dead_letters is None:
        yield f"Dead letters, with their causes, are on the topic {config.kafka.dead_letter_topic}."
    elif count := found.dead_letters.total():
        yield style(counted(count, "dead letter"), bold=True) + breakdown(found.dead_letters)


def _ambiguous_lines(paths: Truncated[AmbiguousPath]) -> Iterator[str]:
    if not paths.count:
        return
    heading = style(counted(paths.count, "ambiguous path"), bold=True)
    yield f"{heading}, which several tables claim, so it joins none of them:"
    for each in paths.first:
        yield f"  {dataset_label(each.path)}"
        for table in each.tables.first:
            yield f"    {dataset_label(table)}{'  (keep?)' if table == each.kept else ''}"
        yield from _more(each.tables, "    ")
    yield from _more(paths, "  ")
    yield "  The table to keep is a guess. To disregard the others, put this under [naming]:"
    symlinks = [symlink for each in paths.first for symlink in each.symlinks_to_disregard]
    yield from (f"    {line}" for line in disregard_lines(symlinks))


def _twin_lines(twins: Truncated[SimilarNamespace]) -> Iterator[str]:
    if not twins.count:
        return
    heading = style("Namespaces that look like one store.", bold=True)
    yield f"{heading} To join two, put their line under [naming]:"
    for twin in twins.first:
        verdict = "only a guess: they may be separate stores" if twin.guess else "likely"
        yield printable(f"  {twin.namespace} and {twin.same_as} ({verdict})")
        shared = counted(twin.shared.count, "dataset name") + " in common"
        examples = f", such as {', '.join(twin.shared.examples)}" if twin.shared.count else ""
        yield printable(f"    {twin.reason}; {shared}{examples}")
        yield f"    {twin.fix}"
    yield from _more(twins, "  ")


def _more(some: Truncated[Any], indent: str) -> Iterator[str]:
    if rest := some.count - len(some.first):
        yield f"{indent}and {rest:,} more"
