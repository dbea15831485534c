"""The jobs that write what is checked, and that a drop would make fail unless they change first.

They do not change the verdict: every table has a writer, so nothing would ever be safe.
"""

from streamproc.checks.findings import Writer
from streamproc.model.claims import Claim
from streamproc.model.datasets import columns_overlap
from streamproc.queries.graph.trace import Node
from streamproc.queries.graph.view import GraphView
from streamproc.stages.graph.claim_reader import ClaimReader

_MAX_LISTED = 20


def writers_of(graph: GraphView, root: Node, since_ms: int | None) -> tuple[list[Writer], int]:
    """The latest writers since that time and since the table's last drop, and how many more."""
    claims = ClaimReader(graph.state())
    slots = sorted(
        claims.slots_on(root.dataset), key=lambda row: (-(row[1].run_info.time_us or 0), row[0])
    )
    dropped_us = max((each.run_info.time_us or 0 for _, each in slots if each.dropped), default=0)
    from_us = max(dropped_us, (since_ms or 0) * 1000)
    latest: dict[bytes, tuple[bytes, int | None]] = {}
    for slot, indexed in slots:
        run = indexed.run_info
        if indexed.dropped or claims.retirement_over(indexed):
            continue
        if run.time_us is None or run.time_us >= from_us or run.ongoing:
            latest.setdefault(indexed.claimant, (slot, run.time_us and run.time_us // 1000))
    writers = []
    for slot, time_ms in list(latest.values())[:_MAX_LISTED]:
        claim = claims.claim_in(slot)
        if not graph.counts_job(claim.job):
            continue
        writers.append(Writer(claim.job, time_ms, not root.column or _names(claim, root.column)))
    return writers, max(0, len(latest) - _MAX_LISTED)


def _names(claim: Claim, column: str) -> bool:
    linked = (link.target for each in claim.inputs for link in each.links)
    return any(columns_overlap(column, name) for name in (*linked, *claim.unexplained) if name)
