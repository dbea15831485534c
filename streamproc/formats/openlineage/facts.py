"""From the datasets of an event to its `Facts`."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Literal

from msgspec import Raw, Struct
from msgspec.structs import replace

from streamproc.formats.building import keyword
from streamproc.formats.format import Context
from streamproc.formats.openlineage.dataset_details import columns_of
from streamproc.formats.openlineage.events import (
    Identifier,
    InputFacets,
    JobLineageFacet,
    LifecycleFacet,
    LineageEntry,
    OutputFacets,
    StaticDataset,
)
from streamproc.formats.openlineage.links import LinkBuilder
from streamproc.model.datasets import Dataset
from streamproc.model.reports import DELETED, Facts, Lifecycle, Lineage, Mention, Mount, Symlink
from streamproc.naming.local_names import is_local
from streamproc.naming.paths import in_filesystem, is_path
from streamproc.naming.servers import in_metastore, in_query_engine
from streamproc.naming.staging import is_staging

_Declared = tuple[Lineage, ...] | Literal[""] | None


class JobFields(Struct, array_like=True):
    """All that the facts of a run or job event depend on. It is the key of the rerun cache."""

    engine: str
    inputs: list[tuple[Dataset, InputFacets | None]]
    outputs: list[tuple[Dataset, OutputFacets | None]]
    """Both have canonical names, so that a rerun on another partition's folder has equal fields."""
    mounts: tuple[Mount, ...] | None
    lineage: tuple[JobLineageFacet, tuple[str, str]] | None
    """With the event's own job, which the facet may name."""
    selected_only: bool = False
    ownership: Raw | None = None
    tags: Raw | None = None
    """These two are the job's facets. They are for its descriptions, which are cached with it."""


def job_facts(context: Context, fields: JobFields) -> Facts:
    """The facts of a run event or a job event."""
    links = LinkBuilder(context)
    declared: _Declared = None
    if fields.lineage:
        facet, job = fields.lineage
        path = "$.job.facets.lineage"
        declared = DELETED if facet.deleted else links.declared(facet.entries or [], job, path)

    read: dict[Dataset, list[InputFacets]] = defaultdict(list)
    for dataset, input_facets in fields.inputs:
        read[dataset].append(input_facets or InputFacets())
    written: dict[Dataset, list[OutputFacets]] = defaultdict(list)
    for dataset, output_facets in fields.outputs:
        written[dataset].append(output_facets or OutputFacets())
    if declared in (None, DELETED):
        context.check_links(len(read) * len(written), "`$.inputs` x `$.outputs`")

    mentions = tuple(
        _mention(context, links, dataset, read.get(dataset, []), written.get(dataset, []))
        for dataset in sorted(read.keys() | written.keys())
    )
    mentions = _with_staged_as_output(mentions)
    selected_only = fields.selected_only and any(each.column_lineage for each in mentions)
    return Facts(fields.engine, mentions, declared, fields.mounts, selected_only=selected_only)


def static_dataset_facts(context: Context, engine: str, subject: StaticDataset) -> Facts:
    """The facts of a dataset event."""
    dataset = context.dataset(subject.namespace, subject.name)
    if not subject.facets:
        return Facts(engine, (Mention(dataset),))

    links = LinkBuilder(context)
    declared: _Declared = None
    if facet := subject.facets.lineage:
        entry = LineageEntry(
            namespace=subject.namespace, name=subject.name, inputs=facet.inputs, fields=facet.fields
        )
        path = "$.dataset.facets.lineage"
        declared = DELETED if facet.deleted else links.declared([entry], (None, None), path)
    mention = _mention(context, links, dataset, as_input=[], as_output=[subject.facets])
    # Nothing ran, but column lineage makes edges only into a dataset that counts as written.
    written = bool(mention.column_lineage) and declared in (None, DELETED)
    return Facts(engine, (replace(mention, written=written),), declared)


def _mention(
    context: Context,
    links: LinkBuilder,
    dataset: Dataset,
    as_input: list[InputFacets],
    as_output: list[OutputFacets],
) -> Mention:
    """Merge all that an event says about a dataset, which it may list several times."""
    both = [*as_input, *as_output]
    lineages = [facets.column_lineage for facets in as_output if facets.column_lineage]
    symlinks = [facets.symlinks for facets in both if facets.symlinks]
    identifiers = (
        item for facet in symlinks if not facet.deleted for item in facet.identifiers or ()
    )
    decoded = (columns_of(context, facets.schema) for facets in both)
    schemas = [columns for columns in decoded if columns is not None]
    lifecycles = [
        _lifecycle(context, facets.lifecycle_state_change)
        for facets in as_output
        if facets.lifecycle_state_change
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
    """The pairs of a path and a table, or of an engine's table and a metastore's, and no others.

    Spark names the path and links the table. Hive's integration does the opposite, and so does
    Airflow's Athena operator, which gives the path the type TABLE.
    """
    symlinks = set()
    for identifier in identifiers:
        kind = keyword(identifier.type)
        is_table = kind == "TABLE" and (in_filesystem(dataset) or "/" not in identifier.name)
        canonical = context.table if is_table else context.dataset
        other = canonical(identifier.namespace, identifier.name)
        names_path = kind == "LOCATION" or not (is_table or is_path(dataset))
        path, table = (other, dataset) if names_path else (dataset, other)
        weak = in_filesystem(table)
        if is_local(table) or (weak and "/" in table.name):
            continue
        if is_path(path) and path != table:
            symlinks.add(Symlink(path, table, weak))
        for own, shared in ((dataset, other), (other, dataset)):
            if in_query_engine(own) and in_metastore(shared):
                symlinks.add(Symlink(own, shared))
    return tuple(sorted(symlinks))


def _with_staged_as_output(mentions: tuple[Mention, ...]) -> tuple[Mention, ...]:
    """A staging folder that a run loads into its only output is another name for that output."""
    staged = [each.dataset for each in mentions if each.read and is_staging(each.dataset)]
    outputs = [each for each in mentions if each.written] if staged else []
    if len(outputs) != 1 or is_path(outputs[0].dataset):
        return mentions
    output = outputs[0]
    symlinks = {*(output.symlinks or ()), *(Symlink(each, output.dataset) for each in staged)}
    lineage = output.column_lineage
    loaded = replace(
        output,
        symlinks=tuple(sorted(symlinks)),
        column_lineage=lineage and tuple(each for each in lineage if each.source not in staged),
    )
    return tuple(loaded if m is output else m for m in mentions if m.dataset not in staged)


def _lifecycle(context: Context, facet: LifecycleFacet) -> Lifecycle:
    if facet.deleted:
        return Lifecycle("")
    old = facet.previous_identifier
    previous = context.dataset(old.namespace, old.name) if old else None
    return Lifecycle(keyword(facet.lifecycle_state_change), previous)
