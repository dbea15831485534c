"""Which asset of the catalog a dataset should be. The rules are data, and a user's come first."""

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
from streamproc.model.datasets import Dataset
from streamproc.naming.tables import dotted_parts

_GIVEN = {"namespace", "name", "path", "host", "port", "workspace", "cluster", "metastore_id"}
_ADDRESS = re.compile(r"(?:\w+://(?:[^@/]*@)?(?P<host>[^:/\\]*)(?::(?P<port>\d+))?)?")


class Mapping(Section, frozen=True):
    namespace: Text
    """This and `name` are regular expressions. Their named groups fill `qualified_name`."""
    qualified_name: Text
    type: str = ""
    """With none, an asset of any type will do."""
    name: Text = ".*"
    parts: tuple[str, ...] = ()
    """What to call the parts of a dotted name. It must have that many."""
    confirmed: bool = True
    staging: bool = False

    def __post_init__(self) -> None:
        try:
            groups = {
                name for text in (self.namespace, self.name) for name in re.compile(text).groupindex
            }
        except re.error as error:
            raise ValueError(f"not a regular expression: {error}") from None
        if re.search(r"\{\w*[:!]", self.qualified_name):
            raise ValueError("qualified_name: a slot is only a name, as in {table}")
        if unknown := self.slots() - groups - _GIVEN - {*self.parts}:
            raise ValueError(f"qualified_name: nothing fills {{{min(unknown)}}}")

    def slots(self) -> set[str]:
        return {
            slot for _, slot, _, _ in Formatter().parse(self.qualified_name) if slot is not None
        }


class Asset(NamedTuple):
    type: str
    qualified_name: str
    confirmed: bool = True
    staging: bool = False


class _File(Section, frozen=True):
    mappings: tuple[Mapping, ...]


@cache
def built_in(catalog: str) -> tuple[Mapping, ...]:
    text = Path(__file__).with_name(f"{catalog}.toml").read_text("utf-8")
    return msgspec.convert(tomllib.loads(text), _File).mappings


def assets_of(
    dataset: Dataset, mappings: Iterable[Mapping], **settings: str | None
) -> Iterator[Asset]:
    """Each that it may be, the likeliest first. A rule with a slot that nothing fills is passed."""
    address = _ADDRESS.match(dataset.namespace)
    assert address
    given = {"namespace": dataset.namespace, "name": dataset.name, "path": dataset.name.strip("/")}
    parts = dotted_parts(dataset.name)
    for rule in mappings:
        where = re.fullmatch(rule.namespace, dataset.namespace, re.DOTALL)
        what = where and re.fullmatch(rule.name, dataset.name, re.DOTALL)
        if not (where and what) or len(rule.parts) not in (0, len(parts)):
            continue
        values = settings | given | address.groupdict() | where.groupdict() | what.groupdict()
        values |= dict(zip(rule.parts, parts, strict=False))
        if all(values.get(slot) is not None for slot in rule.slots()):
            yield Asset(
                rule.type, rule.qualified_name.format_map(values), rule.confirmed, rule.staging
            )
    yield Asset("", f"{dataset.namespace}/{given['path']}".rstrip("/"), confirmed=False)
