"""The findings of `check` in words, and as a pull-request comment."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from streamproc.checks.findings import Dependant, Finding, Reader, watched_since_ms, worst
from streamproc.model.datasets import Job
from streamproc.model.times import format_time

COMMENT_CHARACTERS = 60_000
"""GitHub refuses a comment of over 65,536."""

_ROWS = 50
_NAMES = 5
_NAME_CHARACTERS = 300
_TITLES = {"safe": "safe to drop", "breaks": "something breaks", "unknown": "not known to be safe"}
_WORST_FIRST = ["breaks", "unknown", "safe"]


def headline(finding: Finding) -> str:
    parts = []
    for certain, verb in (True, "depend"), (False, "may depend"):
        datasets = sum(each.certain == certain for each in finding.dependants)
        readers = len({each.reader for each in finding.readers if each.certain == certain})
        counts = [
            f"{n:,} {noun}{'s' * (n > 1)}"
            for n, noun in ((datasets, "dataset"), (readers, "reader"))
            if n
        ]
        if counts:
            parts.append(
                f"{' and '.join(counts)} {verb}{'s' * (certain and datasets + readers == 1)} on it"
            )
    if not parts:
        parts.append(
            "nothing depends on it" if finding.verdict == "safe" else "it cannot be judged"
        )
    if finding.left_out:
        parts.append(f"{finding.left_out:,} left out as not run lately")
    return "; ".join(parts)


def dependant_cells(dependant: Dependant) -> tuple[str, str, str]:
    """What of it depends, by which jobs, and when they last ran."""
    what = [*(["every row"] if dependant.whole else []), *sorted(dependant.columns)]
    via = [f"via {_some(sorted(each.name for each in dependant.via))}"] * (dependant.depth > 1)
    notes = [*via, *dependant.marks, *([] if dependant.certain else ["maybe"])]
    last = max((ms for ms in dependant.jobs.values() if ms is not None), default=None)
    jobs = _some(map(_job, sorted(dependant.jobs)))
    return _noted(_some(what) or "the table", notes), jobs, format_time(last) or "no time given"


def reader_cells(reader: Reader) -> tuple[str, str, str]:
    what = _noted(_some(reader.columns) or "the table", [] if reader.certain else ["maybe"])
    return what, _job(reader.reader), format_time(reader.last_ms) or ""


def basis(findings: list[Finding], since_ms: int | None) -> str:
    if not findings:
        return "There is nothing to check."
    if (watched := watched_since_ms(findings)) is None:
        return "No runs are known."
    window = ""
    if since_ms is not None and watched > since_ms:
        window = " That is less than --since covers, so a job that runs rarely may be missing."
    elif since_ms is not None:
        window = f" Only those since {format_time(since_ms)} count."
    return f"Judged by the runs and queries seen since {format_time(watched)}.{window}"


def markdown(findings: list[Finding], since_ms: int | None) -> str:
    if not findings:
        return "## Lineage check: nothing to check"
    counts = Counter[str](finding.verdict for finding in findings)
    summary = ", ".join(f"{each}: {counts[each]:,}" for each in _WORST_FIRST if counts[each])
    blocks = [f"## Lineage check: {_TITLES[worst(findings)]}", f"{summary.capitalize()}."]
    room = COMMENT_CHARACTERS
    for shown, finding in enumerate(sorted(findings, key=lambda f: _WORST_FIRST.index(f.verdict))):
        block = "\n".join(_section(finding))
        if (room := room - len(block) - 2) < 0:
            blocks.append(f"{len(findings) - shown:,} more do not fit in a comment.")
            break
        blocks.append(block)
    return "\n\n".join([*blocks, basis(findings, since_ms)])


def _section(finding: Finding) -> Iterator[str]:
    yield f"**{finding.verdict.capitalize()}** {_code(finding.title)}: {headline(finding)}."
    if finding.reasons:
        yield ""
        yield from (f"- {_code(reason)}" for reason in finding.reasons)
    for heading, rows in (
        (
            "Dataset | Affected | Jobs | Last run",
            [(d.dataset.name, *dependant_cells(d)) for d in finding.dependants],
        ),
        (
            "Read of | Columns | Reader | Last read",
            [(r.dataset.name, *reader_cells(r)) for r in finding.readers],
        ),
    ):
        if rows:
            yield from ("", f"| {heading} |", "|---|---|---|---|")
        for *names, time in rows[:_ROWS]:
            cells = [_code(name).replace("|", "\\|") for name in names]
            yield f"| {' | '.join(cells)} | {time} |"
        if len(rows) > _ROWS:
            yield f"| and {len(rows) - _ROWS:,} more | | | |"


def _code(text: str) -> str:
    """A code span, in which nothing is markup, a link or a mention."""
    text = "".join(
        c if c.isprintable() else ascii(c)[1:-1] for c in text[:_NAME_CHARACTERS]
    ) + "…" * (len(text) > _NAME_CHARACTERS)
    # Before a bar, a backslash would undo the escape that keeps the bar inside its cell.
    text = text.replace("\\|", "\\ |")
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def _job(job: Job) -> str:
    return f"{job.engine} {job.name}".strip()


def _some(names: Iterable[str]) -> str:
    every = list(names)
    more = [f"{len(every) - _NAMES:,} more"] if len(every) > _NAMES else []
    return ", ".join([*every[:_NAMES], *more])


def _noted(text: str, notes: list[str]) -> str:
    return f"{text} ({', '.join(notes)})" if notes else text
