"""Where tracks and executions are."""

from pathlib import Path

from streamproc.config.section import Section
from streamproc.config.security import FileName


class Goals(Section, frozen=True):
    tracks: FileName | None = None
    runs: FileName | None = None

    def runs_folder(self, home: Path) -> Path:
        return Path(self.runs) if self.runs else home / "goal-runs"
