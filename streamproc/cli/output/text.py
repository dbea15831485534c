"""Labels, styles and messages for a terminal."""

import os
import shlex
import shutil
import sys
from collections.abc import Iterable

from click import echo, style

from streamproc.model.datasets import Dataset, Job, Link

_MAX_JOBS_NAMED = 3


def printable(text: str) -> str:
    """Escape control characters, so that a name from an event cannot control the terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def verdict_label(verdict: str) -> str:
    colour = {"safe": "green", "breaks": "red", "unknown": "yellow"}[verdict]
    return style(verdict.upper(), fg=colour, bold=True)


def say(message: str) -> None:
    """Print a message to stderr, since stdout is for the result."""
    echo(printable(message), err=True)


def warn(message: str) -> None:
    """Print one of our own warnings to stderr. It is not escaped, so it must quote no name."""
    echo(f"{style('warning:', fg='yellow')} {message}", err=True)


def counted(count: int, noun: str) -> str:
    """Return "1 edge" or "2,000 edges"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def faint(text: str) -> str:
    return style(printable(text), dim=True)


def dataset_label(dataset: Dataset) -> str:
    return f"{style(printable(dataset.name), bold=True)} {faint(dataset.namespace)}"


def jobs_label(jobs: Iterable[Job]) -> str:
    names = [f"{job.engine} {job.name}".strip() for job in jobs]
    if len(names) > _MAX_JOBS_NAMED:
        names[_MAX_JOBS_NAMED:] = [f"{len(names) - _MAX_JOBS_NAMED:,} more"]
    return style(printable(", ".join(names)), fg="cyan")


def link_label(link: Link) -> str:
    notes = []
    if link.kind == "indirect":
        notes.append("indirect")
    if link.masking:
        notes.append("masked")
    text = printable(f"{link.source} → {link.target or 'every row'}")
    return f"{text} {faint('(' + ', '.join(notes) + ')')}" if notes else text


def command_line(*arguments: object) -> str:
    """Write a command that the user can paste, even if streamproc is not on their PATH."""
    return " ".join(quoted(str(word)) for word in (*_program(), *arguments))


def _program() -> list[str]:
    if wrapper := os.environ.get("STREAMPROC_COMMAND"):
        return [wrapper]
    if os.path.basename(sys.argv[0]) != "streamproc":
        return [sys.executable, "-m", "streamproc"]
    return ["streamproc" if shutil.which("streamproc") == sys.argv[0] else sys.argv[0]]


def quoted(word: str) -> str:
    """Quote a word for a shell, with any control characters as escapes."""
    if word.isprintable():
        return shlex.quote(word)
    return "$'" + "".join(f"\\x{byte:02x}" for byte in os.fsencode(word)) + "'"
