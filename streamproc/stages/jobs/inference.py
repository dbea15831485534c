"""From what a run's events said to its claims. Pure functions of facts."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator

from cachetools import LRUCache
from msgspec.structs import replace

from streamproc.model.claims import Claim, ClaimedInput, Target
from streamproc.model.datasets import Dataset, Job, Link, Ref, outermost
from streamproc.model.reports import Facts, Input, Lineage, Mention, Mount, Report, Symlink
from streamproc.naming.local_names import scoped
from streamproc.naming.mounts import mounted

Claims = dict[Target, Claim]

_CACHED_LINKS = 100_000


def merge_facts(oldest_first: Iterable[Facts]) -> Facts:
    """Datasets add up. Of two facets of one kind on one thing, the later replaces the earlier."""
    merged = Facts()
    mentions: dict[Dataset, Mention] = {}
    for facts in oldest_first:
        for mention in facts.mentions:
            earlier = mentions.get(mention.dataset)
            mentions[mention.dataset] = _merge_mentions(earlier, mention) if earlier else mention
        merged = Facts(
            engine=facts.engine or merged.engine,
            declared=merged.declared if facts.declared is None else facts.declared,
            mounts=merged.mounts if facts.mounts is None else facts.mounts,
        )
    in_order = tuple(mentions[dataset] for dataset in sorted(mentions))
    return Facts(merged.engine, in_order, merged.declared, merged.mounts)


def _merge_mentions(old: Mention, new: Mention) -> Mention:
    return Mention(
        dataset=new.dataset,
        read=old.read or new.read,
        written=old.written or new.written,
        column_lineage=old.column_lineage if new.column_lineage is None else new.column_lineage,
        symlinks=old.symlinks if new.symlinks is None else new.symlinks,
        lifecycle=old.lifecycle if new.lifecycle is None else new.lifecycle,
        schema=old.schema if new.schema is None else new.schema,
        columns_read=tuple(sorted({*old.columns_read, *new.columns_read})),
        pattern=new.pattern or old.pattern,
    )


def claims_of(job_namespace: str, job_name: str, facts: Facts) -> Claims:
    job = Job(job_namespace, job_name, facts.engine)
    names = RunNames(job, facts)
    mentions = {mention.dataset: mention for mention in facts.mentions}
    feeds = {
        lineage.target: [
            ClaimedInput(names.ref(feed.source), feed.links) for feed in lineage.inputs
        ]
        for lineage in facts.declared or _infer(facts, names)
    }
    for mention in facts.mentions:
        if old_name := _old_name(mention, names):
            feeds.setdefault(mention.dataset, []).append(old_name)

    claims: Claims = {}
    for target, own in feeds.items():
        said = mentions.get(target) or Mention(target)
        claims[Target(target)] = Claim(
            job,
            names.ref(target),
            tuple(sorted(own)),
            pattern=said.pattern,
            unexplained=_unexplained(said.schema or (), own),
        )
    for dataset, mention in mentions.items():
        dropped = _change(mention) == "DROP"
        if dataset not in feeds and (dropped or mention.written):
            claims[Target(dataset, is_note=True)] = Claim(job, names.ref(dataset), dropped=dropped)
    return claims


def _unexplained(schema: tuple[str, ...], feeds: list[ClaimedInput]) -> tuple[str, ...]:
    explained = {outermost(link.target) for feed in feeds for link in feed.links}
    return tuple(name for name in schema if outermost(name) not in explained) if explained else ()


class ClaimCache:
    """Most runs repeat an earlier one, so their claims need not be worked out again."""

    def __init__(self) -> None:
        self._known: LRUCache[Hashable, Claims] = LRUCache(_CACHED_LINKS, _weight)

    def of_report(self, report: Report) -> Claims:
        facts = report.facts
        return self.claims(report.job_namespace, report.job_name, (facts.digest,), lambda: facts)

    def claims(
        self, job_namespace: str, job_name: str, digests: Hashable, load: Callable[[], Facts]
    ) -> Claims:
        """`digests` identifies the facts that `load` would give."""
        key = (job_namespace, job_name, digests)
        if (claims := self._known.get(key)) is None:
            claims = claims_of(job_namespace, job_name, load())
            if _weight(claims) <= _CACHED_LINKS:
                self._known[key] = claims
        return claims


def _weight(claims: Claims) -> int:
    """Roughly their memory, counted in links."""
    feeds = [feed for claim in claims.values() for feed in claim.inputs]
    return 10 + 5 * (len(claims) + len(feeds)) + sum(len(feed.links) for feed in feeds)


def lasting_symlinks(facts: Facts, mounts: tuple[Mount, ...] | None) -> Iterator[Symlink]:
    """The symlinks that hold beyond their run. Spark gets the path of a DROP or RENAME wrong."""
    for mention in facts.mentions:
        if _change(mention) not in ("DROP", "RENAME"):
            for symlink in mention.symlinks or ():
                yield replace(symlink, path=mounted(symlink.path, mounts)) if mounts else symlink


class RunNames:
    """What a run's own mounts and symlinks say about the names in it."""

    def __init__(self, job: Job, facts: Facts) -> None:
        self._job = job
        self._mounts = facts.mounts
        self._tables: dict[Dataset, set[Dataset]] = defaultdict(set)
        for mention in facts.mentions:
            for symlink in mention.symlinks or ():
                if not symlink.weak:
                    self._tables[self.located(symlink.path)].add(symlink.table)

    def located(self, dataset: Dataset) -> Dataset:
        dataset = mounted(dataset, self._mounts) if self._mounts else dataset
        return scoped(dataset, self._job.namespace, self._job.name)

    def ref(self, dataset: Dataset) -> Ref:
        located = self.located(dataset)
        return Ref(located, tuple(sorted(self._tables.get(located, ()))))

    def spellings(self, dataset: Dataset) -> set[Dataset]:
        ref = self.ref(dataset)
        return {ref.dataset, *ref.tables}


def _change(mention: Mention) -> str | None:
    return mention.lifecycle.change if mention.lifecycle else None


def _old_name(mention: Mention, names: RunNames) -> ClaimedInput | None:
    """A rename is an edge from the old name to the new, which keeps every column."""
    if _change(mention) != "RENAME" or not (mention.lifecycle and mention.lifecycle.previous):
        return None
    old, new = names.located(mention.lifecycle.previous), names.ref(mention.dataset)
    if Ref(old) == new:
        return None
    links = tuple(Link(column, column, "direct") for column in mention.schema or ())
    return ClaimedInput(Ref(old, renamed_to=new.tables), links)


def _infer(facts: Facts, names: RunNames) -> Iterator[Lineage]:
    """Column lineage says which input fed which output. Any other input may have fed them all."""
    inputs = [mention.dataset for mention in facts.mentions if mention.read]
    outputs = [m for m in facts.mentions if m.written and _change(m) != "DROP"]
    attributed = {
        spelling
        for output in outputs
        for feed in output.column_lineage or ()
        for spelling in names.spellings(feed.source)
    }
    unattributed = [source for source in inputs if not names.spellings(source) & attributed]
    for output in outputs:
        if output.column_lineage:
            feeds = (*output.column_lineage, *map(Input, unattributed))
        else:
            feeds = tuple(map(Input, inputs))
        if feeds:
            yield Lineage(output.dataset, feeds)
