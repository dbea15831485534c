"""What goes to the graph from every event, whether or not its run completes or ranks highest."""

from collections.abc import Iterable

from streamproc.model.reports import Report, Symlink
from streamproc.stages.jobs.inference import lasting_symlinks


def symlinks_in(reports: Iterable[Report]) -> set[Symlink]:
    """Each under its own event's mounts. `Runs` adds those under the mounts of a whole run."""
    distinct = {report.facts.digest: report.facts for report in reports}
    return {link for facts in distinct.values() for link in lasting_symlinks(facts, facts.mounts)}
