"""The database servers that events have named, and the databases and schemas that each has.

Kafka clusters and addresses with no scheme are listed too, since one may join the other.
They only add up, so the order of events cannot matter. `naming.joins` decides from them.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, groupby, islice

from streamproc.model.claims import Claim
from streamproc.model.dataset_facts import DatasetFact
from streamproc.model.datasets import Ref
from streamproc.model.messages import Claimed, GraphMessage, Linked
from streamproc.naming.credentials import address_without_credentials
from streamproc.naming.joins import MAX_QUALIFIERS, MAX_SERVERS, Servers, qualifier_of
from streamproc.naming.servers import (
    column_fold,
    in_usual_spelling,
    is_bare_address,
    is_unnamed,
    is_web_address,
    kind_of,
)
from streamproc.naming.staging import is_staging
from streamproc.stages.graph.claim_reader import stored_claims
from streamproc.stages.graph.raw_names import RAW_NAMES
from streamproc.stages.graph.reresolve import start_pass
from streamproc.stages.graph.resolver import SYMLINKS
from streamproc.state.tables import State, Table

_SERVERS = Table("servers", Servers, large=True, on_rebuild="clear")
"""One row: the servers, with the unnamed ones that are in use."""

_TRINO_TABLE = re.compile(r"[^./]+\.[^./]+\.[^./]+")


def known_servers(state: State) -> Servers:
    return state[_SERVERS].get(b"") or {}


def note_servers(state: State, batch: Sequence[GraphMessage], *, upgrading: bool) -> Servers:
    """Add a batch's servers, and return all. `upgrading` marks the first batch of an old state."""
    stored = known_servers(state)
    refs = _refs_of_messages(batch)
    found = _servers_in(refs)
    if not stored and (found or upgrading):
        # Once, for a state of an earlier format or a rebuilt one.
        found = _servers_in(chain(refs, _stored_refs(state)))
        if upgrading and any(map(_resolves_differently, _stored_refs(state))):
            start_pass(state)
    if all(each.issubset(stored.get(namespace, ())) for namespace, each in found.items()):
        return stored
    # The lowest are kept, since those are the same in any order.
    in_order = sorted({*stored, *found}, key=lambda ns: (_group(ns), not is_unnamed(ns), ns))
    servers = {
        namespace: sorted(found[namespace].union(stored.get(namespace, ())))[:MAX_QUALIFIERS]
        for _, of_kind in groupby(in_order, _group)
        for namespace in islice(of_kind, MAX_SERVERS)
    }
    if servers != stored:
        state[_SERVERS].put(b"", servers)
    return servers


def _resolves_differently(ref: Ref) -> bool:
    """Than in formats 1 and 2, which changed no spelling here, and folded only Hive's columns."""
    return is_staging(ref.dataset) or any(
        in_usual_spelling(each) != each
        or (column_fold(each.namespace) and kind_of(each.namespace) != "hive")
        for each in (ref.dataset, *ref.tables)
    )


@lru_cache(maxsize=1024)
def _group(namespace: str) -> str:
    """The servers that share a limit. Empty for a namespace that is not listed."""
    if is_bare_address(namespace):
        return "address"
    if is_web_address(namespace):
        return "web"
    return kind_of(namespace) or ("kafka" if namespace.startswith("kafka://") else "")


def _servers_in(refs: Iterable[Ref]) -> defaultdict[str, set[tuple[str, ...]]]:
    named = {
        (each.namespace, () if group == "kafka" else qualifier_of(each.name))
        for ref in refs
        for each in (ref.dataset, *ref.tables)
        if (group := _group(each.namespace))
        if group != "web" or _TRINO_TABLE.fullmatch(each.name)
    }
    servers = defaultdict(set)
    for namespace, qualifier in named:
        # Formats 1 and 2 stored some credentials.
        if _group(clean := address_without_credentials(namespace)):
            servers[clean].add(qualifier)
    return servers


def _refs_of_messages(batch: Sequence[GraphMessage]) -> set[Ref]:
    refs = set()
    for message in batch:
        if isinstance(message, DatasetFact):
            refs.add(message.dataset)
        elif type(message) is Claimed:
            refs.update(_refs_of_claim(message.claim))
        elif type(message) is Linked:
            refs.add(Ref(message.symlink.table))
    return refs


def _refs_of_claim(claim: Claim) -> Iterable[Ref]:
    return claim.target, *(each.source for each in claim.inputs)


def _stored_refs(state: State) -> Iterator[Ref]:
    yield from (Ref(symlink.table) for _, symlink in state[SYMLINKS].scan())
    yield from (name.ref for _, name in state[RAW_NAMES].scan())
    yield from chain.from_iterable(map(_refs_of_claim, stored_claims(state)))
