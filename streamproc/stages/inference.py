"""From what a run's events said to its claims. Pure functions of facts."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator

from cachetools import LRUCache

from streamproc.model.claims import Claim, ClaimedFeed, Ref
from streamproc.model.datasets import Dataset, Job
from streamproc.model.reports import Facts, Feed, Lineage, Mention, Report, Symlink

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


def claims_of(job_namespace: str, job_name: str, facts: Facts) -> dict[Dataset, Claim]:
    """A run's claims, by their target as it was spelled."""
    job = Job(job_namespace, job_name, facts.engine)
    names = _RunNames(facts)
    return {
        lineage.target: Claim(
            job,
            names.ref(lineage.target),
            tuple(
                sorted(ClaimedFeed(names.ref(feed.source), feed.links) for feed in lineage.feeds)
            ),
        )
        for lineage in facts.declared or _infer(facts, names)
    }


class ClaimCache:
    """Most runs repeat an earlier one, so their claims need not be worked out again."""

    def __init__(self) -> None:
        self._known: LRUCache[Hashable, dict[Dataset, Claim]] = LRUCache(_CACHED_LINKS, _weight)

    def of_report(self, report: Report) -> dict[Dataset, Claim]:
        facts = report.facts
        return self.claims(report.job_namespace, report.job_name, (facts.digest,), lambda: facts)

    def claims(
        self, job_namespace: str, job_name: str, digests: Hashable, load: Callable[[], Facts]
    ) -> dict[Dataset, Claim]:
        """`digests` identifies the facts that `load` would give."""
        key = (job_namespace, job_name, digests)
        if (claims := self._known.get(key)) is None:
            claims = claims_of(job_namespace, job_name, load())
            if _weight(claims) <= _CACHED_LINKS:
                self._known[key] = claims
        return claims


def _weight(claims: dict[Dataset, Claim]) -> int:
    """Roughly their memory, counted in links."""
    return 10 + sum(5 + len(feed.links) for claim in claims.values() for feed in claim.feeds)


def lasting_symlinks(facts: Facts) -> Iterator[Symlink]:
    """The symlinks that hold beyond their run. Spark gets the path of a DROP or RENAME wrong."""
    for mention in facts.mentions:
        if not (mention.lifecycle and mention.lifecycle.change in ("DROP", "RENAME")):
            yield from mention.symlinks or ()


class _RunNames:
    """What a run's own symlinks say about the names in it."""

    def __init__(self, facts: Facts) -> None:
        self._tables: dict[Dataset, set[Dataset]] = defaultdict(set)
        for mention in facts.mentions:
            for symlink in mention.symlinks or ():
                if not symlink.weak:
                    self._tables[symlink.path].add(symlink.table)

    def ref(self, dataset: Dataset) -> Ref:
        return Ref(dataset, tuple(sorted(self._tables.get(dataset, ()))))

    def spellings(self, dataset: Dataset) -> set[Dataset]:
        return {dataset, *self._tables.get(dataset, ())}


def _infer(facts: Facts, names: _RunNames) -> Iterator[Lineage]:
    """Column lineage says which input fed which output. Any other input may have fed them all."""
    inputs = [mention.dataset for mention in facts.mentions if mention.read]
    outputs = [mention for mention in facts.mentions if mention.written]
    attributed = {
        spelling
        for output in outputs
        for feed in output.column_lineage or ()
        for spelling in names.spellings(feed.source)
    }
    unattributed = [source for source in inputs if not names.spellings(source) & attributed]
    for output in outputs:
        if output.column_lineage:
            feeds = (*output.column_lineage, *map(Feed, unattributed))
        else:
            feeds = tuple(map(Feed, inputs))
        if feeds:
            yield Lineage(output.dataset, feeds)
