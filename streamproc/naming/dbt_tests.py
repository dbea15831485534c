"""Where the uses of a dbt test are kept that its event, which lists one table, does not show."""

import re
from collections.abc import Iterator

from streamproc.model.datasets import Dataset

TESTED_NODES = "dbt://tested"
"""A namespace of their own, so that they bear on no server's names."""

UNREAD_TESTS = Dataset(TESTED_NODES, "unread_tests")
"""Holds a use for each test whose SQL is not known.

Its `columns` are a pattern for the test's name, and the namespace and name of the listed table.
"""

_MAX_NAME = 1_000
_MAX_SOURCE_WORDS = 8


def as_in_test_name(text: str) -> str:
    return re.sub(r"[^0-9a-z_]+", "_", text.lower()).strip("_")


def tested_node(name: str) -> Dataset:
    """Holds the uses of whichever table a model or source of this name has. It is no table."""
    return Dataset(TESTED_NODES, f"tested_node_{as_in_test_name(name)}")


def several_tables_node(job_name: str) -> Dataset:
    """Holds a use by the job of this name, if one of its tests reads more than one table."""
    return Dataset(TESTED_NODES, f"several_tables_{as_in_test_name(job_name)}")


def relationship_ends(test: str, column: str) -> Iterator[tuple[str, str, bool]]:
    """Each model or source table that it may name, its column, and whether it is the test's own.

    `column` is the referring one.
    A name is as in `relationships_orders_customer__id__ref_customers_`.
    """
    column = as_in_test_name(column)
    pattern = rf"(source_)?relationships_(\w+?)_+{column}__+(\w+?)__(?:ref|(source))_(\w+)"
    if found := re.fullmatch(pattern, test[:_MAX_NAME].lower()):
        ends = (found[1], found[2], column), (found[4], found[5], found[3].strip("_"))
        for is_source, name, used in ends:
            is_own = (is_source, name) == ends[0][:2]
            # A source's own name comes before its table's, and either may have several words.
            words = name.strip("_").split("_")
            starts = range(1, len(words))[:_MAX_SOURCE_WORDS] if is_source else range(1)
            yield from (("_".join(words[start:]), used, is_own) for start in starts)
