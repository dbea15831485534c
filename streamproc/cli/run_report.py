"""What `streamproc run` says on stderr when it has read its input."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from click import style

from streamproc.cli.local_run import MAX_DEAD_LETTERS_SHOWN, MAX_NOTICES_SHOWN, ResultWriter
from streamproc.cli.options import config_path
from streamproc.cli.output.files import STDIN, DumpFile, is_read_from
from streamproc.cli.output.summary import breakdown, totals_lines
from streamproc.cli.output.text import command_line, counted, printable
from streamproc.embedded.results import Totals
from streamproc.embedded.runtime import Runtime
from streamproc.model.datasets import Dataset
from streamproc.model.reports import EMPTY_WRITE
from streamproc.queries.graph.view import GraphView
from streamproc.queries.status.hints import empty_writes_hint, unnamed_server_hints
from streamproc.stages.ingest.chunks import UNKNOWN_COUNT, Unfinished

_MAX_UNFINISHED_SHOWN = 5
_SUGGESTED_STATE = "state"


def report_lines(
    runtime: Runtime, writer: ResultWriter, graph: GraphView, state: Path | None
) -> Iterator[str]:
    """The counts, what became of the input that gave no edges, and any hints."""
    yield from totals_lines(runtime.totals)
    yield from _other_output_lines(runtime.totals, writer)
    yield from _unfinished_lines(runtime.unfinished(), keeps_state=writer.keeps_state)
    for hint in _hints(runtime.totals, graph):
        yield f"{style('Hint:', fg='yellow')} {printable(hint)}"


def next_query_line(graph: GraphView, last_target: Dataset | None, state: Path) -> str:
    """Suggest a query of the stored graph, if possible on the dataset that changed last."""
    return f"Next: {command_line(*_query_arguments(graph, last_target), '--state', state)}"


def nothing_kept_line(paths: Sequence[str], *, kafka: bool) -> str:
    """Suggest the same run again, with a state directory that is no part of its input."""
    state = Path(_SUGGESTED_STATE)
    if any(is_read_from(state, Path(path)) for path in paths):
        state = Path(f".{state}")
    arguments: list[str | Path] = [
        f"./{path}" if path.startswith("-") and Path(path) != STDIN else path for path in paths
    ]
    if kafka:
        arguments.append("--kafka")
    if config := config_path():
        arguments += ["--config", config]
    command = command_line("run", *arguments, "--state", state)
    return f"Nothing was kept. To keep the graph and query it: {command}"


def _other_output_lines(totals: Totals, writer: ResultWriter) -> Iterator[str]:
    if totals.forwarded:
        where = _where_written(writer.records_out, "--records-out")
        yield f"{counted(totals.forwarded, 'forwarded record')}; {where}"
    if writer.dead_letters:
        count = counted(writer.dead_letters, "dead letter") + breakdown(totals.dead_letters)
        if writer.dead_letters > MAX_DEAD_LETTERS_SHOWN:
            count += f", {writer.dead_letters - MAX_DEAD_LETTERS_SHOWN:,} not shown"
        yield f"{count}; {_where_written(writer.dead_letters_out, '--dead-letters-out')}"
    if writer.notices > MAX_NOTICES_SHOWN:
        yield f"{counted(writer.notices - MAX_NOTICES_SHOWN, 'more note')} on files not shown"
    if writer.unreadable_files:
        yield f"{counted(writer.unreadable_files, 'file')} could not be read in full"


def _where_written(dump: DumpFile | None, option: str) -> str:
    if dump:
        return printable(f"written to {dump.path}")
    return f"next time, {option} FILE saves a dump"


def _unfinished_lines(unfinished: Iterator[Unfinished], *, keeps_state: bool) -> Iterator[str]:
    shown = list(islice(unfinished, _MAX_UNFINISHED_SHOWN))
    if not shown:
        return
    count = counted(len(shown) + sum(1 for _ in unfinished), "chunked record")
    outcome = "kept for a later run" if keeps_state else "not kept"
    yield f"{count} still waiting for slices, {outcome}:"
    for record in shown:
        if record.count == UNKNOWN_COUNT:
            received = "a chunk with no manifest"
        else:
            received = f"{record.have:,} of {record.count:,} slices"
        yield printable(f"  {record.origin}: {received}")


def _hints(totals: Totals, graph: GraphView) -> Iterator[str]:
    if count := totals.notes[EMPTY_WRITE]:
        yield empty_writes_hint(count)
    yield from unnamed_server_hints(graph)


def _query_arguments(graph: GraphView, dataset: Dataset | None) -> list[str]:
    if dataset is None or next(graph.edges_into(dataset), None) is None:
        return ["edges"]
    if dataset.name.startswith("-") or not str(dataset).isprintable():
        return ["edges"]  # the name could not be pasted into a command
    is_ambiguous = len(list(islice(graph.datasets_named(dataset.name), 2))) > 1
    if is_ambiguous:
        return ["upstream", dataset.name, "--namespace", dataset.namespace]
    return ["upstream", dataset.name]
