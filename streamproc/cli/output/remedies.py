"""Remedies whose commands can be run as they are printed."""

import shlex
from pathlib import Path

from streamproc.cli.options import config_path
from streamproc.model.lanes import partition_of, source_id_of
from streamproc.state.store import FleetDataLost


def command_line(*arguments: object) -> str:
    """A command that has the running one's configuration, and works from any directory."""
    path = config_path()
    config = ("--config", path.absolute()) if path else ()
    return shlex.join(map(str, ("streamproc", *arguments, *config)))


def rewind_advice(cause: Exception, lane: str, state: Path | None = None) -> str:
    """For a lane that has lost its place in a source topic. A fleet's has no `state`."""
    where = ("--source", source_id_of(lane), "--partition", partition_of(lane))
    folder = ("--state", state.absolute()) if state else ()
    command = command_line("rewind", *where, "--to", "earliest", "--yes", *folder)
    return f"{cause}, or {'' if state else 'stop every worker and '}run: {command}"


def salvage_advice(lost: FleetDataLost, state: Path | None = None) -> str:
    """`state` is the directory of the worker that has found the loss."""
    folders = [state.absolute()] if state else []
    return (
        f"{lost}. Stop every worker, and keep their state directories, which may have the last "
        "copy of a lane. Add each one after `salvage`, and run: "
        f"{command_line('state', 'salvage', *folders, '--yes')}"
    )
