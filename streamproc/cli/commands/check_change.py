"""The part of `streamproc check` that judges changed SQL."""

import os
import re
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path

import click
import msgspec
from click import style

from streamproc.checks.sql import wording
from streamproc.checks.sql.accepted import Acceptance, Review, review
from streamproc.checks.sql.change import Judgement
from streamproc.checks.sql.endpoint import judge_change
from streamproc.checks.sql.response import change_response
from streamproc.checks.wording import runs_seen
from streamproc.cli.changed_files import ChangedFiles
from streamproc.cli.client import QueryClient
from streamproc.cli.git import GitError, merge_base
from streamproc.cli.output.exits import WRONG_USAGE, CommandError
from streamproc.cli.output.text import faint, printable, verdict_label
from streamproc.config.settings import Config
from streamproc.model.text import decode_file
from streamproc.model.times import parse_time, wall_clock_ms

_ACCEPTED_FILE = Path("accepted-breaks.toml")
_COMMIT_ID = re.compile(r"[0-9a-f]{7,}")
_MAX_ROWS_SHOWN = 50


class _AcceptedFile(msgspec.Struct, forbid_unknown_fields=True):
    accept: list[Acceptance] = []


def split_since(values: Sequence[str]) -> tuple[str | None, int | None]:
    """Return the Git ref and the time. A commit's id may look like a time, as 1234567d does."""
    refs, since_ms = [], None
    for value in values:
        if not _COMMIT_ID.fullmatch(value):
            with suppress(ValueError):
                since_ms = parse_time(value, wall_clock_ms())
                continue
        refs.append(value)
    if len(refs) > 1:
        raise click.UsageError("Give --since one Git ref at most.")
    return (refs[0] if refs else None), since_ms


def read_change(
    config: Config, paths: Sequence[str], ref: str | None, old_manifest: Path | None
) -> ChangedFiles:
    try:
        files = ChangedFiles(config, None if ref is None else merge_base(ref))
    except GitError as error:
        message = f"--since {ref!r} is no time, such as 30d, and as a Git ref: {error}"
        raise CommandError(message, WRONG_USAGE) from None
    files.read(paths, old_manifest)
    return files


def read_accepted(path: Path | None) -> list[Acceptance]:
    if path is None and not os.path.lexists(_ACCEPTED_FILE):
        return []
    path = path or _ACCEPTED_FILE
    try:
        return msgspec.convert(tomllib.loads(decode_file(path.read_bytes())), _AcceptedFile).accept
    except OSError as error:
        raise CommandError(f"{path}: {error.strerror}", WRONG_USAGE) from None
    except (ValueError, msgspec.ValidationError) as error:
        problem = re.sub(r"Expected `str` matching regex \S+", "It cannot be blank", str(error))
        raise CommandError(f"{path}: {problem}", WRONG_USAGE) from None


def judge_files(
    client: QueryClient, files: ChangedFiles, accepted: list[Acceptance], since_ms: int | None
) -> Review:
    judgement = Judgement()
    if files.names:
        judgement = client.run(lambda deployment: judge_change(deployment, files.change, since_ms))
    judgement.consequences = [*map(files.placed, judgement.consequences), *files.unread]
    return review(judgement, files.names, accepted)


def formatted(
    client: QueryClient, result: Review, output: str, since_ms: int | None
) -> str | bytes:
    match output:
        case "json":
            return client.json(change_response(result, since_ms))
        case "markdown":
            return wording.markdown(result, since_ms)
        case "github":
            return "\n".join(wording.github_annotations(result))
        case "gitlab":
            return wording.gitlab_report(result)
    return "\n".join(_text(result, since_ms))


def _text(result: Review, since_ms: int | None) -> Iterator[str]:
    judgement = result.judgement
    yield f"{verdict_label(judgement.verdict)}  {wording.summary(result)}"
    rows = [
        ((each.file, each.line, wording.cause(each), label == "accepted"), label, each, why)
        for label, each, why in wording.labelled(result)
    ]
    rows.sort(key=lambda row: row[0])
    for (file, line, cause, _), group in groupby(rows, key=lambda row: row[0]):
        yield f"in {printable(file)}:{line}  {style(printable(cause), bold=True)}"
        of_cause = list(group)
        for _, label, each, why in of_cause[:_MAX_ROWS_SHOWN]:
            affected, job, last_run = map(printable, wording.effect_cells(each))
            cells = [affected, job and style(job, fg="cyan"), last_run and faint(last_run)]
            yield "  ".join(["", label, *filter(None, cells), printable(why)])
        if len(of_cause) > _MAX_ROWS_SHOWN:
            yield f"  and {len(of_cause) - _MAX_ROWS_SHOWN:,} more; --json lists them all"
    yield from (f"{style('?', fg='yellow')} {printable(why)}" for why in judgement.reasons)
    yield from (f"note: {printable(note)}" for note in wording.unmatched_notes(result))
    if judgement.watching_since_ms is not None:
        yield from ("", runs_seen(judgement.watching_since_ms, since_ms))
