"""DataHub's names. They are compared as exact strings, so they must be its crawlers' own."""

from bisect import bisect_right
from fnmatch import fnmatchcase
from typing import NamedTuple
from urllib.parse import quote_plus

from streamproc.model.datasets import Dataset
from streamproc.model.digests import digest_of
from streamproc.naming.paths import in_filesystem
from streamproc.sinks.datahub.settings import Case, DataHubSettings, NamespaceRule

_ESCAPES = str.maketrans({",": "%2C", "(": "%28", ")": "%29", "\u241f": "%E2%90%9F"})
_PLATFORMS = {
    "gs": "gcs",
    "abfss": "abs",
    "wasbs": "abs",
    "adl": "adlsGen1",
    "awsathena": "athena",
    "azurekusto": "kusto",
    "unitycatalog": "databricks",
}
_LOWERED_BY_CRAWLER = {"snowflake"}
_GLUE = "arn:aws:glue:"
_MAX_URN_BYTES = 512
_FLOW_CHARACTERS = 100  # leaves room for a job's id, since its URN contains the flow's


class DatasetUrns(NamedTuple):
    """One dataset's URN, and the names and URNs of its columns."""

    urn: str
    column_case: Case

    def column(self, name: str) -> str:
        return _cased(name, self.column_case)

    def field(self, name: str) -> str:
        return f"urn:li:schemaField:({self.urn},{self.column(name).translate(_ESCAPES)})"


class Urns:
    """Gives each dataset its URN, by the sink's `namespaces` rules."""

    def __init__(self, settings: DataHubSettings) -> None:
        self._settings = settings

    def dataset(self, dataset: Dataset) -> str:
        return self.for_dataset(dataset).urn

    def for_dataset(self, dataset: Dataset) -> DatasetUrns:
        rules = self._settings.namespaces
        matching = (rule for rule in rules if fnmatchcase(dataset.namespace, rule.namespace))
        rule = next(matching, NamespaceRule("*"))
        platform, name = _platform_and_name(dataset)
        platform = rule.platform or platform
        default_case: Case = "lower" if platform in _LOWERED_BY_CRAWLER else "keep"
        name = _cased(name, rule.case or default_case)
        name = f"{rule.instance}.{name}" if rule.instance else name
        urn = _dataset_urn(platform, name, rule.env or self._settings.env)
        return DatasetUrns(urn, rule.column_case or default_case)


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


def _cased(text: str, case: Case) -> str:
    if case == "lower":
        return text.lower()
    return text.upper() if case == "upper" else text


def _platform_and_name(dataset: Dataset) -> tuple[str, str]:
    if dataset.namespace.startswith(_GLUE):
        return "glue", dataset.name.removeprefix("table/").replace("/", ".")
    scheme, _, authority = dataset.namespace.partition("://")
    platform = _PLATFORMS.get(scheme, scheme)
    if not (authority and in_filesystem(dataset)):
        return platform, dataset.name
    # The blob crawler names a container without its account.
    root = authority.partition("@")[0] if platform == "abs" else authority
    return platform, f"{root}/{dataset.name.strip('/')}".rstrip("/")
