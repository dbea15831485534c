"""Finding the newest copy of a lane in workers' directories, or of its claims in the graph lane."""

from collections.abc import Iterator, Sequence

from streamproc.fleet.changelog.restore import CHANGELOG_ID_KEY, Changelog, stored_checkpoint
from streamproc.model.lanes import GRAPH_LANE, jobs_partition, partition_of
from streamproc.operations.lanes.folder import Lanes
from streamproc.stages.graph.claim_reader import CLAIMS, INDEXED_CLAIMS
from streamproc.stages.jobs.rebuild import save_claims
from streamproc.stages.jobs.saved import SavedClaim
from streamproc.stages.sql_claims import bound_claim
from streamproc.state.keys import target_in
from streamproc.state.rocks import Database
from streamproc.state.tables import State


def newest_copy(changelog: Changelog, folders: Sequence[Database]) -> tuple[Database, int] | None:
    """The directory whose copy is the latest, and when that copy was last known to be current."""
    copies = [
        (folder, checkpoint.current_ms)
        for folder in folders
        if (checkpoint := stored_checkpoint(folder, changelog))
        and folder.lane(changelog.lane).get(CHANGELOG_ID_KEY)
    ]
    return max(copies, key=lambda copy: copy[1], default=None)


async def load_copy(lane: str, folder: Database, into: Lanes) -> None:
    copy = Lanes(folder)
    await into.commit(lane, copy.rows(lane), copy.position(lane))


async def load_graph_claims(lane: str, count: int, lanes: Lanes) -> None:
    """Have one of `count` jobs lanes keep the claims that its rebuild cannot read again."""

    def claims() -> Iterator[SavedClaim]:
        graph = lanes.store(GRAPH_LANE)
        for slot, indexed in State(graph)[INDEXED_CLAIMS].scan():
            if jobs_partition(indexed.claimant, count) == partition_of(lane):
                claim = State(graph)[CLAIMS].get(slot)
                assert claim is not None, "a slot's two rows are written together"
                target = target_in(slot, indexed.claimant)
                yield SavedClaim(indexed.claimant, target, indexed.run_info, bound_claim(claim))

    await lanes.commit(lane, save_claims(lanes.store(lane), claims()))
