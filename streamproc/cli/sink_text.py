"""A sink's status for people."""

from collections.abc import Iterator

from click import style

from streamproc.cli.text import counted, printable
from streamproc.model.times import moment
from streamproc.sinks.delivery.status import SinkStatus

_COLOURS = {"up to date": "green", "paused": "red", "retrying": "yellow", "braked": "yellow"}


def sink_lines(sink: SinkStatus, past_errors: bool = True) -> Iterator[str]:
    progress = sink.progress
    facts = [style(sink.phase, fg=_COLOURS.get(sink.phase)), f"backlog {sink.backlog:,}"]
    facts.append(f"{counted(progress.items, 'item')}")
    yield style(f"Sink {sink.name}: ", bold=True) + ", ".join(facts)
    if progress.braked:
        why = (
            "this state did not write them all"
            if progress.holds_orphans
            else "it is over max_removals"
        )
        yield (
            f"  The removal of {counted(progress.held_edges, 'edge')} is held, as {why}. "
            f"`sinks plan` lists them, and `sinks confirm {sink.name}` lets them go."
        )
    if progress.withdrawn:
        yield f"  It sends nothing new until `sinks resume {sink.name}`."
    if progress.error and (past_errors or progress.trouble):
        yield printable(f"  Last error, at {moment(progress.error_ms)}: {progress.error}")
    if progress.refused:
        refused = counted(progress.refused, "dataset")
        yield f"  It refused the lineage of {refused}; `sinks repair` tries again:"
        yield from (printable(f"    {each.target}: {each.message}") for each in sink.refusals)
