"""Asks that deleted rows leave the database's files too, because they had credentials."""

from streamproc.state.tables import State, Table

ERASURE = Table("erasure", bool, on_rebuild="keep", partition_by="copy")
"""One row in any lane, until the database has rewritten its files, as it does on closing."""


def request_erasure(state: State) -> None:
    state[ERASURE].put(b"", True)
