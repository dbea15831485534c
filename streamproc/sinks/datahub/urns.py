"""DataHub's names. They are compared as exact strings, so they must be its crawlers' own."""

from fnmatch import fnmatchcase

from streamproc.model.datasets import Dataset
from streamproc.naming import in_filesystem
from streamproc.sinks.datahub.settings import Naming, Settings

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


def dataset_urn(settings: Settings, dataset: Dataset) -> str:
    rule = next(
        (r for r in settings.namespaces if fnmatchcase(dataset.namespace, r.namespace)), Naming("*")
    )
    platform, name = _platform_and_name(dataset)
    platform = rule.platform or platform
    case = rule.case or ("lower" if platform in _LOWERED_BY_CRAWLER else "keep")
    name = {"keep": name, "lower": name.lower(), "upper": name.upper()}[case]
    name = f"{rule.instance}.{name}" if rule.instance else name
    parts = (
        f"urn:li:dataPlatform:{platform.translate(_ESCAPES)}",
        name.translate(_ESCAPES),
        rule.env or settings.env,
    )
    return f"urn:li:dataset:({','.join(parts)})"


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


def field_urn(dataset: str, column: str) -> str:
    return f"urn:li:schemaField:({dataset},{column.translate(_ESCAPES)})"


def flow_urn(deployment: str) -> str:
    return f"urn:li:dataFlow:(streamproc,{deployment[:100]},prod)"
