"""Sources and column links, from the `columnLineage` and `lineage` facets."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from streamproc.formats.building import keyword, sorted_inputs
from streamproc.formats.format import Context, invalid
from streamproc.formats.openlineage.events import (
    ColumnLineageFacet,
    Entity,
    InputField,
    LineageEntry,
    LineageInput,
    Transformation,
)
from streamproc.model.datasets import WHOLE_TABLE, Dataset, Link, LinkKind
from streamproc.model.reports import Input, Lineage

_Links = defaultdict[Dataset, list[Link]]
_JobName = tuple[str | None, str | None]

_KINDS: dict[str, LinkKind] = {"DIRECT": "direct", "INDIRECT": "indirect"}


class LinkBuilder:
    """Builds the links of one event, and counts them against the limit as it goes."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._count = 0
        self._name_length = 0

    def column_lineage(self, facets: list[ColumnLineageFacet]) -> tuple[Input, ...]:
        """The inputs of one output, from its `columnLineage` facets."""
        columns = [
            column for facet in facets if not facet.deleted for column in _output_columns(facet)
        ]
        for column, inputs, _ in columns:
            self._count_links(len(inputs), column, "the `columnLineage` facets")
        links: _Links = defaultdict(list)
        by_name: dict[tuple[str, str], list[Link]] = {}
        for column, inputs, old_type in columns:
            for item in inputs:
                if (name := (item.namespace, item.name)) not in by_name:
                    by_name[name] = links[self._context.dataset(*name)]
                by_name[name] += _links(item, column, old_type)
        return sorted_inputs(links)

    def declared(
        self, entries: list[LineageEntry], own_job: _JobName, path: str
    ) -> tuple[Lineage, ...]:
        """The lineage that a `lineage` facet declares. `path` locates the facet in errors.

        An input that is a job means the datasets that the facet lists as that job's inputs.
        """

        def job_name(entity: Entity) -> _JobName:
            return own_job if entity.name is None else (entity.namespace, entity.name)

        read_by: dict[_JobName, set[Dataset]] = defaultdict(set)
        for entry in filter(_is_job, entries):
            datasets = (item for item in entry.inputs or () if not _is_job(item))
            read_by[job_name(entry)].update(self._dataset(item, path) for item in datasets)

        targets: dict[Dataset, _Links] = {}
        for entry in entries:
            if _is_job(entry):
                continue
            target = self._dataset(entry, path)
            links = targets.get(target, defaultdict(list))
            for column, inputs in _declared_columns(entry):
                self._count_links(len(inputs), column, f"`{path}`")
                for item in inputs:
                    if _is_job(item):
                        sources = read_by[job_name(item)]
                        self._count_links(len(sources), WHOLE_TABLE, f"`{path}`")
                        for source in sources:
                            links.setdefault(source, [])
                    else:
                        links[self._dataset(item, path)] += _links(item, column)
            # Only an empty list says that there are no sources. Otherwise they are unknown.
            if links or entry.inputs == []:
                targets[target] = links
        return tuple(Lineage(target, sorted_inputs(targets[target])) for target in sorted(targets))

    def _dataset(self, entity: Entity, path: str) -> Dataset:
        if entity.namespace is None or entity.name is None:
            raise invalid("Expected a `namespace` and a `name` on every DATASET", path)
        return self._context.dataset(entity.namespace, entity.name)

    def _count_links(self, count: int, column: str, where: str) -> None:
        self._count += count
        self._name_length += count * len(column)
        self._context.check_links(self._count, where, self._name_length)


def _is_job(entity: Entity) -> bool:
    return keyword(entity.type) == "JOB"


def _output_columns(
    facet: ColumnLineageFacet,
) -> Iterator[tuple[str, list[InputField], str | None]]:
    """Each target column, with its inputs and its transformation type in the old form."""
    yield WHOLE_TABLE, facet.dataset or [], None
    for column, field in (facet.fields or {}).items():
        if field and field.input_fields:
            yield column, field.input_fields, field.transformation_type


def _declared_columns(entry: LineageEntry) -> Iterator[tuple[str, list[LineageInput]]]:
    yield WHOLE_TABLE, entry.inputs or []
    for column, field in (entry.fields or {}).items():
        yield column, field.inputs or []


def _links(
    item: InputField | LineageInput, column: str, old_type: str | None = None
) -> Iterable[Link]:
    """The links from one input field to a column: one for each kind of transformation."""
    if not item.field:
        return ()
    # Spark calls some partition and group columns DIRECT, but no value goes to a whole table.
    kinds = {} if column == WHOLE_TABLE else _KINDS
    usual: LinkKind = "indirect" if column == WHOLE_TABLE else "direct"
    steps = item.transformations or [
        Transformation(old_type, masking=keyword(old_type) == "MASKED")
    ]
    return {
        Link(item.field, column, kinds.get(keyword(step.type), usual), bool(step.masking))
        for step in steps
    }
