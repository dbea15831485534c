"""Which of a job's writes to one target count together: those of one parent run.

A Spark application gives each of its writes to a table a run of its own, under one job name. So
does Airflow with the instances of a mapped task, and Hive with the statements of a session.
"""

from collections.abc import Iterable, Sequence
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from streamproc.model.claims import Claim, ClaimedInput, ClaimedSql
from streamproc.model.digests import digest_of
from streamproc.model.messages import RunInfo
from streamproc.stages.sql_claims import bound_claim

MAX_WRITES = 500
"""How many of a slot's newest candidates are looked at."""

_MAX_PARENTS = 3
"""Parent runs may overlap, as in a backfill. The search ends at the first run of yet another."""

UNFINISHED_MS = 6 * 3_600_000
"""For this long after a write, its parent run may still be going to make the others."""


class CandidateClaim(Struct, frozen=True, array_like=True, gc=False):
    """One run's claim on a slot."""

    run_info: RunInfo
    digest: bytes
    """Of the claim, which is stored apart."""

    def has_key_of(self, other: "CandidateClaim | None") -> bool:
        """Whether both are one claim of one run. They may differ in their partitions."""
        return other is not None and self.key == other.key

    @property
    def key(self) -> bytes:
        # The digest lets a run add its revised claim before it retracts the old one.
        return self.run_info.rank + self.digest


def recent_writes(newest_first: Iterable[CandidateClaim]) -> list[CandidateClaim]:
    """The candidates that `counting_writes` needs, without those that a newer one repeats."""
    found: dict[tuple[str, bytes, str], CandidateClaim] = {}
    parents: set[str] = set()
    for each in islice(newest_first, MAX_WRITES):
        parent = each.run_info.parent
        parents.add(parent)
        found.setdefault((parent, each.digest, each.run_info.mode), each)
        if not parent or len(parents) > _MAX_PARENTS:
            break
    return list(found.values())


def counting_writes(
    recent: Sequence[CandidateClaim], now_ms: int
) -> tuple[list[CandidateClaim], int | None]:
    """The writes of the newest parent run, and the time until which others count with them.

    While it has made fewer writes than the parent run before it, those of that one count too. Else
    each rerun's first write would remove edges that its later ones bring back.
    """
    newest = recent[0].run_info
    own = _writes_of(newest.parent, recent, newest)
    others = (each.run_info.parent for each in recent if each.run_info.parent != newest.parent)
    previous = _writes_of(next(others, ""), recent, newest)
    until_ms = (newest.time_us or 0) // 1000 + UNFINISHED_MS
    if len(own) < len(previous) and now_ms < until_ms:
        return list((previous | own).values()), until_ms
    return list(own.values()), None


def _writes_of(
    parent: str, recent: Iterable[CandidateClaim], newest: RunInfo
) -> dict[bytes, CandidateClaim]:
    """By digest: back to the last one that created or replaced the target.

    An overwrite may be of partitions that it does not name, and a notebook's parent run is its
    cluster, which outlasts it. In both cases only a long pause tells a rerun from the next write.
    """
    writes = {}
    ends_at_pause = bool(newest.run_context and newest.run_context.notebook)
    later_us = 0
    for each in recent:
        run = each.run_info
        if run.parent != parent:
            continue
        if ends_at_pause and later_us - (run.time_us or later_us) > UNFINISHED_MS * 1000:
            break
        writes[each.digest] = each
        if run.mode not in ("", "overwrites"):
            break
        ends_at_pause |= run.mode == "overwrites"
        later_us = run.time_us or 0
    return writes


def as_one(winner: CandidateClaim, writes: Sequence[CandidateClaim]) -> CandidateClaim:
    """What stands for several writes. Its digest is equal whenever their claims are."""
    mode = max(each.run_info.mode for each in writes)
    digest = digest_of(sorted(each.digest for each in writes))
    return CandidateClaim(replace(winner.run_info, mode=mode), digest)


def joined_claim(claims: Sequence[Claim]) -> Claim:
    """One claim with the inputs of all."""
    claims = sorted(claims, key=lambda each: each.digest)
    tables = {table for each in claims for table in each.target.tables}
    joined = replace(
        claims[0],
        target=replace(claims[0].target, tables=tuple(sorted(tables))),
        inputs=tuple(sorted({each for claim in claims for each in _reported(claim)})),
        unexplained=tuple(sorted({name for each in claims for name in each.unexplained})),
    )
    sqls = [each.sql for each in claims if each.sql]
    if not sqls:
        return joined
    statements = tuple(dict.fromkeys(each for sql in sqls for each in sql.statements))
    if len(sqls) == len(claims) and not any(sql.completes for sql in sqls):
        reported = tuple(sorted({each for sql in sqls for each in sql.reported}))
        return bound_claim(replace(joined, sql=ClaimedSql(statements, reported)))
    return bound_claim(replace(joined, sql=ClaimedSql(statements, joined.inputs, completes=True)))


def _reported(claim: Claim) -> Iterable[ClaimedInput]:
    """The inputs that its event gave, and that its SQL has not replaced."""
    if claim.sql is None:
        return claim.inputs
    origins = zip(claim.inputs, claim.sql.origins, strict=True)
    return (each for each, origin in origins if origin == "event")
