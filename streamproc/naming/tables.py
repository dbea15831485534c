"""The dotted names of tables."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from streamproc.model.datasets import Dataset
from streamproc.naming.addresses import Address
from streamproc.naming.stores import Tables

_PART = re.compile(
    r"""(?: \[(?:[^\]]|\]\])+\] | "(?:[^"]|"")+" | `(?:[^`]|``)+` | [^."`\[]* ) (?=\.|\Z)""",
    re.VERBOSE,
)
_PLAIN = re.compile(r"\w+(?:\.\w+)+", re.ASCII)
_NEEDS_QUOTES = re.compile(r'[."`\[]')


class _Part(NamedTuple):
    text: str
    quoted: bool = False


def table_name(store: Tables, address: Address, name: str, applied: list[str]) -> str:
    """A table's canonical name: with the levels that are known, in the store's case and quotes."""
    is_plain = name.count(".") + 1 == store.levels and _PLAIN.fullmatch(name)
    if is_plain and (not store.fold or store.fold(name) == name):
        return name
    given = _split(name)
    if not given or not given[-1].text:
        return _folded(store, _Part(name, quoted=not given), applied)
    parts = _completed(store, address, given, applied)
    written = [_written(store, part, applied) for part in parts]
    if any(part.quoted and not _needs_quotes(store, _folded(store, part, [])) for part in given):
        applied.append("Only a part that needs quotes or brackets has them.")
    return ".".join(written)


def dotted_parts(name: str) -> list[str]:
    """The parts of a dotted name, without their quotes."""
    return [part.text for part in _split(name) or [_Part(name)]]


def tables_named(parts: Sequence[str], tables: Iterable[Dataset]) -> list[Dataset]:
    """Those that a name in SQL may mean. Either may lack upper levels, and case decides ties."""
    found: dict[bool, list[Dataset]] = {True: [], False: []}
    for table in tables:
        pairs = list(zip(reversed(parts), reversed(dotted_parts(table.name)), strict=False))
        if all(a.casefold() == b.casefold() for a, b in pairs if a):
            found[all(a == b for a, b in pairs)].append(table)
    return found[True] or found[False]


def database_of(address: Address) -> str:
    """The database that a connection string names, or else empty."""
    named = address.parameter("databasename", "database", "dbname", "db", "catalog", "keyspace")
    return named or (address.path[0] if address.path else "")


def _split(name: str) -> list[_Part] | None:
    """The parts of a dotted name. None where its quotes do not pair up."""
    parts = []
    at = 0
    while at <= len(name):
        found = _PART.match(name, at)
        if not found:
            return None
        text = found[0]
        at = found.end() + 1
        if text[:1] in ("[", '"', "`"):
            parts.append(_Part(text[1:-1].replace(text[-1] * 2, text[-1]), quoted=True))
        else:
            parts.append(_Part(text))
    return parts


def _completed(
    store: Tables, address: Address, given: list[_Part], applied: list[str]
) -> list[_Part]:
    """Drop the default catalog, and add the schema and database that the name leaves out."""
    parts = list(given)
    while len(parts) > store.levels and parts[0].text.lower() == store.default_catalog:
        applied.append(f"The catalog {store.default_catalog} is left out.")
        del parts[0]
    database = database_of(address)
    if len(parts) == 1 and not (database and store.levels == 2):
        schema = address.parameter("currentschema", "schema") or "".join(address.path[1:2])
        if schema:
            applied.append("The schema moves from the namespace to the name.")
            parts.insert(0, _Part(schema))
        elif store.default_schema:
            parts.insert(0, _Part(""))
    if len(parts) > 1 and not parts[-2].text and store.default_schema:
        applied.append(f"A table that names no schema is in {store.default_schema}.")
        parts[-2] = _Part(store.default_schema)
    if database and len(parts) < store.levels:
        applied.append("The database moves from the namespace to the name.")
        parts.insert(0, _Part(database))
    return parts


def _written(store: Tables, part: _Part, applied: list[str]) -> str:
    text = _folded(store, part, applied)
    if _needs_quotes(store, text):
        opening = store.quotes[0]
        closing = store.quotes[1]
        return opening + text.replace(closing, closing * 2) + closing
    return text


def _needs_quotes(store: Tables, text: str) -> bool:
    return bool(_NEEDS_QUOTES.search(text) or (store.fold and text != store.fold(text)))


def _folded(store: Tables, part: _Part, applied: list[str]) -> str:
    if not store.fold or (part.quoted and store.quotes_keep_case):
        return part.text
    text = store.fold(part.text)
    if text != part.text:
        applied.append(f"Names in {store.scheme} are in {store.fold.__name__} case.")
    return text
