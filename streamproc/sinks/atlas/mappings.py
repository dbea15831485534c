"""The rules that map a dataset to the names that it may have in Atlas or Purview."""

import re
import tomllib
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from string import Formatter
from typing import NamedTuple

import msgspec

from streamproc.config.rules import Text
from streamproc.config.section import Section
from streamproc.config.settings import Hive
from streamproc.model.datasets import Dataset
from streamproc.naming.servers import is_unnamed
from streamproc.naming.tables import dotted_parts

_BUILT_IN_VARIABLES = {
    "namespace",
    "name",
    "path",
    "host",
    "port",
    "workspace",
    "cluster",
    "metastore_id",
}
_ADDRESS = re.compile(r"(?:\w+://(?:[^@/]*@)?(?P<host>[^:/\\]*)(?::(?P<port>\d+))?)?")


class AssetMapping(Section, frozen=True):
    """One entry of `mappings`: a rule that gives some datasets their name in the catalog."""

    namespace: Text
    """A regular expression for the whole namespace. Its named groups become variables."""
    qualified_name: Text
    """The asset's name, with variables in braces."""
    type: str = ""
    """The asset's entity type. If it is empty, the rule names none."""
    name: Text = ".*"
    """A regular expression for the whole name. Its named groups become variables."""
    parts: tuple[str, ...] = ()
    """Variables for the parts of a dotted name, which must then have that many."""
    confirmed: bool = True
    """False for a name format that the catalog's vendor does not document."""
    staging: bool = False
    """The dataset is a temporary folder, so it is never looked up."""

    def __post_init__(self) -> None:
        try:
            groups = {
                name for text in (self.namespace, self.name) for name in re.compile(text).groupindex
            }
        except re.error as error:
            raise ValueError(f"not a regular expression: {error}") from None
        if re.search(r"\{\w*[:!]", self.qualified_name):
            raise ValueError("qualified_name: a slot is only a name, as in {table}")
        if unknown := self.variables() - groups - _BUILT_IN_VARIABLES - {*self.parts}:
            raise ValueError(f"qualified_name: nothing fills {{{min(unknown)}}}")

    def variables(self) -> set[str]:
        parsed = Formatter().parse(self.qualified_name)
        return {variable for _, variable, _, _ in parsed if variable is not None}


class Asset(NamedTuple):
    """A type and a name that a dataset may have in the catalog. See `AssetMapping`."""

    type: str
    qualified_name: str
    confirmed: bool = True
    staging: bool = False


class _MappingsFile(Section, frozen=True):
    mappings: tuple[AssetMapping, ...]


@cache
def built_in(catalog: str) -> tuple[AssetMapping, ...]:
    """The mappings that ship for "atlas" or "purview"."""
    text = Path(__file__).with_name(f"{catalog}.toml").read_text("utf-8")
    return msgspec.convert(tomllib.loads(text), _MappingsFile).mappings


def assets_of(
    dataset: Dataset, mappings: Iterable[AssetMapping], **settings: str | None
) -> Iterator[Asset]:
    """Yield an asset for each rule that matches, in order, and then one made of the bare name.

    A rule is skipped if one of its variables has no value.
    """
    # An unnamed server has no host, so the rules that need one are skipped.
    has_host = dataset.namespace == Hive().namespace or not is_unnamed(dataset.namespace)
    address = _ADDRESS.match(dataset.namespace if has_host else "")
    assert address
    given = {"namespace": dataset.namespace, "name": dataset.name, "path": dataset.name.strip("/")}
    parts = dotted_parts(dataset.name)
    for rule in mappings:
        namespace = re.fullmatch(rule.namespace, dataset.namespace, re.DOTALL)
        name = re.fullmatch(rule.name, dataset.name, re.DOTALL) if namespace else None
        if not (namespace and name) or len(rule.parts) not in (0, len(parts)):
            continue
        values = settings | given | address.groupdict() | namespace.groupdict() | name.groupdict()
        values |= dict(zip(rule.parts, parts, strict=False))
        if all(values.get(variable) is not None for variable in rule.variables()):
            qualified_name = rule.qualified_name.format_map(values)
            yield Asset(rule.type, qualified_name, confirmed=rule.confirmed, staging=rule.staging)
    yield Asset("", f"{dataset.namespace}/{given['path']}".rstrip("/"), confirmed=False)
