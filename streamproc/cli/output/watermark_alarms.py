"""A source's watermark alarms in `status`, with the rewind that recovers its records."""

from collections.abc import Iterator
from pathlib import Path

from click import style

from streamproc.cli.options import config_path
from streamproc.cli.output.text import command_line, counted, printable, quoted
from streamproc.envelopes.headers import EPOCH
from streamproc.queries.status.sources import SourceStatus
from streamproc.queries.status.summary import DeploymentStatus


def rewind_command(state: Path | None, found: DeploymentStatus) -> str:
    """Begin a rewind of this deployment. A path that is not known here is left to a variable."""
    rewind = command_line("rewind")
    path = config_path()
    config = f" --config {quoted(str(path))}" if path else ""
    if found.worker_lanes or found.dead_letters is None:
        # With that variable, it would work on one worker's folder and not on the fleet.
        config = config or ' --config "${STREAMPROC_CONFIG:?}"'
        return f"env -u STREAMPROC_STATE {rewind}{config}"
    folder = quoted(str(state)) if state else '"${STREAMPROC_STATE:?}"'
    return f"{rewind} --state {folder}{config}"


def alarm_lines(source: SourceStatus, rewind: str) -> Iterator[str]:
    alarms = source.alarms
    if not alarms.count:
        return
    heading = style(counted(alarms.count, "watermark alarm"), fg="yellow")
    yield f"{heading}: the upstream seems to have been recreated, or to have sent a wrong offset"
    for watermark in alarms.first:
        effects = []
        if watermark.kept_after_restart:
            effects.append(f"{counted(watermark.kept_after_restart, 'record')} kept")
        if watermark.dropped_in_doubt:
            effects.append(f"{counted(watermark.dropped_in_doubt, 'record')} dropped")
        set_by = watermark.set_by
        yield printable(
            f"  {set_by.topic}:{set_by.partition}, upstream partition "
            f"{watermark.upstream.partition}: {' and '.join(effects)} at or below the watermark "
            f"{watermark.high[0]}"
        )
    if alarms.omitted:
        yield f"  and {alarms.omitted:,} more"
    if any(watermark.kept_after_restart for watermark in alarms.first):
        yield f"  Its replays pass until it has a new {EPOCH} or, in Venice, a resync."
    if command := source.recover_command(rewind):
        yield "  Unless the producer is replaying, stop processing and bring back what was dropped:"
        yield printable(f"    {command}")
