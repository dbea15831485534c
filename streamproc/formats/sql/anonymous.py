"""Takes the names of temporary tables out of a plan, since they may be new in each run."""

from collections.abc import Iterator, Set
from typing import TypeVar, cast

from msgspec import Struct
from msgspec.structs import astuple, replace

from streamproc.model.plans import Name, Row, Select, Source, Star, Statement

_Part = TypeVar("_Part")


def without_names(statement: Statement, names: Set[str]) -> Statement:
    """Number the sources that have these names, which are in lower case, and their qualifiers."""
    selects = (each for each in statement.plan if isinstance(each, Select))
    own = (source.name[-1].casefold() for each in selects for source in each.sources if source.name)
    used = dict.fromkeys(name for name in own if name in names)
    if used:
        # A name that stands alone may be a column, or the table's whole row, so it must stay.
        alone = set(_alone(statement.plan))
        used = dict.fromkeys(name for name in used if name not in alone)
    if not used:
        return statement
    numbers = {name: f"#{number}" for number, name in enumerate(used)}
    return replace(statement, plan=_numbered(statement.plan, numbers))


def _alone(part: object) -> Iterator[str]:
    if isinstance(part, Name):
        if len(part.parts) == 1:
            yield part.parts[0].casefold()
    elif isinstance(part, tuple | Struct):
        for each in part if isinstance(part, tuple) else astuple(part):
            yield from _alone(each)


def _numbered(part: _Part, numbers: dict[str, str]) -> _Part:
    def qualifier(parts: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(numbers.get(each.casefold(), each) for each in parts)

    new: object = part
    if isinstance(part, Name):
        new = replace(part, parts=(*qualifier(part.parts[:-1]), part.parts[-1]))
    elif isinstance(part, tuple):
        new = tuple(_numbered(each, numbers) for each in part)
    elif isinstance(part, Struct):
        new = type(part)(*_numbered(astuple(part), numbers))
        if isinstance(new, Source):
            new = replace(new, name=qualifier(new.name))
        elif isinstance(new, Star | Row):
            new = replace(new, qualifier=qualifier(new.qualifier))
    return cast(_Part, new)
