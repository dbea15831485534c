"""Fingerprints, by which a rebuild recognises that the events behind a stored row were read again.

A fingerprint is a digest of what an event says, and never of where it was read: a file is rotated,
moved or compressed, and a topic is recreated. Most leave out the job, which a rule may rename.
"""

from collections.abc import Iterable, Iterator

from streamproc.model.datasets import Dataset
from streamproc.model.digests import digest_of
from streamproc.model.messages import Admitted, JobsMessage, Replaced, Reread, Skipped
from streamproc.model.reports import Report, Symlink
from streamproc.naming.mounts import lasting_symlinks, mounted


def of_event(run_id: str, time_us: int | None, facts_digest: bytes) -> bytes:
    """An event with exactly these facts."""
    return digest_of(("event", run_id, time_us, facts_digest))


def of_time(run: str | bytes, time_us: int | None) -> bytes:
    """An event of a run at that time, whatever it says. With no run id, `run` is the claimant."""
    return digest_of(("time", run, time_us))


def of_phase(run_id: str, phase: str) -> bytes:
    """An event that says that the run is complete, failed or streaming."""
    return digest_of(("phase", run_id, phase))


def of_name(run: str | bytes, dataset: Dataset) -> bytes:
    """An event of a run that names a dataset, in whichever namespace the settings now give it."""
    return digest_of(("name", run, dataset.name))


def of_links(run: str | bytes, target: Dataset) -> bytes:
    """An event of a run with column lineage for a target."""
    return digest_of(("links", run, target.name))


def of_symlink(symlink: Symlink) -> bytes:
    return digest_of(("symlink", symlink))


def of_upsert(claimant: bytes, rank: bytes) -> bytes:
    return digest_of(("upsert", claimant, rank))


def reread_of(messages: Iterable[JobsMessage]) -> Reread:
    """The fingerprints of a batch's events."""
    read: set[bytes] = set()
    skipped: set[bytes] = set()
    for message in messages:
        if isinstance(message, Skipped):
            skipped.update(_of_message(message.message))
        elif isinstance(message, Admitted | Replaced):
            read.update(_of_message(message))
    return Reread(tuple(sorted(read)), tuple(sorted(skipped)))


def _of_message(message: Admitted | Replaced) -> Iterator[bytes]:
    if isinstance(message, Admitted):
        yield from _of_report(message.claimant, message.report)
        reports: Iterable[Report] = (message.report,)
    else:
        yield of_upsert(message.claimant, message.rank)
        reports = message.reports
    for report in reports:
        yield from map(of_symlink, lasting_symlinks(report.facts, report.facts.mounts))


def _of_report(claimant: bytes, report: Report) -> Iterator[bytes]:
    facts = report.facts
    run = report.run_id or claimant
    yield of_phase(report.run_id, report.phase)
    if report.streaming:
        yield of_phase(report.run_id, "streaming")
    if report.phase == "failed":
        return
    yield of_event(report.run_id, report.time_us, facts.digest)
    yield of_time(run, report.time_us)

    named = [mention.dataset for mention in facts.mentions]
    named += [link.table for mention in facts.mentions for link in mention.symlinks or ()]
    named += [m.lifecycle.previous for m in facts.mentions if m.lifecycle and m.lifecycle.previous]
    lineages = [(each.target, each.inputs) for each in facts.declared or ()]
    lineages += [(each.dataset, each.column_lineage or ()) for each in facts.mentions]
    for target, inputs in lineages:
        named += [target, *(each.source for each in inputs)]
        if any(each.links for each in inputs):
            yield of_links(run, target)
    for statement in facts.statements:
        if statement.target:
            named += [statement.target, *statement.sources]
            yield of_links(run, statement.target)
    for dataset in set(named):
        yield of_name(run, dataset)
        if facts.mounts:
            yield of_name(run, mounted(dataset, facts.mounts))
