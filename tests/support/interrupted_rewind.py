"""Breaking a rewind off between two of its commits."""

from contextlib import contextmanager
from typing import NamedTuple

import pytest

from streamproc.operations.lanes.fleet import FleetLanes
from streamproc.operations.lanes.folder import Lanes


class Write(NamedTuple):
    lane: str
    emptied: bool


@contextmanager
def interrupted_after(commits):
    """Gives a list of the commits that were made."""
    written = []
    with pytest.MonkeyPatch.context() as patch:
        for kind in (Lanes, FleetLanes):

            async def write(self, name, changes, position, real=kind._write):
                if len(written) == commits:
                    raise OSError("the power failed")
                await real(self, name, changes, position)
                written.append(Write(name, None in changes.values()))

            patch.setattr(kind, "_write", write)
        yield written
