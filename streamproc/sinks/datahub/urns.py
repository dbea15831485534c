"""DataHub's names. They are compared as exact strings, so they must be its crawlers' own."""

from bisect import bisect_right
from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import NamedTuple
from urllib.parse import quote_plus

from streamproc.model.datasets import Dataset
from streamproc.model.digests import digest_of
from streamproc.sinks.catalog import Namesakes
from streamproc.sinks.datahub.crawlers import (
    CrawledName,
    crawled_case,
    crawled_name,
    is_same_database,
)
from streamproc.sinks.datahub.settings import Case, DataHubSettings, NamespaceRule

_ESCAPES = str.maketrans({",": "%2C", "(": "%28", ")": "%29", "\u241f": "%E2%90%9F"})
_CASES: dict[Case, Callable[[str], str]] = {"keep": str, "lower": str.lower, "upper": str.upper}
_NO_RULE = NamespaceRule("*")
_MAX_URN_BYTES = 512
_FLOW_CHARACTERS = 100  # leaves room for a job's id, since its URN contains the flow's


class DatasetUrns(NamedTuple):
    """One dataset's URN, and the names and URNs of its columns."""

    urn: str
    column_case: Callable[[str], str]

    def column(self, name: str) -> str:
        return self.column_case(name)

    def field(self, name: str) -> str:
        return f"urn:li:schemaField:({self.urn},{self.column(name).translate(_ESCAPES)})"


class Urns:
    """Gives each dataset its URN, by the sink's `namespaces` rules.

    Where datasets of two servers would get one URN, each has its server as its platform instance.
    Neither keeps the crawler's name, since nothing says which of them was crawled.
    """

    def __init__(self, settings: DataHubSettings, namesakes: Namesakes | None = None) -> None:
        self._settings = settings
        self._namesakes = namesakes or {}

    def dataset(self, dataset: Dataset) -> str:
        return self.for_dataset(dataset).urn

    def for_dataset(self, dataset: Dataset) -> DatasetUrns:
        return self._named(dataset, with_server=self.clash_of(dataset) is not None)

    def clash_of(self, dataset: Dataset) -> Dataset | None:
        """A dataset of another server that the rules give the same URN, if there is one."""
        for other in filter(self._settings.takes, self._namesakes.get(dataset, ())):
            ours, theirs = self._crawled(dataset)[1], self._crawled(other)[1]
            is_elsewhere = ours.server and theirs.server and ours.server != theirs.server
            is_another = is_elsewhere or not is_same_database(ours, theirs)
            if is_another and self._named(dataset).urn == self._named(other).urn:
                return other
        return None

    def _crawled(self, dataset: Dataset) -> tuple[NamespaceRule, CrawledName]:
        rules = self._settings.namespaces
        matching = (rule for rule in rules if fnmatchcase(dataset.namespace, rule.namespace))
        rule = next(matching, _NO_RULE)
        crawled = crawled_name(dataset, with_database=rule.with_database)
        # An `instance` says that the namespaces which it matches are one server.
        return rule, crawled._replace(server="") if rule.instance else crawled

    def _named(self, dataset: Dataset, *, with_server: bool = False) -> DatasetUrns:
        rule, crawled = self._crawled(dataset)
        platform = rule.platform or crawled.platform
        default_case = crawled_case(platform)
        name = ".".join(
            map(_CASES[rule.case] if rule.case else default_case, crawled.name.split("."))
        )
        server = (crawled.server, crawled.database) if with_server else ()
        name = ".".join([*filter(None, (rule.instance, *server)), name])
        urn = _dataset_urn(platform, name, rule.env or self._settings.env)
        return DatasetUrns(urn, _CASES[rule.column_case] if rule.column_case else default_case)


def key_of(urn: str) -> dict[str, str]:
    """The value of a dataset's `datasetKey`. Its parts keep their escapes, as in the URN."""
    parts = urn.removeprefix("urn:li:dataset:(").removesuffix(")").split(",")
    return dict(zip(("platform", "name", "origin"), parts, strict=True))


def entity_urn(kind: str, name: str) -> str:
    """The URN of a tag, a user or a group. A name that is too long is shortened."""
    urn = f"urn:li:{kind}:{name.strip().translate(_ESCAPES)}"
    if _encoded_bytes(urn) <= _MAX_URN_BYTES:
        return urn
    return f"urn:li:{kind}:{name.strip()[:30].translate(_ESCAPES)}{_suffix(name)}"


def flow_urn(deployment: str) -> str:
    """The URN of the one data flow that contains a deployment's jobs."""
    if len(deployment) > _FLOW_CHARACTERS:
        deployment = deployment[:_FLOW_CHARACTERS] + _suffix(deployment)
    return f"urn:li:dataFlow:(streamproc,{deployment},prod)"


def _dataset_urn(platform: str, name: str, env: str) -> str:
    """Build a URN, and shorten one that is too long. No crawler can have stored that one."""

    def urn(platform: str, name: str) -> str:
        parts = platform.translate(_ESCAPES), name.translate(_ESCAPES), env
        return f"urn:li:dataset:(urn:li:dataPlatform:{','.join(parts)})"

    whole = urn(platform, name)
    if _encoded_bytes(whole) <= _MAX_URN_BYTES:
        return whole
    suffix = _suffix(whole)
    # A bare namespace is used as the platform, and can be of any length too.
    platform = platform if _encoded_bytes(platform) <= 64 else platform[:20]
    too_long = bisect_right(
        range(_MAX_URN_BYTES),
        _MAX_URN_BYTES,
        key=lambda length: _encoded_bytes(urn(platform, name[:length] + suffix)),
    )
    return urn(platform, name[: too_long - 1] + suffix)


def _encoded_bytes(text: str) -> int:
    """The length of the text once Java's URLEncoder has encoded it."""
    return len(quote_plus(text, safe="*")) + 2 * text.count("~")


def _suffix(text: str) -> str:
    return f"--{digest_of(text).hex()[:16]}"
