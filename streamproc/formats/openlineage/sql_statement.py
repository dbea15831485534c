"""The partitions that only the `sql` facet names.

Spark says OVERWRITE or TRUNCATE of the whole table when a statement names one partition, and lists
no dataset at all for ALTER TABLE ... DROP PARTITION.
"""

import re

from msgspec import Raw
from msgspec.structs import replace

from streamproc.formats.hive.statement import read_removals, read_statement
from streamproc.formats.openlineage.decoding import Facet, lenient
from streamproc.model.datasets import Dataset
from streamproc.model.reports import ANY_NAMESPACE, Mention, Partition, Report
from streamproc.naming.credentials import partition_without_credentials

# Read from the facet's JSON, where a line break is `\n`. Few statements have these words.
_WORTH_READING = re.compile(rb"partition(?:\s|\\[nrt])*\(|truncate(?:\s|\\[nrt])")


class _Sql(Facet):
    query: str


_decode = lenient(_Sql)


def may_name_partitions(facet: Raw) -> bool:
    text = bytes(facet).lower()
    return (b"partition" in text or b"truncate" in text) and bool(_WORTH_READING.search(text))


def with_statement(report: Report, facet: Raw) -> Report:
    """Add the partitions that the event's statement writes, overwrites or removes."""
    if not may_name_partitions(facet):
        return report
    sql = _decode(facet)
    if not sql or sql.deleted:
        return report

    outputs = [mention for mention in report.facts.mentions if mention.written]
    already_named = {partition.dataset for partition in report.partitions}
    partitions = set(report.partitions)
    overwritten: set[Dataset] = set()
    inserts = read_statement(sql.query).clauses
    for table, clauses in inserts.items():
        for dataset in _outputs_named(table, outputs):
            for clause in clauses:
                if clause.partition and dataset not in already_named:
                    partitions.add(Partition(dataset, clause.partition))
                if clause.partition and clause.overwrites:
                    overwritten.add(dataset)
    removed = set()
    for table, values in read_removals(sql.query):
        for dataset in _outputs_named(table, outputs) or [Dataset(ANY_NAMESPACE, table)]:
            removed.add(Partition(dataset, partition_without_credentials(values)))
            if table in inserts:  # a script that empties the table, and then fills it
                overwritten.add(dataset)
    return replace(
        report,
        partitions=tuple(sorted(partitions)),
        overwritten=tuple(sorted(overwritten)),
        removed=tuple(sorted(removed)),
    )


def _outputs_named(table: str, outputs: list[Mention]) -> list[Dataset]:
    """Those whose name, table or folder ends as the statement's name does."""
    typed = table.split(".")

    def is_named(dataset: Dataset) -> bool:
        parts = re.split(r"\.db/|[./]", dataset.name.lower())
        return all(a == b for a, b in zip(reversed(parts), reversed(typed), strict=False))

    return [
        output.dataset
        for output in outputs
        if is_named(output.dataset) or any(is_named(link.table) for link in output.symlinks or ())
    ]
