"""Queries as a log tells of them, whichever system ran them."""

from typing import NamedTuple

from msgspec import Struct


class Query(Struct, array_like=True, gc=False):
    """One entry of a query log."""

    path: str
    line: int
    dialect: str
    text: str
    time_ms: int | None = None
    end_ms: int | None = None
    id: str = ""
    """The same in every file that has this entry."""
    session: str = ""
    user: str = ""
    database: str = ""
    schema: str = ""
    setting: str = ""
    """SQL that gives unqualified names the meaning that they had for this query."""
    target: str = ""
    """The table that takes the result, where the text does not say."""
    failed: bool = False
    node: str = ""
    """The unique id of the dbt node that ran it."""
    parent: str = ""
    """The id of the script that this is a statement of."""
    transaction: str = ""
    """PostgreSQL's virtual transaction id: a slot, and a number that is 0 outside transactions."""
    ends_session: bool = False
    error: str = ""
    """Why it or its transaction failed. Empty if its client only rolled it back."""
    rows: int | None = None
    """How many it wrote."""


class Script(NamedTuple):
    """The statements of one record, in order."""

    queries: list[Query]
    node: str = ""
    """The dbt node that ran them."""
    failed: bool = False
    is_whole: bool = False
    """It is a run of the node, and not the rest of one, so it replaces the runs before it."""
