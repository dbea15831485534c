"""Splits an edge back into what each of its jobs claims."""

from collections import defaultdict

from msgspec import Struct

from streamproc.model.claims import Claim, ClaimedInput, LinkOrigin
from streamproc.model.datasets import Dataset, Job, Link, merge_links
from streamproc.model.messages import RunInfo
from streamproc.stages.graph.claim_reader import ClaimReader
from streamproc.state.tables import State


class EdgeJob(Struct, frozen=True):
    """One job's share of an edge: the links that it claims, and the run that they come from."""

    job: Job
    links: tuple[Link, ...]
    run_info: RunInfo
    sources: tuple[Dataset, ...]
    """The names by which the run read the edge's source, before they were resolved."""
    target: Dataset
    """The name by which the run wrote the edge's target."""
    first_seen_ms: int
    last_seen_ms: int | None
    unexplained: tuple[str, ...]
    """The columns of the target's schema for which the job gives no source."""
    from_sql: bool = False
    """Its SQL says what it uses of the source. With no links, that is no column at all."""
    unresolved: bool = False
    """Its SQL may use more of the source than its links say."""
    links_by_origin: tuple[tuple[LinkOrigin, tuple[Link, ...]], ...] = ()
    selected_only: bool = False
    """Its links may leave out the columns that only choose rows."""

    def origins(self) -> dict[Link, tuple[LinkOrigin, ...]]:
        """What gave each link. Empty unless SQL names the source, since the event then gave all."""
        found: dict[Link, set[LinkOrigin]] = defaultdict(set)
        for origin, links in self.links_by_origin if self.from_sql else ():
            for link in links:
                found[link].add(origin)
        return {link: tuple(sorted(origins)) for link, origins in found.items()}

    @property
    def may_use_any_column(self) -> bool:
        return self.unresolved or not (self.links or self.from_sql)

    @property
    def last_run_ms(self) -> int | None:
        return None if self.run_info.time_us is None else self.run_info.time_us // 1000

    def ran_since(self, since_ms: int | None) -> bool:
        """Whether the job has run since then. A run with no time counts, as it may have."""
        return since_ms is None or self.last_run_ms is None or self.last_run_ms >= since_ms

    def is_active_since(self, since_ms: int | None) -> bool:
        """Whether the job has run since then, or streams and so may still be running."""
        return self.ran_since(since_ms) or self.run_info.ongoing


def edge_jobs_into(
    state: State, target: Dataset, jobs: list[Job] | None = None
) -> dict[Dataset, list[EdgeJob]]:
    """Return, for each source of a target, a share for each live claim that has that source.

    With `jobs`, only their claims are read, by `ClaimReader.live_of_jobs`.
    """
    claims = ClaimReader(state)
    by_source: dict[Dataset, list[EdgeJob]] = defaultdict(list)
    for indexed, claim in (
        claims.live(target) if jobs is None else claims.live_of_jobs(target, jobs)
    ):
        origins = _origins(claim)
        unresolved = set(claim.sql.unresolved if claim.sql else ())
        omits_row_columns = claim.omits_row_columns
        inputs: dict[Dataset, dict[ClaimedInput, tuple[Link, ...]]] = defaultdict(dict)
        for claimed, resolved in claims.resolved_inputs(claim):
            inputs[resolved.source][claimed] = resolved.links
        for source, own in inputs.items():
            by_origin = tuple(
                (origin, links) for each, links in own.items() for origin in origins[each]
            )
            from_sql = any(origin != "event" for origin, _ in by_origin)
            share = EdgeJob(
                job=claim.job,
                links=merge_links(link for links in own.values() for link in links),
                run_info=indexed.run_info,
                sources=tuple(sorted({each.source.dataset for each in own})),
                target=claim.target.dataset,
                first_seen_ms=indexed.first_seen_ms,
                last_seen_ms=indexed.last_seen_ms,
                unexplained=claim.unexplained,
                from_sql=from_sql,
                unresolved=any(each.source in unresolved for each in own),
                links_by_origin=by_origin,
                selected_only=omits_row_columns and not from_sql and any(own.values()),
            )
            by_source[source].append(share)
    return by_source


def _origins(claim: Claim) -> dict[ClaimedInput, list[LinkOrigin]]:
    if claim.sql is None:
        return defaultdict(lambda: ["event"])
    origins = defaultdict(list)
    for each, origin in zip(claim.inputs, claim.sql.origins, strict=True):
        origins[each].append(origin)
    return origins
