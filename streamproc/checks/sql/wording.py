"""The judgement of changed SQL in words, as a pull-request comment, and as annotations."""

from collections import Counter
from collections.abc import Iterator
from hashlib import sha256

from msgspec import json

from streamproc.checks.sql.accepted import Review, full_name
from streamproc.checks.sql.change import Consequence
from streamproc.checks.wording import (
    MAX_COMMENT_CHARACTERS,
    code_span,
    outside_scope,
    runs_seen,
    with_owners,
)
from streamproc.model.times import format_time
from streamproc.queries.labels import escape_unprintable, job_name

_TITLES = {"safe": "safe to merge", "breaks": "something breaks", "unknown": "not known to be safe"}
_GITHUB_LEVELS = {"unknown": "warning", "accepted": "notice", "own test": "notice"}
_GITHUB_MESSAGE = str.maketrans({"%": "%25"})
_GITHUB_PROPERTY = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A", ":": "%3A", ",": "%2C"})
_GITLAB_SEVERITIES = {"will fail": "critical", "values will change": "major", "unknown": "minor"}


def summary(review: Review) -> str:
    """Count the files and the outcomes, as in "2 files; will fail: 3, accepted: 1"."""
    counts = Counter(label for label, _, _ in labelled(review))
    if doubts := len(review.judgement.reasons):
        counts["unknown"] += doubts
    if not (review.files or counts):
        return "no SQL has changed"
    files = "1 file" if len(review.files) == 1 else f"{len(review.files):,} files"
    outcomes = ", ".join(f"{label}: {count:,}" for label, count in counts.items())
    if count := review.judgement.outside_scope:
        return f"{files}; {outcomes or 'nothing in the scope breaks'}; {outside_scope(count)}"
    return f"{files}; {outcomes or 'nothing breaks'}"


def labelled(review: Review) -> Iterator[tuple[str, Consequence, str]]:
    """Yield each consequence between its outcome and its reason, and the accepted ones last."""
    yield from ((each.outcome, each, each.reason) for each in review.judgement.consequences)
    yield from (("own test", each, each.reason) for each in review.judgement.tests)
    yield from (("accepted", each, why) for each, why in review.accepted)


def cause(each: Consequence) -> str:
    changed = full_name(each.changed, each.changed_column)
    return f"{each.kind}: {changed}" if changed else each.kind


def effect_cells(each: Consequence) -> tuple[str, str, str]:
    """Return what is affected and by which path, the job, and when it last ran."""
    affected = full_name(each.dataset, each.column)
    if between := each.path[1:-1]:
        affected += f" (via {', '.join(step.name for step in between)})"
    job = with_owners(job_name(each.job) if each.job else "", each.owners)
    return affected, job, format_time(each.last_run_ms) or ""


def unmatched_notes(review: Review) -> Iterator[str]:
    for entry in review.unmatched:
        named = ", ".join(filter(None, [entry.file, entry.of, entry.affects, entry.job]))
        yield f"an accepted break matches nothing: {entry.change}, {named}"


def markdown(review: Review, since_ms: int | None) -> str:
    """Write a pull-request comment, with as many consequences as fit."""
    judgement = review.judgement
    lines = [f"## Lineage check: {_TITLES[judgement.verdict]}", "", f"{summary(review)}."]
    body = [f"- **Unknown** {code_span(reason)}" for reason in judgement.reasons]
    body += [f"- {code_span(note)}" for note in unmatched_notes(review)]
    # The accepted ones go first, so that a reviewer sees them however many others there are.
    if rows := sorted(labelled(review), key=lambda row: row[0] != "accepted"):
        heading = "| Outcome | Place | Change | Affected | Job | Last run | Why |"
        body += [*[""] * bool(body), heading, "|---" * 7 + "|"]
    for label, each, why in rows:
        names = [f"{each.file}:{each.line}", cause(each), *effect_cells(each), why]
        cells = [code_span(name).replace("|", "\\|") if name else "" for name in names]
        body.append(f"| {label} | {' | '.join(cells)} |")
    room = MAX_COMMENT_CHARACTERS
    for shown, line in enumerate(["", *body] if body else []):
        room -= len(line) + 1
        if room < 0:
            lines += ["", f"{len(body) + 1 - shown:,} more do not fit in a comment."]
            break
        lines.append(line)
    return "\n".join([*lines, "", runs_seen(judgement.watching_since_ms, since_ms)])


def github_annotations(review: Review) -> Iterator[str]:
    """Write GitHub's workflow commands, one a line."""
    for label, file, line, message, _ in _annotations(review):
        properties = {"file": file, "line": str(line)} if file else {}
        properties["title"] = f"Lineage check: {label}"
        listed = ",".join(f"{k}={v.translate(_GITHUB_PROPERTY)}" for k, v in properties.items())
        level = _GITHUB_LEVELS.get(label, "error")
        yield f"::{level} {listed}::{message.translate(_GITHUB_MESSAGE)}"
    yield f"Lineage check: {_TITLES[review.judgement.verdict]} ({summary(review)})"


def gitlab_report(review: Review) -> bytes:
    """Write a Code Quality report. GitLab shows one entry for each fingerprint."""
    seen: Counter[str] = Counter()
    entries = []
    for label, file, line, message, identity in _annotations(review):
        seen[identity] += 1
        entries.append(
            {
                "description": f"{label.capitalize()}: {message}",
                "check_name": f"streamproc/{label.replace(' ', '-')}",
                "fingerprint": sha256(f"{identity} {seen[identity]}".encode()).hexdigest(),
                "severity": _GITLAB_SEVERITIES.get(label, "info"),
                # GitLab requires a place, even for what is of no one file.
                "location": {"path": file or min(review.files or ["."]), "lines": {"begin": line}},
            }
        )
    return json.encode(entries)


def _annotations(review: Review) -> Iterator[tuple[str, str, int, str, str]]:
    """Yield a label, file, line and one-line message, and what identifies it from run to run."""
    for label, each, why in labelled(review):
        affected, job, last_run = effect_cells(each)
        parts = [cause(each), affected and f"affects {affected}", job and f"job {job}"]
        message = "; ".join(filter(None, [*parts, last_run and f"last run {last_run}", why]))
        identity = [each.file, *parts[:2], f"job {job_name(each.job)}" if each.job else ""]
        yield label, each.file, each.line, escape_unprintable(message), repr(identity)
    for reason in review.judgement.reasons:
        yield "unknown", "", 1, escape_unprintable(reason), repr(reason)
    for note in unmatched_notes(review):
        yield "accepted", "", 1, escape_unprintable(note), repr(note)
