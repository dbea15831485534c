"""Asks that deleted rows leave the database's files too, because they had credentials."""

from streamproc.state.tables import State, Table

ERASURE = Table("erasure", bool, on_rebuild="keep")
"""One row, until the database has rewritten its files, which it does when it is closed."""

_JOBS_ERASURE = Table("erasure", bool, on_rebuild="keep", partition_by="copy")
"""The same row in a jobs lane."""


def request_erasure(state: State) -> None:
    state[ERASURE].put(b"", True)
