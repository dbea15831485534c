"""Databricks mount points."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

from msgspec.structs import replace

from streamproc.model.datasets import Dataset
from streamproc.model.reports import Facts, Mount, Symlink
from streamproc.naming.addresses import segments
from streamproc.naming.canonical import normalize
from streamproc.naming.paths import is_path
from streamproc.naming.staging import may_be_staging
from streamproc.naming.stores import PATH_SCHEMES, scheme_of


def mounted(dataset: Dataset, mounts: Iterable[Mount]) -> Dataset:
    """The storage behind a canonical path. Of two mounts at one point, the first counts."""
    if scheme_of(dataset.namespace) not in ("dbfs", "file") or not is_path(dataset):
        return dataset
    path = segments(dataset.name)
    depth = 0
    source = ""
    for mount in mounts:
        point = _point(mount)
        if len(point) > depth and path[: len(point)] == point:
            depth = len(point)
            source = mount.source
    return normalize(source, "/" + "/".join(path[depth:])) if depth else dataset


@lru_cache(maxsize=4_096)
def _point(mount: Mount) -> tuple[str, ...]:
    """A mount point's folders. Empty for one to ignore: the root, or one of no known storage."""
    scheme, separator, _ = mount.source.partition(":/")
    if not separator or scheme.lower() not in PATH_SCHEMES:
        return ()
    point = segments(mount.point)
    return point[1:] if point[:1] in (("dbfs:",), ("dbfs",)) else point


def lasting_symlinks(facts: Facts, mounts: tuple[Mount, ...] | None) -> Iterator[Symlink]:
    """The symlinks that apply to other runs too. Spark gets the path of a DROP or RENAME wrong."""
    for mention in facts.mentions:
        if mention.read:
            read = mounted(mention.dataset, mounts) if mounts else mention.dataset
            if may_be_staging(read):  # a symlink to itself says that it is a dataset after all
                yield Symlink(read, read, weak=True)
        if not mention.lifecycle or mention.lifecycle.change not in ("DROP", "RENAME"):
            for symlink in mention.symlinks or ():
                yield replace(symlink, path=mounted(symlink.path, mounts)) if mounts else symlink
