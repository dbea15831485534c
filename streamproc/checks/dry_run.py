"""What events would claim. The real stages work on them, on a state that is thrown away."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from msgspec import Struct, field

from streamproc.config.settings import Config
from streamproc.model.datasets import Dataset, Job
from streamproc.model.edges import Edge
from streamproc.model.messages import (
    Admitted,
    Claimed,
    GraphMessage,
    JobsMessage,
    Linked,
    Replaced,
    Withdrawn,
)
from streamproc.model.records import DEAD_LETTER, FILE_PARTITION, DeadLetter, Origin, Record
from streamproc.model.reports import Report
from streamproc.runtime.venice_retry import with_answers
from streamproc.stages.contract import UNFILTERED, Output
from streamproc.stages.graph.stage import GraphStage
from streamproc.stages.ingest.stage import IngestStage
from streamproc.stages.jobs.expiry import Expiry
from streamproc.stages.jobs.stage import JobsStage
from streamproc.state.memory import MemoryStore, memory_state
from streamproc.state.tables import State


class WouldClaim(Struct):
    job: Job
    target: Dataset
    edges: list[Edge]


class Explained(Struct):
    """One event, or all the events of one run."""

    events: list[Origin]
    run_id: str = ""
    claims: list[WouldClaim] = field(default_factory=list)
    reason: str | None = None
    """Why there are no claims."""
    rejected: bool = False


class _Group(Struct):
    explained: Explained
    messages: list[Admitted | Replaced] = field(default_factory=list)
    no_lineage: str | None = None


def explain_events(
    items: Iterable[Record | DeadLetter], config: Config, now_ms: int
) -> list[Explained]:
    groups = _grouped(items, config, now_ms)
    jobs, graph, state = JobsStage(config), GraphStage(config), memory_state()
    said = [jobs.process(group.messages, memory_state(), now_ms).messages for group in groups]

    def edges(messages: Sequence[GraphMessage]) -> list[Edge]:
        output = graph.process(messages, state, now_ms)
        changes = output.messages
        while output.more:
            changes += (output := graph.process((), state, now_ms)).messages
        return [change.edge for change in changes if change.op != "remove"]

    edges([message for messages in said for message in messages if isinstance(message, Linked)])
    for group, messages in zip(groups, said, strict=True):
        claimed = [message for message in messages if isinstance(message, Claimed)]
        for message in claimed:
            by_target = defaultdict(list)
            for edge in edges([message]):
                by_target[edge.target].append(edge)
            edges([Withdrawn(message.claimant, message.target)])
            job = message.claim.job
            group.explained.claims += [WouldClaim(job, *item) for item in by_target.items()]
        if group.messages and not group.explained.claims:
            group.explained.reason = _why_none(group, claimed, Expiry(config, state, now_ms))
    return [group.explained for group in groups]


def _grouped(items: Iterable[Record | DeadLetter], config: Config, now_ms: int) -> list[_Group]:
    groups: dict[object, _Group] = {}
    for number, (origin, output) in enumerate(_ingested(items, config, now_ms)):
        reason = next((note for note in output.notes if note != UNFILTERED), None)
        messages = [m for m in output.messages if isinstance(m, Admitted | Replaced)]
        if output.outcomes[DEAD_LETTER]:
            letter = output.dead_letters[0]
            reason = f"it would be a dead letter: {letter.cause}: {letter.message}"
            groups[number] = _Group(Explained([origin], reason=reason, rejected=True))
        elif output.forwarded:
            reason = f'it would be forwarded to "{output.forwarded[0].topic}", and is not parsed'
            groups[number] = _Group(Explained([origin], reason=reason))
        elif not messages:
            reason = ": ".join(filter(None, (*output.outcomes, reason)))
            groups[number] = _Group(Explained([origin], reason=reason))
        for message in () if number in groups else messages:
            run = None
            if isinstance(message, Admitted) and message.report.phase != "whole":
                run = (message.claimant, message.report.run_id)
            group = groups.setdefault(
                run or (number,), _Group(Explained([], run[1] if run else ""))
            )
            group.messages.append(message)
            group.no_lineage = reason or group.no_lineage
            if origin not in group.explained.events[-1:]:
                group.explained.events.append(origin)
    return list(groups.values())


def _ingested(
    items: Iterable[Record | DeadLetter], config: Config, now_ms: int
) -> Iterator[tuple[Origin, Output[JobsMessage]]]:
    lanes: dict[tuple[str, int], tuple[IngestStage, MemoryStore]] = {}
    for item in items:
        if isinstance(item, DeadLetter):
            refused = Output[JobsMessage](dead_letters=[item])
            refused.outcomes[DEAD_LETTER] += 1
            yield Origin.of(item.record), refused
            continue
        source = config.intake if item.partition == FILE_PARTITION else config.source_of(item.topic)
        if (lane := (source.id, item.partition)) not in lanes:
            lanes[lane] = IngestStage(config, source), MemoryStore()
        attempt = partial(_ingest, *lanes[lane], item, now_ms)
        yield Origin.of(item), with_answers(attempt, lambda _: None)


def _ingest(
    stage: IngestStage, store: MemoryStore, record: Record, now_ms: int
) -> Output[JobsMessage]:
    output = stage.process([record], state := State(store), now_ms)
    store.write(state.changes())
    return output


def _why_none(group: _Group, claimed: Sequence[Claimed], expiry: Expiry) -> str:
    reports: list[Report] = []
    for message in group.messages:
        reports += [message.report] if isinstance(message, Admitted) else message.reports
    phases, streams = {r.phase for r in reports}, any(r.streaming for r in reports)
    times = [report.time_us for report in reports if report.time_us is not None]
    if not reports:
        return f"no lineage: {group.no_lineage or 'it withdraws what its key has said'}"
    if "failed" in phases and not streams:
        return "the run has failed"
    if not (streams or phases & {"complete", "whole"}):
        return "the run has not completed"
    if times and expiry.has_expired(group.messages[0].source, max(times) // 1000):
        return "it has already expired: it is older than expire_after"
    if any(message.claim.inputs for message in claimed):
        return "no edge is left once names are resolved: it is a loop, or [naming] leaves it out"
    if any(message.claim.dropped for message in claimed):
        return "it drops its target, which removes the edges into it"
    what = "its target has no sources" if claimed else "it writes nothing"
    return f"{what} ({group.no_lineage})" if group.no_lineage else what
