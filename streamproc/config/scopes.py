"""The `[scopes]` table: named parts of the graph, such as production, to which questions keep."""

import re
from collections.abc import Mapping

from streamproc.config.rules import Pattern, drop_credentials, matches
from streamproc.config.section import Section

EVERYTHING = "all"
"""The name that asks for no scope."""

_PATTERN_SIGN = re.compile(r"[*?:!]")


class Scope(Section, frozen=True):
    """One `[scopes.NAME]` table. It is stored by field name."""

    default: bool = False
    """Whether it applies to alerts, and to each question that names no scope."""
    datasets: tuple[Pattern, ...] = ()
    """The datasets that it has. With none, it has all."""
    exclude_datasets: tuple[Pattern, ...] = ()
    jobs: tuple[Pattern, ...] = ()
    """The jobs and readers that it has. With none, it has all."""
    exclude_jobs: tuple[Pattern, ...] = ()

    def __post_init__(self) -> None:
        drop_credentials(self, "datasets", "exclude_datasets", "jobs", "exclude_jobs")

    def has_dataset(self, namespace: str, name: str) -> bool:
        return _admits(self.datasets, self.exclude_datasets, namespace, name)

    def has_job(self, namespace: str, name: str) -> bool:
        return _admits(self.jobs, self.exclude_jobs, namespace, name)


def _admits(
    included: tuple[Pattern, ...], excluded: tuple[Pattern, ...], namespace: str, name: str
) -> bool:
    if any(matches(each, namespace, name) for each in excluded):
        return False
    return not included or any(matches(each, namespace, name) for each in included)


def check_scopes(scopes: Mapping[str, Scope]) -> None:
    for name in scopes:
        if name == EVERYTHING or not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
            raise ValueError(
                f'scopes: "{name}" cannot be a name; use letters, digits, "_" and "-", '
                f'and not "{EVERYTHING}"'
            )
    if len(defaults := [name for name, scope in scopes.items() if scope.default]) > 1:
        raise ValueError(f"scopes: only one can be the default, not {' and '.join(defaults)}")


def default_scope(scopes: Mapping[str, Scope]) -> str | None:
    return next((name for name, scope in scopes.items() if scope.default), None)


def choose_scope(scopes: Mapping[str, Scope], text: str) -> tuple[str, Scope] | None:
    """Return the name and the scope that a user means, or None for everything.

    `text` is a name, or patterns of datasets with commas between, of which those after `!` are
    excluded. Empty text means the default. An unknown name raises `ValueError`.
    """
    text = text or default_scope(scopes) or EVERYTHING
    if text == EVERYTHING:
        return None
    if text in scopes:
        return text, scopes[text]
    patterns = [each.strip() for each in text.split(",")]
    if not all(_PATTERN_SIGN.search(each) for each in patterns):
        raise ValueError(
            f"there is no such scope; give {', '.join([*scopes, EVERYTHING])}, or patterns of "
            "datasets, such as postgres://db:5432/* or !*.dbt_dev.*"
        )
    included = tuple(_whole_namespace(each) for each in patterns if each[0] != "!")
    excluded = tuple(_whole_namespace(each[1:]) for each in patterns if each[0] == "!")
    scope = Scope(datasets=included, exclude_datasets=excluded)
    shown = [*map(str, scope.datasets), *(f"!{each}" for each in scope.exclude_datasets)]
    return ",".join(shown), scope


def _whole_namespace(pattern: str) -> str:
    """A server's address alone stands for all its datasets."""
    return f"{pattern}/*" if re.fullmatch(r"[\w+]+://[^/*]+", pattern) else pattern
