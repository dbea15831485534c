"""Which keys of a lineage store say something, so that a resync can withdraw those that left."""

from itertools import islice

from msgspec import Struct

from streamproc.stages.ingest.venice.versions import Generation
from streamproc.state.tables import State, Table

_SWEPT_PER_BATCH = 2_000


class Sweep(Struct, array_like=True):
    before: Generation
    start: bytes = b""


_KEYS = Table("venice-key", tuple[int, int], on_rebuild="clear")
"""By owner: the generation of its last put."""

_SWEEP = Table("venice-sweep", Sweep, on_rebuild="clear")


class LineageKeys:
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
        self._sweep.put(b"", Sweep(before))

    @property
    def sweeping(self) -> bool:
        return self._sweep.get(b"") is not None

    def sweep(self) -> list[tuple[bytes, Generation]]:
        """Some of the owners that a resync did not meet, each with the generation that lacks it."""
        if (sweep := self._sweep.get(b"")) is None:
            return []
        rows = list(islice(self._keys.scan(start=sweep.start), _SWEPT_PER_BATCH + 1))
        if len(rows) > _SWEPT_PER_BATCH:
            self._sweep.put(b"", Sweep(sweep.before, rows.pop()[0]))
        else:
            self._sweep.delete(b"")
        stale = [claimant for claimant, generation in rows if generation < sweep.before]
        for claimant in stale:
            self._keys.delete(claimant)
        return [(claimant, sweep.before) for claimant in stale]
