"""What a run's SQL says of its lineage, given some schemas, and how that joins its producer's.

The jobs stage binds with no schemas, and the graph stage again with those that it knows.
"""

from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter
from threading import Lock

from cachetools import LRUCache, cached
from msgspec import msgpack
from msgspec.structs import replace

from streamproc.model.binding import Bound, bind
from streamproc.model.claims import Claim, ClaimedInput, ClaimedSql, LinkOrigin
from streamproc.model.datasets import WHOLE_TABLE, Dataset, Link, Ref
from streamproc.model.plans import Statement
from streamproc.model.schemas import RunStatement

SchemaOf = Callable[[Ref], Sequence[str] | None]

_CACHED_BYTES = 6 * 2**20
"""As encoded. It is room for a batch's statements, which several steps of two stages bind."""


def no_schema(_: object) -> None:
    return None


def bind_statement(each: RunStatement, schema_of: SchemaOf = no_schema) -> Bound:
    by_text, wanted, _ = _by_text(each.statement)
    if all(schema_of(each.ref(dataset)) is None for dataset in wanted):
        return by_text
    return bind(each.statement, lambda dataset: schema_of(each.ref(dataset)))


@cached(LRUCache(_CACHED_BYTES, itemgetter(2)), lock=Lock())
def _by_text(statement: Statement) -> tuple[Bound, list[Dataset], int]:
    """The binding with no schemas, the schemas that it lacked, and the size of it all."""
    wanted: list[Dataset] = []
    bound = bind(statement, wanted.append)
    return bound, wanted, len(msgpack.encode((statement, bound)))


def weight_of(each: RunStatement | None) -> int:
    """Roughly its memory, counted in links, for the caches that hold it."""
    return len(msgpack.encode(each)) // 20 if each else 0


def columns_used(
    each: RunStatement, schema_of: SchemaOf = no_schema
) -> dict[Ref, tuple[tuple[str, ...], bool]]:
    """By source: the columns that a statement is sure to use, and whether it may use others."""
    bound = bind_statement(each, schema_of)
    used: dict[Ref, tuple[tuple[str, ...], bool]] = {}
    for source in bound.inputs:
        ref = each.ref(source.source)
        before, is_open = used.get(ref, ((), False))
        columns = {*before, *(link.source for link in source.links)} - {WHOLE_TABLE}
        used[ref] = tuple(sorted(columns)), is_open or source.source in bound.unresolved
    return used


def bound_claim(claim: Claim, schema_of: SchemaOf = no_schema) -> Claim:
    """The claim with the inputs that its SQL gives. What an earlier binding gave is replaced."""
    sql = claim.sql
    if sql is None:
        return claim
    found: set[tuple[ClaimedInput, LinkOrigin]] = set()
    unresolved: set[Ref] = set()
    for each in sql.statements:
        bound = bind_statement(each, schema_of)
        unresolved.update(map(each.ref, bound.unresolved))
        found.update(_inputs(sql, each, bound))

    open_names = {name for ref in unresolved for name in _names(ref)}
    kept = [each for each in sql.reported if sql.completes or open_names & _names(each.source)]
    found.update((each, "event") for each in kept)
    if sql.completes:  # an engine that gives links from its plan has resolved the source itself
        linked = {name for each in kept if each.links for name in _names(each.source)}
        unresolved = {ref for ref in unresolved if not linked & _names(ref)}
    in_order = sorted(found)
    origins = tuple(origin for _, origin in in_order)
    return replace(
        claim,
        inputs=tuple(each for each, _ in in_order),
        sql=replace(sql, origins=origins, unresolved=tuple(sorted(unresolved))),
    )


def _inputs(
    sql: ClaimedSql, each: RunStatement, bound: Bound
) -> Iterator[tuple[ClaimedInput, LinkOrigin]]:
    in_text = {source.source: set(source.links) for source in bind_statement(each).inputs}
    for source in bound.inputs:
        # A MERGE or an incremental model consults its target only to choose rows.
        is_own = source.source == each.statement.target
        if is_own and not any(link.kind == "direct" for link in source.links):
            continue
        ref = each.ref(source.source)
        masked = _masked(sql, ref)
        links: dict[LinkOrigin, list[Link]] = {"sql": []}
        for link in source.links:
            origin: LinkOrigin = "sql" if link in in_text.get(source.source, ()) else "schema"
            masking = replace(link, masking=True)
            links.setdefault(origin, []).append(masking if masking in masked else link)
        yield from ((ClaimedInput(ref, tuple(own)), origin) for origin, own in links.items())


def _masked(sql: ClaimedSql, source: Ref) -> set[Link]:
    """The producer may know that a function hides a value, where the text does not show it."""
    same = (each for each in sql.reported if _names(each.source) & _names(source))
    return {link for each in same for link in each.links if link.masking}


def _names(ref: Ref) -> set[Dataset]:
    return {ref.dataset, *ref.tables}
