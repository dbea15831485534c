"""Words for a terminal."""

import os
import shlex
import shutil
import sys
from collections.abc import Iterable

from click import echo, style

from streamproc.model.datasets import Dataset, Job, Link

_JOBS_NAMED = 3


def printable(text: str) -> str:
    """Spell out control characters, so that a name from an event cannot steer the terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def say(message: str) -> None:
    """To stderr, since stdout is for the result."""
    echo(printable(message), err=True)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def faint(text: str) -> str:
    return style(printable(text), dim=True)


def dataset_label(dataset: Dataset) -> str:
    return f"{style(printable(dataset.name), bold=True)} {faint(dataset.namespace)}"


def jobs_label(jobs: Iterable[Job]) -> str:
    names = [f"{job.engine} {job.name}".strip() for job in jobs]
    if len(names) > _JOBS_NAMED:
        names[_JOBS_NAMED:] = [f"{len(names) - _JOBS_NAMED:,} more"]
    return style(printable(", ".join(names)), fg="cyan")


def link_label(link: Link) -> str:
    notes = ["indirect"] * (link.kind == "indirect") + ["masked"] * link.masking
    text = printable(f"{link.source} → {link.target or 'every row'}")
    return f"{text} {faint('(' + ', '.join(notes) + ')')}" if notes else text


def command_line(*arguments: object) -> str:
    """A command that can be pasted into the user's shell, also where we are not on its PATH."""
    return " ".join(quoted(str(word)) for word in (*_program(), *arguments))


def _program() -> list[str]:
    if wrapper := os.environ.get("STREAMPROC_COMMAND"):
        return [wrapper]
    if os.path.basename(sys.argv[0]) != "streamproc":
        return [sys.executable, "-m", "streamproc"]
    return ["streamproc" if shutil.which("streamproc") == sys.argv[0] else sys.argv[0]]


def quoted(word: str) -> str:
    if word.isprintable():
        return shlex.quote(word)
    return "$'" + "".join(f"\\x{byte:02x}" for byte in os.fsencode(word)) + "'"
