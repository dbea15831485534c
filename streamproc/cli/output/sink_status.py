"""Words for the status of a sink, as `run`, `status` and `sinks` show it."""

from collections.abc import Iterator

from click import style

from streamproc.cli.output.text import counted, printable
from streamproc.model.times import format_time
from streamproc.sinks.delivery.lifecycle import SinkPhase
from streamproc.sinks.delivery.status import SinkStatus

_PHASE_COLOURS = {"up to date": "green", "paused": "red", "retrying": "yellow", "braked": "yellow"}


def not_configured_line(sink: SinkStatus) -> str:
    return (
        f"The catalog of {sink.name} keeps {counted(sink.progress.items, 'item')} that nothing "
        "updates. Put the sink back in --config to update or withdraw them."
    )


def sink_lines(sink: SinkStatus, *, past_errors: bool = True) -> Iterator[str]:
    """One line on a sink's state, and then whatever needs an operator, with the remedy.

    Without `past_errors`, its last error is shown only if it has not recovered since.
    """
    progress = sink.progress
    facts = [
        style(sink.phase, fg=_PHASE_COLOURS.get(sink.phase)),
        f"backlog {sink.backlog:,}",
        counted(progress.items, "item"),
    ]
    yield style(f"Sink {sink.name}: ", bold=True) + ", ".join(facts)
    if sink.phase is SinkPhase.NOT_CONFIGURED:
        yield f"  {not_configured_line(sink)}"
        return
    for destination, items in progress.left_behind.items():
        yield printable(
            f"  It has left {counted(items, 'item')} in {destination}. To remove them, point it "
            f"there again for `sinks withdraw {sink.name} --yes`, and afterwards run `sinks "
            f"resume`. If they may stay, run `sinks confirm {sink.name}`."
        )
    if progress.braked:
        why = (
            "this state did not write them all"
            if progress.holds_orphans
            else "it is over max_removals"
        )
        yield (
            f"  The removal of {counted(progress.held_edges, 'edge')} or details is held, "
            f"as {why}. "
            f"`sinks plan` lists them, and `sinks confirm {sink.name}` lets them go."
        )
    if progress.withdrawn:
        yield f"  It sends nothing new until `sinks resume {sink.name}`."
    if progress.error and (past_errors or progress.error_state):
        yield printable(f"  Last error, at {format_time(progress.error_ms)}: {progress.error}")
    if progress.refused:
        refused = counted(progress.refused, "dataset")
        yield f"  It refused the lineage of {refused}; `sinks repair` tries again:"
        yield from (printable(f"    {each.target}: {each.message}") for each in sink.refusals)
