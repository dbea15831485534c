"""Putting queries in the order in which they ran, on disk."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from itertools import count

import msgspec

from streamproc.files.query_logs.queries import Query

_decode = msgspec.msgpack.Decoder(Query).decode


class Spool:
    """Takes files in any order, and gives each query once. SQLite keeps it in an unlinked file."""

    def __init__(self) -> None:
        # A reader's items may be asked for by different threads, one at a time.
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.executescript(
            "PRAGMA journal_mode = OFF;"
            "CREATE TABLE queries (time, place, id, failed, parent, node, query,"
            " UNIQUE (id, failed));"
            "CREATE INDEX children ON queries (parent) WHERE parent IS NOT NULL;"
        )
        self._places = count(1)
        self.begin_file()

    def begin_file(self) -> None:
        self._first_place = next(self._places)
        self._first_ms = self._last_ms = 0

    def add(self, query: Query) -> None:
        # A server's log stays in its order, even where its clock was set back.
        if query.dialect != "postgres" or not self._first_ms:
            self._last_ms = query.time_ms or self._last_ms
        self._first_ms = self._first_ms or self._last_ms
        row = (self._last_ms, next(self._places), query.id or None, query.failed)
        self._database.execute(
            "INSERT OR IGNORE INTO queries VALUES (?, ?, ?, ?, ?, ?, ?)",
            (*row, query.parent or None, query.node, msgspec.msgpack.encode(query)),
        )

    def end_file(self) -> None:
        """In a file that has the newest first, so do its queries with equal times."""
        if self._last_ms < self._first_ms:
            self._database.execute(
                "UPDATE queries SET place = -place WHERE place > ?", (self._first_place,)
            )

    def drain(self) -> Iterator[Query]:
        """A script is left out if its statements are there as queries of their own."""
        with closing(self._database) as database:
            for stored, parents_node in database.execute(
                "SELECT query, (SELECT node FROM queries WHERE id = q.parent) FROM queries AS q"
                " WHERE NOT EXISTS (SELECT 1 FROM queries WHERE parent = q.id) ORDER BY time, place"
            ):
                query = _decode(stored)
                query.node = query.node or parents_node or ""
                yield query
