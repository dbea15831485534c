"""The breaks that a team has accepted, each with its reason."""

from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from streamproc.checks.sql.change import ChangeKind, Consequence, Judgement
from streamproc.model.datasets import Dataset


class Acceptance(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """One break, named as the output names it. No field is a pattern."""

    file: str
    change: ChangeKind
    of: str = ""
    affects: str = ""
    job: str = ""
    reason: Annotated[str, Meta(pattern=r"\S")]

    def names(self, each: Consequence) -> bool:
        return (self.file, self.change, self.of, self.affects, self.job) == (
            each.file,
            each.kind,
            full_name(each.changed, each.changed_column),
            full_name(each.dataset, each.column),
            each.job.name if each.job else "",
        )


class Review(Struct):
    """A judgement, with the accepted breaks taken out of it."""

    judgement: Judgement
    files: list[str]
    accepted: list[tuple[Consequence, str]]
    """Each with the reason for accepting it."""
    unmatched: list[Acceptance]


def review(judgement: Judgement, files: list[str], entries: Sequence[Acceptance] = ()) -> Review:
    """Take out one break for each entry. What is unknown cannot be accepted."""
    judgement.consequences = _each_break_once(judgement.consequences)
    result = Review(judgement, files, [], [])
    for entry in entries:
        left = judgement.consequences
        named = [each for each in left if each.outcome != "unknown" and entry.names(each)]
        if not named:
            result.unmatched.append(entry)
            continue
        # Tables of one name on two servers are two breaks.
        same = [each for each in named if _parties(each) == _parties(named[0])]
        result.accepted += [(each, entry.reason) for each in same]
        judgement.consequences = [each for each in left if each not in same]
    return result


def _each_break_once(consequences: list[Consequence]) -> list[Consequence]:
    """A job may fail for several reasons, of which the first is kept."""
    first: dict[Consequence, Consequence] = {}
    for each in consequences:
        first.setdefault(each if each.outcome == "unknown" else replace(each, reason=""), each)
    return list(first.values())


def _parties(each: Consequence) -> tuple[object, ...]:
    return each.changed, each.dataset, each.job


def full_name(dataset: Dataset | None, column: str | None) -> str:
    return ".".join(filter(None, [dataset.name if dataset else None, column]))
