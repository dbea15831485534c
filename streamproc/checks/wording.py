"""The findings of `check` in words, and as a pull-request comment."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from streamproc.checks.findings import (
    WORST_FIRST,
    Dependant,
    DependentRead,
    Finding,
    watching_since_ms,
    worst_verdict,
)
from streamproc.model.times import format_time
from streamproc.queries.labels import abridged, escape_unprintable, job_name, job_names

MAX_COMMENT_CHARACTERS = 60_000
"""GitHub refuses a comment of over 65,536."""

_MAX_ROWS = 50
_MAX_NAMES = 5
_MAX_NAME_CHARACTERS = 300
_TITLES = {"safe": "safe to drop", "breaks": "something breaks", "unknown": "not known to be safe"}


def headline(finding: Finding) -> str:
    """Sum up a finding, as in "2 datasets and 1 reader depend on it"."""
    clauses = [_count_clause(finding, certain=True), _count_clause(finding, certain=False)]
    text = "; ".join(filter(None, clauses))
    if finding.verdict == "safe":
        text = "nothing in the scope reads it" if finding.outside_scope else "nothing reads it"
        text += " but its own tests" if finding.tests else ""
        if count := len(finding.writers) + finding.more_writers:
            writers = "writer" if count == 1 else f"{count:,} writers"
            text += f"; change its {writers} first"
    text = text or "it cannot be judged"
    if finding.left_out:
        text += f"; {finding.left_out:,} left out as not run lately"
    if finding.outside_scope:
        text += f"; {outside_scope(finding.outside_scope)}"
    return text


def outside_scope(count: int) -> str:
    return f"{count:,} {'dependant is' if count == 1 else 'dependants are'} outside the scope"


def _count_clause(finding: Finding, *, certain: bool) -> str | None:
    counts = {
        "dataset": sum(each.certain == certain for each in finding.dependants),
        "reader": len({each.reader for each in finding.readers if each.certain == certain}),
    }
    subjects = [
        f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
        for noun, count in counts.items()
        if count
    ]
    if not subjects:
        return None
    if not certain:
        verb = "may depend"
    elif sum(counts.values()) == 1:
        verb = "depends"
    else:
        verb = "depend"
    return f"{' and '.join(subjects)} {verb} on it"


def dependant_cells(dependant: Dependant) -> tuple[str, str, str]:
    """Return what of it is affected, by which jobs, and when they last ran."""
    affected = sorted(dependant.columns)
    if dependant.whole:
        affected.insert(0, "every row")
    notes = list(dependant.labels)
    if dependant.depth > 1:
        notes.insert(0, f"via {_listed(sorted(each.name for each in dependant.via))}")
    if not dependant.certain:
        notes.append("maybe")
    last_run_ms = max((ms for ms in dependant.jobs.values() if ms is not None), default=None)
    return (
        _with_notes(_listed(affected) or "the table", notes),
        with_owners(_listed(job_names(sorted(dependant.jobs))), dependant.owners),
        format_time(last_run_ms) or "no time given",
    )


def reader_cells(read: DependentRead) -> tuple[str, str, str]:
    """Return what is read, by whom, and when it last was."""
    what = _with_notes(_listed(read.columns) or "the table", [] if read.certain else ["maybe"])
    return what, with_owners(job_name(read.reader), read.owners), format_time(read.last_ms) or ""


def with_owners(jobs: str, owners: Sequence[str]) -> str:
    return f"{jobs} (owned by {_listed(owners)})".lstrip() if owners else jobs


def uncounted_lines(finding: Finding) -> Iterator[str]:
    """Name what does not change the verdict: own tests, dropped dead ends and writers."""
    for test in finding.tests[:_MAX_ROWS]:
        yield f"tested by {job_name(test.reader)}  {format_time(test.last_ms)}"
    if len(finding.tests) > _MAX_ROWS:
        yield f"and by {len(finding.tests) - _MAX_ROWS:,} more tests"
    if finding.dropped:
        yield f"dropped, so not counted: {_listed(each.name for each in finding.dropped)}"
    for writer in finding.writers:
        verb = "written" if writer.certain else "maybe written"
        last_run = format_time(writer.last_run_ms) or "no time given"
        yield f"{verb} by {job_name(writer.job)}  {last_run}"
    if finding.more_writers:
        yield f"and by {finding.more_writers:,} more"


def basis(findings: list[Finding], since_ms: int | None) -> str:
    """Say which runs the findings rest on, so that a reader can judge a "safe"."""
    if not findings:
        return "There is nothing to check."
    return runs_seen(watching_since_ms(findings), since_ms)


def runs_seen(watched_ms: int | None, since_ms: int | None) -> str:
    if watched_ms is None:
        return "No runs are known."
    text = f"Judged by the runs and queries seen since {format_time(watched_ms)}."
    if since_ms is None:
        return text
    if watched_ms > since_ms:
        return f"{text} That is less than --since covers, so a job that runs rarely may be missing."
    return f"{text} Only those since {format_time(since_ms)} count."


def markdown(findings: list[Finding], since_ms: int | None) -> str:
    """Write a pull-request comment, the worst findings first, with as many as fit."""
    if not findings:
        return "## Lineage check: nothing to check"
    counts = Counter(finding.verdict for finding in findings)
    summary = ", ".join(f"{each}: {counts[each]:,}" for each in WORST_FIRST if counts[each])
    verdict = worst_verdict(findings)
    title = _TITLES[verdict]
    if verdict == "safe" and any(finding.writers for finding in findings):
        title += " once its writers are changed"
    blocks = [f"## Lineage check: {title}", f"{summary.capitalize()}."]
    room = MAX_COMMENT_CHARACTERS
    for shown, finding in enumerate(sorted(findings, key=lambda f: WORST_FIRST.index(f.verdict))):
        block = "\n".join(_section(finding))
        room -= len(block) + len("\n\n")
        if room < 0:
            blocks.append(f"{len(findings) - shown:,} more do not fit in a comment.")
            break
        blocks.append(block)
    return "\n\n".join([*blocks, basis(findings, since_ms)])


def _section(finding: Finding) -> Iterator[str]:
    yield f"**{finding.verdict.capitalize()}** {code_span(finding.title)}: {headline(finding)}."
    if notes := [*finding.reasons, *uncounted_lines(finding)]:
        yield ""
        yield from (f"- {code_span(note)}" for note in notes)
    dependants = [(each.dataset.name, *dependant_cells(each)) for each in finding.dependants]
    yield from _table("Dataset | Affected | Jobs | Last run", dependants)
    reads = [(each.dataset.name, *reader_cells(each)) for each in finding.readers]
    yield from _table("Read of | Columns | Reader | Last read", reads)


def _table(heading: str, rows: list[tuple[str, str, str, str]]) -> Iterator[str]:
    if not rows:
        return
    yield from ("", f"| {heading} |", "|---|---|---|---|")
    for *names, time in rows[:_MAX_ROWS]:
        cells = [code_span(name).replace("|", "\\|") for name in names]
        yield f"| {' | '.join(cells)} | {time} |"
    if len(rows) > _MAX_ROWS:
        yield f"| and {len(rows) - _MAX_ROWS:,} more | | | |"


def code_span(name: str) -> str:
    """Make a code span, in which nothing is markup, a link or a mention."""
    text = escape_unprintable(name[:_MAX_NAME_CHARACTERS])
    if len(name) > _MAX_NAME_CHARACTERS:
        text += "…"
    # Before a bar, a backslash would undo the escape that keeps the bar inside its cell.
    text = text.replace("\\|", "\\ |")
    if "`" not in text:
        return f"`{text}`"
    fence = max(re.findall("`+", text), key=len) + "`"
    return f"{fence} {text} {fence}"


def _listed(names: Iterable[str]) -> str:
    return ", ".join(abridged(names, _MAX_NAMES))


def _with_notes(text: str, notes: list[str]) -> str:
    return f"{text} ({', '.join(notes)})" if notes else text
