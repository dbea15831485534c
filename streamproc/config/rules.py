"""The `[naming]` and `[jobs]` tables: the operator's corrections to names, edges and jobs.

These structs are stored by field name. To rename a field, keep the old name with `field(name=...)`.
So that none is stored with a credential, each drops those from its addresses and globs.
"""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Annotated

from msgspec import Meta, field
from msgspec.structs import force_setattr

from streamproc.config.section import Section
from streamproc.model.reports import Mount
from streamproc.naming.canonical import normalize, normalize_namespace
from streamproc.naming.credentials import address_without_credentials, pattern_without_credentials
from streamproc.naming.mounts import mounted

Text = Annotated[str, Meta(min_length=1, max_length=4096)]


class Glob(Section, frozen=True):
    """A pattern for datasets or jobs, written as a table. In each part, `*` matches any text."""

    namespace: Text = "*"
    name: Text = "*"

    def __post_init__(self) -> None:
        drop_credentials(self, "namespace", "name")


Pattern = Text | Glob
"""As text, it is matched against the name, or the namespace and name joined by a slash."""


def drop_credentials(rule: Section, *fields: str) -> None:
    """From these fields, each of which is a pattern, several, or None."""

    def clean(value: object, is_address: bool) -> object:
        if isinstance(value, tuple):
            return tuple(clean(each, is_address) for each in value)
        if isinstance(value, str):
            return pattern_without_credentials(value, is_address=is_address)
        return value

    for name in fields:
        force_setattr(rule, name, clean(getattr(rule, name), name.endswith("namespace")))


def matches(pattern: Pattern, namespace: str, name: str) -> bool:
    if isinstance(pattern, Glob):
        return fnmatchcase(namespace, pattern.namespace) and fnmatchcase(name, pattern.name)
    if fnmatchcase(name, pattern):
        return True
    # Or "*tmp*" would take every table of a server that has "tmp" in its address.
    return ":" in pattern and fnmatchcase(f"{namespace}/{name.removeprefix('/')}", pattern)


class Rewrite(Section, frozen=True):
    """A rule that renames datasets or jobs."""

    match: Text
    """A regular expression. Each match in a name is replaced."""
    to: Annotated[str, Meta(max_length=1024)]
    """The replacement, in which \\1 is the first group."""
    namespace: Text = "*"
    """A glob for the namespaces that it applies to."""
    to_namespace: Text | None = None
    """The namespace that a matching name moves to, if another."""

    def __post_init__(self) -> None:
        drop_credentials(self, "namespace", "to_namespace")
        try:
            re.sub(self.match, self.to, "")
        except (re.error, IndexError) as error:
            raise ValueError(f"not a regular expression and its replacement: {error}") from None

    def apply(self, namespace: str, name: str) -> tuple[str, str]:
        if not fnmatchcase(namespace, self.namespace):
            return namespace, name
        rewritten, count = re.subn(self.match, self.to, name)
        return (self.to_namespace or namespace, rewritten) if count else (namespace, name)


class Disregarded(Section, frozen=True):
    """Symlinks to ignore: those whose path and table both match."""

    path: Pattern = "*"
    table: Pattern = "*"

    def __post_init__(self) -> None:
        drop_credentials(self, "path", "table")
        if self.path == self.table == "*":
            raise ValueError("needs a path or a table")


class Suppressed(Section, frozen=True):
    """Edges to remove: those whose source and target both match."""

    source: Pattern
    target: Pattern
    source_column: Text | None = None
    """With this or `target_column`, only the matching column links are removed."""
    target_column: Text | None = None

    def __post_init__(self) -> None:
        drop_credentials(self, "source", "target")


class Naming(Section, frozen=True):
    """The rules for datasets. The graph stage applies them, so changing them needs no rewind."""

    mounts: dict[Text, Text] = field(default_factory=dict)
    """The storage URL of each mount point, for `dbfs` and `file` paths."""
    aliases: dict[Text, Text] = field(default_factory=dict)
    """For each namespace, the one that its datasets move to."""
    warehouses: dict[Text, Text] = field(default_factory=dict)
    """For each warehouse's root URL, the namespace of the tables whose folders are under it."""
    rewrites: tuple[Rewrite, ...] = ()
    """Applied to dataset names, one after another."""
    ignore: tuple[Pattern, ...] = ()
    """Datasets whose edges are all removed."""
    disregard_symlinks: tuple[Disregarded, ...] = ()
    """Symlinks that must not join a path to a table."""
    suppress: tuple[Suppressed, ...] = ()
    """Edges or column links to remove."""
    ignore_jobs: tuple[Pattern, ...] = ()
    """Jobs and readers whose edges, reads and failures are all removed."""

    def ignores_job(self, namespace: str, name: str) -> bool:
        return any(matches(each, namespace, name) for each in self.ignore_jobs)

    def __post_init__(self) -> None:
        """Refuse the rules that could never apply."""
        drop_credentials(self, "ignore", "ignore_jobs")
        for name in ("mounts", "aliases", "warehouses"):
            clean = {
                address_without_credentials(key): address_without_credentials(value)
                for key, value in getattr(self, name).items()
            }
            force_setattr(self, name, clean)
        for point, source in self.mounts.items():
            sample = normalize("dbfs", f"{point}/x")
            if mounted(sample, [Mount(point, source)]) == sample:
                raise ValueError(f'mounts: "{point}" must be a folder, and lead to a storage URL')
        for root in self.warehouses:
            if ":/" not in root:
                raise ValueError(f'warehouses: "{root}" must be a URL, as in hdfs://host:8020/dir')
        patterns = [
            *self.ignore,
            *(end for rule in self.suppress for end in (rule.source, rule.target)),
            *(end for rule in self.disregard_symlinks for end in (rule.path, rule.table)),
            *(rule.namespace for rule in self.rewrites),
        ]
        for pattern in patterns:
            text = pattern.namespace if isinstance(pattern, Glob) else pattern
            if scheme := re.match(r"\w+(?=://)", text):
                usual = normalize_namespace(f"{scheme[0]}://host").partition(":")[0]
                if usual != scheme[0]:
                    raise ValueError(f"no name begins with {scheme[0]}://; write {usual}://")


class JobRules(Section, frozen=True):
    """The rules for jobs. They apply to events as they arrive."""

    rewrites: tuple[Rewrite, ...] = ()
    """Applied to job names, one after another."""
    replace_whole: tuple[Pattern, ...] = ()
    """Jobs whose newest run replaces all their lineage, and not only that of its own targets."""

    def __post_init__(self) -> None:
        drop_credentials(self, "replace_whole")


class DatasetRule(Section, frozen=True):
    """One `[[datasets]]` entry: owners and tags for the datasets that match. It is not stored."""

    match: Pattern
    owners: tuple[Text, ...] = ()
    tags: tuple[Text, ...] = ()
    column_tags: dict[Text, tuple[Text, ...]] = field(default_factory=dict)
    """For each glob, the tags of the columns that match it, in any case."""

    def __post_init__(self) -> None:
        drop_credentials(self, "match")


MAX_REWRITTEN_LENGTH = 16 * 1024
"""Names become keys, so a rewrite that would make a longer one is not applied."""


def rewritten(rewrites: Iterable[Rewrite], namespace: str, name: str) -> tuple[str, str]:
    """Apply the rewrites in order, each to the result of the one before."""
    for rewrite in rewrites:
        result = rewrite.apply(namespace, name)
        if 0 < len(result[1]) <= MAX_REWRITTEN_LENGTH:
            namespace, name = result
    return namespace, name
