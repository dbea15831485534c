"""What some events would claim. The real stages process them, on a state that is thrown away."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from msgspec import Struct, field

from streamproc.config.settings import Config
from streamproc.model.dataset_facts import SchemaSeen
from streamproc.model.datasets import Dataset, Job
from streamproc.model.edges import Edge
from streamproc.model.messages import (
    Admitted,
    Claimed,
    GraphMessage,
    JobsMessage,
    Linked,
    Ranked,
    Replaced,
    Withdrawn,
)
from streamproc.model.records import DEAD_LETTER, FILE_PARTITION, DeadLetter, Origin, Record
from streamproc.model.reports import Report
from streamproc.queries.graph.edge_jobs import edge_jobs_into
from streamproc.queries.responses import DatasetJson, JobJson, LinkJson
from streamproc.runtime.venice_retry import with_answers
from streamproc.stages.contract import UNFILTERED, Output
from streamproc.stages.graph.stage import GraphStage
from streamproc.stages.ingest.stage import IngestStage
from streamproc.stages.jobs.expiry import Expiry
from streamproc.stages.jobs.stage import JobsStage
from streamproc.state.memory import MemoryStore, memory_state
from streamproc.state.tables import State


class WouldClaim(Struct):
    """The edges into one target that a job's events would make."""

    job: Job
    target: Dataset
    edges: list[Edge]
    unresolved: list[Dataset] = field(default_factory=list)
    """The sources of which its SQL may use more than the links say."""


class DryRunResult(Struct):
    """What would come of one event, or of all the events of one run."""

    events: list[Origin]
    run_id: str = ""
    claims: list[WouldClaim] = field(default_factory=list)
    reason: str | None = None
    """Why there are no claims."""
    rejected: bool = False
    """Whether the event would be a dead letter."""


class _EventGroup(Struct):
    """The events behind one result, as the ingest stage passed them on."""

    result: DryRunResult
    messages: list[Admitted | Replaced] = field(default_factory=list)
    ingest_note: str | None = None
    """What the ingest stage said of them, such as why a format found no lineage."""


def dry_run(
    items: Iterable[Record | DeadLetter], config: Config, now_ms: int
) -> list[DryRunResult]:
    """Say what each run, or each event that is in none, would claim if it were the only one.

    Only the symlinks and schemas of all the events count together, so that names resolve.
    """
    groups = _group_events(items, config, now_ms)
    jobs = JobsStage(config)
    outputs = [jobs.process(group.messages, memory_state(), now_ms).messages for group in groups]
    graph = _MemoryGraph(config, now_ms)
    graph.send([each for own in outputs for each in own if isinstance(each, Linked | SchemaSeen)])
    for group, messages in zip(groups, outputs, strict=True):
        claimed = [message for message in messages if isinstance(message, Claimed)]
        for message in claimed:
            group.result.claims += graph.try_claim(message)
        if group.messages and not group.result.claims:
            group.result.reason = _why_no_claim(
                group, claimed, Expiry(config.expiry_ms, graph.state, now_ms)
            )
    return [group.result for group in groups]


class _MemoryGraph:
    """The graph stage, on a state in memory."""

    def __init__(self, config: Config, now_ms: int) -> None:
        self.state = memory_state()
        self._stage = GraphStage(config)
        self._now_ms = now_ms

    def send(self, messages: Sequence[GraphMessage]) -> list[Edge]:
        """Process messages to the end, and return the edges that they add or update."""
        output = self._stage.process(messages, self.state, self._now_ms)
        changes = output.messages
        while output.more:
            output = self._stage.process((), self.state, self._now_ms)
            changes += output.messages
        return [change.edge for change in changes if change.op != "remove"]

    def try_claim(self, message: Claimed) -> list[WouldClaim]:
        """Return a claim's edges, and withdraw it so that the next claim finds an empty graph."""
        by_target = defaultdict(list)
        for edge in self.send([message]):
            by_target[edge.target].append(edge)
        claims = []
        for target, edges in by_target.items():
            shares = edge_jobs_into(self.state, target).items()
            unresolved = [source for source, own in shares if any(s.unresolved for s in own)]
            claims.append(WouldClaim(message.claim.job, target, edges, unresolved))
        self.send([Withdrawn(message.claimant, message.target)])
        return claims


def _group_events(
    items: Iterable[Record | DeadLetter], config: Config, now_ms: int
) -> list[_EventGroup]:
    """Put the events of each run together, in the order of their first."""
    groups: dict[object, _EventGroup] = {}
    for number, (origin, output) in enumerate(_ingested(items, config, now_ms)):
        output.forwarded += (each.record for each in output.messages if isinstance(each, Ranked))
        note = next((note for note in output.notes if note != UNFILTERED), None)
        messages = [each for each in output.messages if isinstance(each, Admitted | Replaced)]
        if output.outcomes[DEAD_LETTER] or output.forwarded or not messages:
            groups[number] = _EventGroup(_stopped_at_ingest(origin, output, note))
            continue
        for message in messages:
            key: object = number
            run_id = ""
            if isinstance(message, Admitted) and message.report.phase != "whole":
                run_id = message.report.run_id
                key = (message.claimant, run_id)
            group = groups.setdefault(key, _EventGroup(DryRunResult([], run_id)))
            group.messages.append(message)
            group.ingest_note = note or group.ingest_note
            if origin not in group.result.events[-1:]:
                group.result.events.append(origin)
    return list(groups.values())


def _stopped_at_ingest(
    origin: Origin, output: Output[JobsMessage], note: str | None
) -> DryRunResult:
    if output.outcomes[DEAD_LETTER]:
        dead_letter = output.dead_letters[0]
        reason = f"it would be a dead letter: {dead_letter.cause}: {dead_letter.message}"
        return DryRunResult([origin], reason=reason, rejected=True)
    if output.forwarded:
        reason = f'it would be forwarded to "{output.forwarded[0].topic}", and is not parsed'
    else:
        reason = ": ".join(filter(None, (*output.outcomes, note)))
    return DryRunResult([origin], reason=reason)


def _ingested(
    items: Iterable[Record | DeadLetter], config: Config, now_ms: int
) -> Iterator[tuple[Origin, Output[JobsMessage]]]:
    """Run each record through the ingest stage of its lane, in a batch of its own."""
    lanes: dict[tuple[str, int], tuple[IngestStage, MemoryStore]] = {}
    for item in items:
        if isinstance(item, DeadLetter):
            rejected = Output[JobsMessage](dead_letters=[item])
            rejected.outcomes[DEAD_LETTER] += 1
            yield Origin.of(item.record), rejected
            continue
        source = config.intake if item.partition == FILE_PARTITION else config.source_of(item.topic)
        lane = (source.id, item.partition)
        if lane not in lanes:
            lanes[lane] = IngestStage(config, source), MemoryStore()
        attempt = partial(_ingest, *lanes[lane], item, now_ms)
        yield Origin.of(item), with_answers(attempt, lambda _: None)


def _ingest(
    stage: IngestStage, store: MemoryStore, record: Record, now_ms: int
) -> Output[JobsMessage]:
    state = State(store)
    output = stage.process([record], state, now_ms)
    store.write(state.changes())
    return output


def _why_no_claim(group: _EventGroup, claimed: Sequence[Claimed], expiry: Expiry) -> str:
    reports: list[Report] = []
    for message in group.messages:
        reports += [message.report] if isinstance(message, Admitted) else message.reports
    phases = {report.phase for report in reports}
    streams = any(report.streaming for report in reports)
    times = [report.time_us for report in reports if report.time_us is not None]
    if not reports:
        return f"no lineage: {group.ingest_note or 'it withdraws what its key has said'}"
    if "failed" in phases and not streams:
        return "the run has failed"
    if not (streams or phases & {"complete", "whole", "unstated"}):
        return "the run has not completed"
    if times and expiry.has_expired(group.messages[0].source, max(times) // 1000):
        return "it has already expired: it is older than expire_after"
    if any(message.claim.inputs for message in claimed):
        return "no edge is left once names are resolved: it is a loop, or [naming] leaves it out"
    if any(report.withdraws for report in reports):
        return "it withdraws what earlier events said in the same facet"
    if any(message.claim.dropped for message in claimed):
        return "it drops its target, which keeps its edges and is shown as dropped"
    what = "its target has no sources" if claimed else "it writes nothing"
    return f"{what} ({group.ingest_note})" if group.ingest_note else what


class ClaimedSourceJson(DatasetJson, omit_defaults=True):
    """A source of a claim, with its links to the target."""

    columns: list[LinkJson]
    unresolved: bool = False


class WouldClaimJson(Struct):
    job: JobJson
    target: DatasetJson
    sources: list[ClaimedSourceJson]


class DryRunResultJson(Struct):
    """One line of `explain FILE --json`."""

    events: list[str]
    run: str | None
    claims: list[WouldClaimJson]
    reason: str | None


def result_json(result: DryRunResult) -> DryRunResultJson:
    return DryRunResultJson(
        events=[str(origin) for origin in result.events],
        run=result.run_id or None,
        claims=[_claim_json(claim) for claim in result.claims],
        reason=result.reason,
    )


def _claim_json(claim: WouldClaim) -> WouldClaimJson:
    sources = [
        ClaimedSourceJson(
            edge.source.namespace,
            edge.source.name,
            [LinkJson.of(link) for link in edge.columns],
            edge.source in claim.unresolved,
        )
        for edge in claim.edges
    ]
    return WouldClaimJson(JobJson.of(claim.job), DatasetJson.of(claim.target), sources)
