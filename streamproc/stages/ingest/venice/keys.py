"""Which keys of a lineage store have a value, so that a resync can withdraw those that are gone."""

from collections.abc import Iterator
from itertools import islice

from msgspec import Struct

from streamproc.stages.ingest.venice.versions import Generation
from streamproc.state.store import KeyValueStore
from streamproc.state.tables import State, Table

_MAX_SWEPT_PER_BATCH = 2_000


class KeySweep(Struct, array_like=True):
    """A scan for keys last put in a generation below `before`. Each batch resumes at `start`."""

    before: Generation
    start: bytes = b""


_KEYS = Table("venice-key", tuple[int, int], on_rebuild="merge")
"""By claimant: the generation of its last put. A rebuild may restore the claims of any of them."""

_SWEEP = Table("venice-sweep", KeySweep, on_rebuild="clear")


def forget_generations(store: KeyValueStore) -> Iterator[tuple[bytes, bytes | None]]:
    """The changes that put every key before all generations, which a rebuild numbers anew."""
    for claimant in State(store).keys(_KEYS):
        state = State(store)  # one for each row, so that the lane is never in memory whole
        state[_KEYS].put(claimant, (-1, 0))
        yield from state.changes().items()


class LineageKeys:
    """Tracks the generation in which each key was last put.

    A new version has no delete for a key that it lacks. But a resync puts every live key again, so
    afterwards a key of an older generation is known to be gone.
    """

    def __init__(self, state: State) -> None:
        self._keys = state[_KEYS]
        self._sweep = state[_SWEEP]

    def put(self, claimant: bytes, generation: Generation) -> None:
        known = self._keys.get(claimant)
        if known is None or known < generation:
            self._keys.put(claimant, generation)

    def delete(self, claimant: bytes, generation: Generation) -> None:
        known = self._keys.get(claimant)
        if known is not None and known <= generation:
            self._keys.delete(claimant)

    def begin_sweep(self, before: Generation) -> None:
        self._sweep.put(b"", KeySweep(before))

    @property
    def sweeping(self) -> bool:
        return self._sweep.get(b"") is not None

    def sweep(self) -> list[tuple[bytes, Generation]]:
        """Remove the next stale keys. Returns each claimant with the generation that lacks it."""
        sweep = self._sweep.get(b"")
        if sweep is None:
            return []
        rows = list(islice(self._keys.scan(start=sweep.start), _MAX_SWEPT_PER_BATCH + 1))
        if len(rows) > _MAX_SWEPT_PER_BATCH:
            self._sweep.put(b"", KeySweep(sweep.before, rows.pop()[0]))
        else:
            self._sweep.delete(b"")
        stale = [claimant for claimant, generation in rows if generation < sweep.before]
        for claimant in stale:
            self._keys.delete(claimant)
        return [(claimant, sweep.before) for claimant in stale]
