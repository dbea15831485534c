"""From the datasets of an event to its facts."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from streamproc.formats.format import Context
from streamproc.formats.openlineage.details import columns_of
from streamproc.formats.openlineage.events import (
    Identifier,
    InputFacets,
    JobLineageFacet,
    LifecycleFacet,
    LineageEntry,
    OutputFacets,
    Subject,
)
from streamproc.formats.openlineage.links import LinkBuilder
from streamproc.model.datasets import Dataset
from streamproc.model.reports import Facts, Lifecycle, Lineage, Mention, Mount, Symlink
from streamproc.naming.local_names import is_local
from streamproc.naming.paths import in_filesystem, is_path


class JobFields(Struct, array_like=True):
    """All that the facts of a run or job event depend on."""

    engine: str
    inputs: list[tuple[Dataset, InputFacets | None]]
    outputs: list[tuple[Dataset, OutputFacets | None]]
    """Both are spelled, so that a rerun on another partition's folder has equal fields."""
    mounts: tuple[Mount, ...] | None
    lineage: tuple[JobLineageFacet, tuple[str, str]] | None
    """With the event's own job, which the facet may name."""


def job_facts(context: Context, fields: JobFields) -> Facts:
    links = LinkBuilder(context)
    declared: tuple[Lineage, ...] | None = None
    if fields.lineage:
        facet, job = fields.lineage
        entries = [] if facet.deleted else facet.entries or []
        declared = links.declared(entries, job, "$.job.facets.lineage")

    read: dict[Dataset, list[InputFacets]] = defaultdict(list)
    for dataset, input_facets in fields.inputs:
        read[dataset].append(input_facets or InputFacets())
    written: dict[Dataset, list[OutputFacets]] = defaultdict(list)
    for dataset, output_facets in fields.outputs:
        written[dataset].append(output_facets or OutputFacets())
    if not declared:
        context.check_links(len(read) * len(written), "`$.inputs` x `$.outputs`")

    mentions = tuple(
        _mention(context, links, dataset, read.get(dataset, []), written.get(dataset, []))
        for dataset in sorted(read.keys() | written.keys())
    )
    return Facts(fields.engine, mentions, declared, fields.mounts)


def dataset_facts(context: Context, engine: str, subject: Subject) -> Facts:
    dataset = context.dataset(subject.namespace, subject.name)
    if not subject.facets:
        return Facts(engine, (Mention(dataset),))

    links = LinkBuilder(context)
    declared: tuple[Lineage, ...] | None = None
    if facet := subject.facets.lineage:
        entry = LineageEntry("DATASET", subject.namespace, subject.name, facet.inputs, facet.fields)
        entries = [] if facet.deleted else [entry]
        declared = links.declared(entries, (None, None), "$.dataset.facets.lineage")
    said = _mention(context, links, dataset, [], [subject.facets])
    # Nothing ran, but column lineage makes edges only into a dataset that counts as written.
    mention = replace(said, written=bool(said.column_lineage) and not declared)
    return Facts(engine, (mention,), declared)


def _mention(
    context: Context,
    links: LinkBuilder,
    dataset: Dataset,
    as_input: list[InputFacets],
    as_output: list[OutputFacets],
) -> Mention:
    """Unite all that an event says of a dataset, which it may list several times."""
    both = [*as_input, *as_output]
    lineages = [facets.column_lineage for facets in as_output if facets.column_lineage]
    symlinks = [facets.symlinks for facets in both if facets.symlinks]
    identifiers = (
        item for facet in symlinks if not facet.deleted for item in facet.identifiers or ()
    )
    schemas = [found for one in both if (found := columns_of(context, one.schema)) is not None]
    lifecycles = [
        _lifecycle(context, facet) for one in as_output if (facet := one.lifecycle_state_change)
    ]
    return Mention(
        dataset,
        read=bool(as_input),
        written=bool(as_output),
        column_lineage=links.column_lineage(lineages) if lineages else None,
        symlinks=_symlinks(context, dataset, identifiers) if symlinks else None,
        lifecycle=lifecycles[-1] if lifecycles else None,
        schema=tuple(sorted(set().union(*schemas))) if schemas else None,
    )


def _symlinks(
    context: Context, dataset: Dataset, identifiers: Iterable[Identifier]
) -> tuple[Symlink, ...]:
    """Spark names the path and links the table. Hive's integration does the opposite."""
    symlinks = set()
    for identifier in identifiers:
        names_path = identifier.type == "LOCATION" or (
            identifier.type != "TABLE" and not is_path(dataset)
        )
        spelled = context.table if identifier.type == "TABLE" else context.dataset
        other = spelled(identifier.namespace, identifier.name)
        path, table = (other, dataset) if names_path else (dataset, other)
        weak = in_filesystem(table)
        if is_local(table) or (weak and "/" in table.name):
            continue
        if is_path(path) and path != table:
            symlinks.add(Symlink(path, table, weak))
    return tuple(sorted(symlinks))


def _lifecycle(context: Context, facet: LifecycleFacet) -> Lifecycle:
    if facet.deleted:
        return Lifecycle("")
    old = facet.previous_identifier
    previous = context.dataset(old.namespace, old.name) if old else None
    return Lifecycle((facet.lifecycle_state_change or "").upper(), previous)
