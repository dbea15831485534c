"""The `[goals]` table."""

from pathlib import Path

from streamproc.config.section import Section
from streamproc.config.security import FileName


class Goals(Section, frozen=True):
    """Where the files of goals are kept."""

    tracks: FileName | None = None
    """The folder of track files."""
    runs: FileName | None = None
    """The folder in which the runs of satisfiers are recorded."""

    def runs_folder(self, home: Path) -> Path:
        """The `runs` folder, which by default is in `home`."""
        return Path(self.runs) if self.runs else home / "goal-runs"
