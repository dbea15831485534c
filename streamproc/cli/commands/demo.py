"""`streamproc demo`: a narrated run of the real pipeline on the bundled examples."""

import asyncio
import logging
import sys
import webbrowser
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from threading import Thread
from typing import TypeVar
from urllib.parse import urlencode

import click
from click import style
from click.core import ParameterSource

from streamproc.cli.commands.health import health_lines
from streamproc.cli.commands.serve import serve_state
from streamproc.cli.options import port_option, state_option
from streamproc.cli.output.exits import WRONG_USAGE, CommandError
from streamproc.cli.output.goals import status_lines
from streamproc.cli.output.summary import changes_line, totals_lines
from streamproc.cli.output.text import command_line, counted, faint
from streamproc.cli.output.tree import tree_lines
from streamproc.cli.process import start_logging
from streamproc.demo import (
    CONFIG,
    ENGINE_FILES,
    FIRST_TOPIC,
    RERUN_FILE,
    SHOWN_TABLE,
    SQL_SOURCES,
    TRACED_COLUMN,
    TRACKS,
    click_writes,
    view_topic,
)
from streamproc.demo.incident import CUSTOMERS, customer_syncs
from streamproc.embedded.results import Result
from streamproc.embedded.runtime import Runtime
from streamproc.envelopes.headers import read_chunk_header, read_position
from streamproc.files.reading import read_paths
from streamproc.goals.evidence.collect import EvidenceCollector
from streamproc.goals.partitions import GoalPartitions
from streamproc.goals.responses import GoalStatus, goal_status
from streamproc.goals.tracks import load_track
from streamproc.model.edges import EdgeChange
from streamproc.model.lanes import GRAPH_LANE
from streamproc.model.records import BUFFERED, PROCESSED, REPLAY, Record
from streamproc.queries.base import Answers, Query, ask_lanes
from streamproc.queries.datasets.health import health_of
from streamproc.queries.graph.trace import Direction, Node
from streamproc.queries.graph.traversal import traverse
from streamproc.queries.graph.view import GraphView
from streamproc.state.folder import open_database
from streamproc.state.rocks import Database

A = TypeVar("A")

_OP_COLOURS = {"add": "green", "update": "yellow", "remove": "red"}
_OUTCOME_WORDS = {
    BUFFERED: faint("buffered"),
    PROCESSED: style("assembled", fg="green"),
    REPLAY: style("replay, dropped", fg="yellow"),
}


@click.command()
@click.option("--serve", is_flag=True, help="Then serve the page on the examples, until Ctrl-C.")
@port_option
@state_option(required=False)
def demo(state: Path | None, serve: bool, port: int) -> None:
    """Run the pipeline on bundled examples.

    With --state, the graph is kept for the other commands to explore.
    """
    has_port = click.get_current_context().get_parameter_source("port") != ParameterSource.DEFAULT
    if has_port and not serve:
        raise CommandError("--port needs --serve", WRONG_USAGE)
    # The walkthrough needs an empty state, whatever the state directory already has.
    with open_database() as database:
        walkthrough = _Walkthrough(database)
        lines = list(walkthrough.run())
        if state:
            _save_examples(walkthrough, state)
    click.echo("\n".join([*lines, ""]))
    if serve:
        _serve(walkthrough, state, port)
    else:
        click.echo("\n".join(_suggestions(state)))


class _Walkthrough:
    """Processes the examples step by step on an empty database, and describes what happens."""

    config = CONFIG

    def __init__(self, database: Database) -> None:
        self.graph = GraphView(database.lane(GRAPH_LANE))
        self._database = database
        self.records: list[Record] = []
        """All that were processed, for building the same graph in another database."""
        self._results: list[Result] = []
        self._runtime = Runtime(database, CONFIG, self._results.append)

    def run(self) -> Iterator[str]:
        """Take each step, and yield the lines that show it."""
        yield style("streamproc demo", bold=True) + ": the real pipeline, on a small shop's lineage"

        yield from _heading("1. Flink, Spark and Hive report lineage, each in its own format")
        for path in ENGINE_FILES:
            yield from self._read(path)

        yield from _heading("2. A view topic brings sliced events from two upstream partitions")
        yield from self._read_view_topic()

        yield from _heading("3. The next day Hive runs its jobs again. Only what changed leaves")
        yield from self._read(RERUN_FILE)

        yield from _heading("4. A dbt project and a PostgreSQL log add the lineage in their SQL")
        for path in SQL_SOURCES:
            yield from self._read(path)

        yield from _heading("5. One graph: Spark's S3 paths have become Hive's tables")
        yield from self._tree(Node(FIRST_TOPIC), "downstream")

        yield from _heading("6. Where does the board's revenue figure come from?")
        yield from self._tree(TRACED_COLUMN, "upstream")

        yield ""
        yield from totals_lines(self._runtime.totals)

        yield from _heading("7. An hourly job writes clicks. Is 3 March complete?")
        self._process(list(click_writes()))
        yield from status_lines(asyncio.run(self._readiness("day_complete", "dt=20250303")), "  ")

        yield from _heading("8. Last night a job failed. Is the revenue table sound?")
        self._process(list(customer_syncs(datetime.now(UTC))))
        health = asyncio.run(health_of(self, SHOWN_TABLE, None))
        yield from (line and f"  {line}" for line in health_lines(health))

    async def ask(self, query: Query[A]) -> Answers[A]:
        return ask_lanes(query, self._database.lane_names(), self._database, self.config)

    async def _readiness(self, goal: str, witness: str) -> GoalStatus:
        track = load_track(TRACKS / "clicks.toml")
        roots = GoalPartitions(track, track.goal(goal)).parse(witness)
        return goal_status(track, await EvidenceCollector(track, self.ask, None).assess(roots))

    def _read(self, path: Path) -> Iterator[str]:
        items = read_paths([str(path)], CONFIG.limits)
        records = [item for item in items if isinstance(item, Record)]
        changes, _ = self._process(records)
        total = changes_line(Counter(change.op for change in changes))
        counts = f"({counted(len(records), 'record')}, {total})"
        yield f"  {path.name} {faint(counts)}"
        yield from (f"    {_change_label(change)}" for change in changes)

    def _read_view_topic(self) -> Iterator[str]:
        yield faint("  offset  from upstream          slice   outcome")
        for record in view_topic():
            changes, outcome = self._process([record])
            headers = dict(record.headers)
            position = read_position(headers)
            chunk = read_chunk_header(headers)
            assert position and chunk
            upstream = f"partition {position.upstream.partition}, offset {position.offset}"
            place = f"  {record.offset:>6}  {upstream:<22} {chunk.index + 1} of {chunk.count}"
            yield f"{place}  {_OUTCOME_WORDS.get(outcome, outcome)}"
            yield from (f"          {_change_label(change)}" for change in changes)

    def _process(self, records: list[Record]) -> tuple[list[EdgeChange], str]:
        """Process one batch, and return its edge changes and its most common outcome."""
        self.records += records
        self._results.clear()
        self._runtime.process(records)
        changes = [change for result in self._results for change in result.changes]
        return changes, self._results[0].outcomes.most_common(1)[0][0]

    def _tree(self, root: Node, direction: Direction) -> Iterator[str]:
        trace = traverse(self.graph, root, direction, CONFIG.limits.traversal_nodes)
        return (f"  {line}" for line in tree_lines(trace))


def _heading(text: str) -> Iterable[str]:
    return "", style(text, fg="blue", bold=True)


def _change_label(change: EdgeChange) -> str:
    edge = change.edge
    op = style(f"{change.op:<6}", fg=_OP_COLOURS[change.op])
    links = faint(f"  {counted(len(edge.columns), 'column link')}") if edge.columns else ""
    return f"{op} {edge.source.name} → {edge.target.name}{links}"


def _save_examples(walkthrough: _Walkthrough, state: Path) -> None:
    """Build the examples' graph in a state directory, unless that has other lineage or rules."""
    with open_database(state) as database:
        examples = set(walkthrough.graph.datasets())
        kept = GraphView(database.lane(GRAPH_LANE))
        if kept.rules() != CONFIG.naming or not examples.issuperset(kept.datasets()):
            raise CommandError(
                f"{state} holds other lineage or rules, which the examples must not mix with; "
                "name a new folder with --state",
                WRONG_USAGE,
            )
        Runtime(database, CONFIG, deliver=lambda _: None).run(walkthrough.records)


def _serve(walkthrough: _Walkthrough, state: Path | None, port: int) -> None:
    query = urlencode({"ns": SHOWN_TABLE.namespace, "name": SHOWN_TABLE.name})
    url = f"http://{CONFIG.web.bind}:{port}/#/lineage?{query}"

    def announce() -> None:
        click.echo(f"Serving the page, until Ctrl-C:\n  {style(url, bold=True)}")
        if sys.stdout.isatty():
            # With some browsers the call returns only when they close, so it must not block.
            Thread(target=webbrowser.open, args=(url,), daemon=True).start()

    start_logging(CONFIG, logging.WARNING)
    with open_database(state) as database:
        if not state:
            Runtime(database, CONFIG, deliver=lambda _: None).run(walkthrough.records)
        # The view topic is made up, so there is no broker to read it from.
        serve_state(CONFIG, database, lambda _: None, port, kafka=False, on_listening=announce)


def _suggestions(state: Path | None) -> Iterator[str]:
    if state:
        yield "The graph is kept. Try:"
        commands = [
            ("health", "--state", state),
            ("describe", CUSTOMERS.name, "--state", state),
            ("audit", "--tag", "pii", "--state", state),
            ("upstream", TRACED_COLUMN.dataset.name, "--state", state),
            ("downstream", "sales.orders", "--column", "amount", "--state", state),
            ("edges", "--state", state),
        ]
    else:
        yield "Next, keep this graph to explore it, or read your own logs and events:"
        commands = [("demo", "--state", "demo-state"), ("run", "PATH", "--state", "state")]
    yield from (f"  {command_line(*command)}" for command in commands)
    yield "Or see it, and the incident, in a browser:"
    state_arguments = ("--state", state) if state else ()
    yield f"  {command_line('demo', '--serve', *state_arguments)}"
