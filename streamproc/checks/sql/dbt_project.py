"""What a new manifest says beyond its SQL: the nodes that have none, and those that are gone."""

from collections.abc import Iterator

from streamproc.checks.sql.consumers import Consumer
from streamproc.checks.sql.rehearsal import Rehearsal
from streamproc.checks.sql.scripts import ChangedScript
from streamproc.checks.sql.tables import ANY_COLUMN, ROWS, Cause
from streamproc.model.datasets import Dataset, Job

_READER_KINDS = ("test", "exposure", "semantic_model", "analysis", "operation")


class DbtProject:
    """The nodes of a manifest, which take the place of all the stored jobs of its packages."""

    def __init__(self, scripts: list[ChangedScript], removed: list[ChangedScript]) -> None:
        self._scripts = [each for each in scripts if each.node]
        self._removed = removed
        self._packages = {_package(each.job) for each in self._scripts}
        # Of a node with no SQL, what its last run used is the best that is known.
        self._uncompiled = {each.job.name for each in self._scripts if not each.edits}

    def replaces(self, job: Job) -> bool:
        is_own = job.engine == "dbt" and _package(job) in self._packages
        return is_own and job.name not in self._uncompiled

    def changes(
        self, rehearsal: Rehearsal, has_old_manifest: bool
    ) -> Iterator[tuple[Dataset, str, Cause]]:
        """Each table, what differs in it, and why. It also adds the nodes' uses with no SQL."""
        node_of = rehearsal.after.node
        for script in self._scripts:
            target = script.target and node_of(script.target)
            named = {name for _, e in script.edits if e.statement for name in e.statement.sources}
            for parent in map(node_of, sorted(set(script.parents) - named)):
                if script.edits or all(
                    each.job.name != script.job.name for each in rehearsal.users(parent)
                ):
                    rehearsal.add(Consumer(script.job, target, (parent,), may_use_any=True))
            node, old = script.node, script.old_node
            if target and node and old and node.settings != old.settings:
                doubt = f"the settings by which {script.job.name} keeps its rows have changed"
                yield target, ANY_COLUMN, _not_understood(script, target, doubt)
            elif target and node and (not script.edits or (node.settings and not old)):
                checksums = {each.run_id for each in rehearsal.stored.writers(target)}
                if script.old_node:
                    checksums = {script.old_node.checksum[:12]}
                elif claim := rehearsal.graph.latest_claim(target):
                    checksums.add(claim.run_info.run_id)
                if node.checksum[:12] not in checksums:
                    doubt = f"{script.job.name} has no compiled SQL, and its file may have changed"
                    if script.edits:
                        doubt = f"the settings of {script.job.name} may have changed"
                    yield target, ANY_COLUMN, _not_understood(script, target, doubt)
        built = {node_of(each.target) for each in self._scripts if each.target}
        gone = {node_of(each.target): each.path for each in self._removed if each.target}
        if not has_old_manifest:
            tables = built | {node_of(name) for each in self._scripts for name in each.parents}
            for each in (user for node in sorted(tables) for user in rehearsal.stored.users(node)):
                if each.target and self.replaces(each.job) and not each.job.name.endswith("#hooks"):
                    gone[each.target] = each.job.name
        for table, path in gone.items():
            if table not in built:  # dbt leaves the table, which goes stale
                yield table, ROWS, Cause("model removed", path, 1, None, (table,))


def _not_understood(script: ChangedScript, target: Dataset, doubt: str) -> Cause:
    return Cause("not understood", script.path, 1, None, (target,), doubt)


def _package(job: Job) -> str:
    first, *rest = job.name.split(".")
    return rest[0] if first in _READER_KINDS and rest else first
