"""Which named server the tables of an unnamed one belong to, where only one fits.

An unnamed server joins the only server of its kind. If there are several, each of its databases
joins the only one that has it. A name that leaves out its database gets the only one that fits.
An address with no scheme joins the only server at that address, and a URL the only Trino there.
"""

import re
from collections.abc import Callable, Collection
from functools import lru_cache
from typing import NamedTuple

from streamproc.model.datasets import Dataset
from streamproc.naming.canonical import normalize_namespace, normalize_table
from streamproc.naming.servers import (
    GENERIC,
    GLUE,
    is_bare_address,
    is_unnamed,
    is_web_address,
    kind_of,
    may_be,
    unnamed_server,
)
from streamproc.naming.stores import Tables, store_of

MAX_SERVERS = 100
"""Of each kind."""
MAX_QUALIFIERS = 1_000
"""Of each server."""

Qualifier = tuple[str, ...]
"""What comes before a table in its name: its database and schema, or fewer."""

Servers = dict[str, list[Qualifier]]
"""By namespace."""

_HIVE = unnamed_server("hive")
_PART = re.compile(r'(?:"[^"]*"|`[^`]*`|\[[^\[\]]*\]|[^."`\[]+|[^.])+')
_MAX_PARTS = 3
_MAX_PART_LENGTH = 260
_ALL = ""


class Join(NamedTuple):
    """Where some tables of an unnamed server belong."""

    namespace: str
    prefix: Qualifier = ()
    """What their names leave out."""


Joins = dict[str, dict[str, Join]]
"""By unnamed server, and then by `_scope`, or `_ALL` for every other table."""


@lru_cache(maxsize=16_384)
def qualifier_of(name: str) -> Qualifier:
    """Its parts keep their quotes. They are cut off at a size that no database allows."""
    parts = _PART.findall(name)[:-1]
    return tuple([part[:_MAX_PART_LENGTH] for part in parts[:_MAX_PARTS]])


def joined(dataset: Dataset, joins: Joins) -> Dataset:
    """A table under the server that it joins, or else as it is."""
    scopes = joins.get(dataset.namespace)
    if scopes and (join := scopes.get(_scope(qualifier_of(dataset.name))) or scopes.get(_ALL)):
        return normalize_table(join.namespace, ".".join((*join.prefix, dataset.name)))
    return dataset


def metastore_in(joins: Joins) -> str | None:
    """The server that Hive's records join, with their jobs."""
    join = joins.get(_HIVE, {}).get(_ALL)
    return join.namespace if join else None


def find_joins(servers: Servers, hive_namespace: str, aliased: Callable[[str], str]) -> Joins:
    """Decide for each unnamed server. `aliased` applies the operator's aliases, which win."""
    unnamed = sorted(filter(is_unnamed, servers), key=lambda each: (each == GENERIC, each))
    places: dict[str, set[Qualifier]] = {}
    joins = {}
    for address in filter(is_bare_address, servers):
        if aliased(address) == address and (server := _server_at(address, servers)):
            joins[address] = {_ALL: Join(server)}
    for url in filter(is_web_address, servers):
        engines = [each for each in servers if kind_of(each) in ("trino", "presto")]
        if aliased(url) == url and (server := _server_at(url.partition("://")[2], engines)):
            joins[url] = {_scope(qualifier): Join(server) for qualifier in servers[url]}
    for namespace in servers.keys() - unnamed if unnamed else ():
        server = min(joins[namespace].values()).namespace if namespace in joins else namespace
        places.setdefault(aliased(server), set()).update(servers[namespace])
    for namespace in unnamed:
        if aliased(namespace) != namespace:
            candidates = [aliased(namespace)]
        elif namespace == _HIVE != hive_namespace:
            candidates = [aliased(normalize_namespace(hive_namespace))]
        else:
            candidates = _candidates(namespace, places)
        scopes = _scopes(namespace, servers[namespace], candidates, places)
        if aliased(namespace) != namespace:
            scopes = {scope: join for scope, join in scopes.items() if join.prefix}
        if scopes:
            joins[namespace] = scopes
    return joins


def _server_at(address: str, namespaces: Collection[str]) -> str | None:
    """The only server with this host, and with this port if the address has one."""
    found = []
    for namespace in namespaces:
        scheme, _, own = namespace.partition("://")
        same = normalize_namespace(f"{scheme}://{address}") == namespace
        if own and (same or own.partition(":")[0] == address.lower()):
            found.append(namespace)
    return found[0] if len(found) == 1 else None


def _candidates(unnamed: str, namespaces: Collection[str]) -> list[str]:
    fitting = [each for each in namespaces if may_be(unnamed, each)]
    return [each for each in fitting if kind_of(each) == kind_of(unnamed)] or fitting


def _scopes(
    unnamed: str, own: list[Qualifier], candidates: list[str], places: dict[str, set[Qualifier]]
) -> dict[str, Join]:
    """The joins of one server. Its qualifiers are added to `places`, where they now belong."""
    only = candidates[0] if len(candidates) == 1 and not candidates[0].startswith(GLUE) else None
    if unnamed == GENERIC and not (only and any(_fits(each, only, places) for each in own)):
        only = None  # it could be any database, so being the only one is not enough
    usual = Join(only if only and unnamed != GENERIC else unnamed)
    scopes = {} if usual.namespace == unnamed else {_ALL: usual}
    # Hive's jobs join with its tables, so all go one way. Nor is a list that was cut off evidence.
    by_scope = unnamed != _HIVE and len(candidates) < MAX_SERVERS - 1
    by_scope &= all(len(places.get(each, ())) < MAX_QUALIFIERS for each in candidates)
    decided: dict[str, Join] = {}
    for qualifier in sorted(own, key=len, reverse=True):  # the longer ones complete the shorter
        scope = _scope(qualifier)
        if by_scope and scope not in decided:
            servers = (*candidates, unnamed)
            fits = {fit for each in servers for fit in _fits(qualifier, each, places)}
            if only and not fits:
                fits = {Join(only, _only_database(qualifier, places.get(only, ())))}
            decided[scope] = fits.pop() if len(fits) == 1 else usual
        join = decided.get(scope, usual)
        places.setdefault(join.namespace, set()).add(join.prefix + qualifier)
    return scopes | {scope: join for scope, join in decided.items() if join != usual}


def _fits(qualifier: Qualifier, namespace: str, places: dict[str, set[Qualifier]]) -> set[Join]:
    """The ways in which a server has this database or, for a shorter name, this schema."""
    known: Collection[Qualifier] = places.get(namespace, ())
    if not qualifier:
        store = store_of(namespace)
        default = store.default_schema if isinstance(store, Tables) else None
        known = [each for each in known if each[-1:] == (default,)] or known
        return {Join(namespace, each) for each in known if not namespace.startswith(GLUE)}
    size, first = len(qualifier), qualifier[0].casefold()
    return {
        Join(namespace, each[:-size])
        for each in known
        if len(each) >= size and each[-size].casefold() == first
    }


def _only_database(qualifier: Qualifier, known: Collection[Qualifier]) -> Qualifier:
    """For a name with a schema and no database, that of a server that has only one."""
    databases = {each[:-1] for each in known}
    return databases.pop() if len(qualifier) == len(databases) == 1 else ()


def _scope(qualifier: Qualifier) -> str:
    """The tables that join together, as `shop.*.*`, `sales.*` or `*`."""
    return ".".join((*qualifier[:1], *"*" * len(qualifier))).casefold() or "*"
