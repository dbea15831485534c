"""Parts of a report that several formats build alike."""

from collections.abc import Iterable, Mapping

from streamproc.model.datasets import Dataset, Link, merge_links
from streamproc.model.digests import digest_of
from streamproc.model.reports import Facts, Input


def sorted_inputs(links: Mapping[Dataset, Iterable[Link]]) -> tuple[Input, ...]:
    """One input for each source, in the sorted form that `Facts` needs."""
    return tuple(Input(source, merge_links(links[source])) for source in sorted(links))


def keyword(value: str | None) -> str:
    """A value from a fixed set, such as COMPLETE, whatever its case and padding."""
    return value.strip().upper() if value else ""


def short_digest(value: object) -> str:
    """A suffix that tells apart the jobs that have no name of their own."""
    return digest_of(value).hex()[:12]


def why_no_lineage(facts: Facts, *, finished: bool) -> str | None:
    """The reason for `Parsed.no_lineage`, if any.

    Until a run has finished, a later event may still name its outputs.
    """
    if facts.declared or facts.queries or any(each.target for each in facts.statements):
        return None
    if not (facts.mentions or facts.statements):
        return "no datasets"
    if finished and all(mention.read and not mention.written for mention in facts.mentions):
        return "read only"
    return None
