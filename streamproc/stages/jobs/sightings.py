"""Tells the graph of every run's claims, even late ones, so that it can answer for a past time."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from streamproc.model.claims import Claim
from streamproc.model.messages import RunInfo
from streamproc.model.sightings import Sighting, encode_sightings
from streamproc.stages.jobs.parent_runs import CandidateClaim
from streamproc.state.keys import text_key

_JOB = text_key("job")


def is_job(claimant: bytes) -> bool:
    """Any other claimant makes upserts."""
    return claimant.startswith(_JOB)


class Sightings:
    """Collects one batch's sightings, by slot key."""

    def __init__(self, now_ms: int) -> None:
        self._now_us = now_ms * 1000
        self._of_slot: dict[bytes, list[Sighting]] = defaultdict(list)
        self._claims: dict[bytes, dict[bytes, Claim]] = defaultdict(dict)

    def add(
        self, key: bytes, runs: Iterable[RunInfo], claim: Claim, *, from_start: bool = False
    ) -> None:
        """With `from_start`, each run counted from its first event, as a streaming one does."""
        sightings, digest = self._of_slot[key], claim.digest
        for each in runs:
            run = replace(each, partitions=()) if each.partitions else each
            # An upsert with no time is dated by its arrival, as a delete must be.
            at_us = run.time_us or (0 if is_job(key) else self._now_us)
            sightings.append(Sighting(at_us, run, digest))
            if from_start and run.started_us:
                sightings.append(Sighting(run.started_us, run, digest))
        self._claims[key][digest] = claim

    def retract(self, key: bytes, candidate: CandidateClaim) -> None:
        run = replace(candidate.run_info, partitions=())
        for at_us in {run.time_us or 0, run.started_us or run.time_us or 0}:
            self._of_slot[key].append(Sighting(at_us, run, candidate.digest, retracted=True))

    def end(self, key: bytes, upsert: RunInfo) -> None:
        self._of_slot[key].append(Sighting(upsert.time_us or self._now_us, upsert, b""))

    def has(self, key: bytes, digest: bytes) -> bool:
        return digest in self._claims[key]

    def take(self, key: bytes, known: Sequence[bytes]) -> tuple[bytes, tuple[Claim, ...]]:
        """A slot's encoded sightings, and those of their claims whose digests are not `known`."""
        if (sightings := self._of_slot.get(key)) is None:
            return b"", ()
        new = [claim for digest, claim in self._claims[key].items() if digest not in known]
        return encode_sightings(sightings), tuple(new)
