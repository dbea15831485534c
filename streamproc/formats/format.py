"""What a format provides, and what it is given."""

from collections.abc import Callable, Set
from functools import lru_cache

from msgspec import Struct

from streamproc.config.settings import Limits, Sql
from streamproc.model.datasets import Dataset
from streamproc.model.errors import at_path
from streamproc.model.records import BadRecord
from streamproc.model.reports import Parsed
from streamproc.naming.canonical import normalize, normalize_table
from streamproc.naming.credentials import address_without_credentials, without_credentials

EventReader = Callable[[bytes], Parsed]

_MAX_BYTES_PER_CHARACTER = 4


class Context(Struct, frozen=True):
    """The settings of the source that is being read, and the checks of its limits."""

    hive_namespace: str
    limits: Limits
    sql: Sql = Sql()

    def dataset(self, namespace: str, name: str) -> Dataset:
        """The dataset under its canonical name, free of credentials."""
        return _canonical(normalize, namespace, name, self.limits.name_bytes)

    def table(self, namespace: str, name: str) -> Dataset:
        """The same for a table, which stays one in a filesystem's namespace."""
        return _canonical(normalize_table, namespace, name, self.limits.name_bytes)

    def address(self, text: str, what: str) -> str:
        """A URL that is not a dataset's, free of credentials."""
        return _clean(address_without_credentials, text, what, self.limits.name_bytes)

    def job_name(self, name: str) -> str:
        """The name, free of credentials if it contains an address."""
        return _clean(without_credentials, name, "the job's name", self.limits.name_bytes)

    def check_name(self, name: str, what: str) -> None:
        """Reject the event if a name is too long. `what` describes the name in the error."""
        _check_name(name, what, self.limits.name_bytes)

    def check_links(self, count: int, where: str, name_length: int = 0) -> None:
        """Reject the event if it has too many links, or their names are too long in all.

        Call this before building them, since a small event can describe very many. `name_length`
        is the length of all their column names, each counted once per link.
        """
        limit = self.limits.column_links
        if count > limit:
            message = f"{where}: {count:,} links are over limits.column_links ({limit:,})"
            raise BadRecord("too many links", message)
        limit = self.limits.event_bytes
        if name_length > limit:
            message = f"{where}: the links' column names are over limits.event_bytes ({limit:,})"
            raise BadRecord("too many links", message)


def _check_name(name: str, what: str, limit: int) -> None:
    if len(name) * _MAX_BYTES_PER_CHARACTER > limit and len(name.encode()) > limit:
        raise BadRecord("name too long", f"{what} is over limits.name_bytes ({limit:,})")


@lru_cache(maxsize=4_096)
def _clean(scrub: Callable[[str], str], text: str, what: str, limit: int) -> str:
    _check_name(text, what, limit)
    return scrub(text)


@lru_cache(maxsize=16_384)
def _canonical(
    rules: Callable[[str, str], Dataset], namespace: str, name: str, limit: int
) -> Dataset:
    # Check before, so that the rules are quick, and after, since they can lengthen a name.
    _check_dataset(namespace, name, limit)
    dataset = rules(namespace, name)
    _check_dataset(dataset.namespace, dataset.name, limit)
    return dataset


def _check_dataset(namespace: str, name: str, limit: int) -> None:
    _check_name(namespace, "a dataset's namespace", limit)
    _check_name(name, "a dataset's name", limit)


class Format(Struct, frozen=True, kw_only=True):
    """One kind of event: how to recognise it, and how to read it."""

    name: str
    markers: tuple[str, ...]
    """Top-level keys that tell its events, even broken ones, from other JSON in a log."""
    claims: Callable[[Set[str]], bool]
    """Whether a JSON object with these top-level keys is meant as one of its events."""
    reader: Callable[[Context], EventReader]
    """Makes the function that parses an event. It is called once per parser."""


def invalid(problem: str, path: str) -> BadRecord:
    """A fault in one field, worded as `decoding_fault` words the others."""
    return BadRecord("invalid event", at_path(problem, path))
