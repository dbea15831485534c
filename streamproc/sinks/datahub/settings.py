"""The keys of a `datahub` sink."""

from typing import Annotated, Literal

from msgspec import Meta

from streamproc.config.rules import Text
from streamproc.config.section import Section
from streamproc.config.security import FileName
from streamproc.config.sinks import HttpSinkSettings
from streamproc.model.digests import digest_of

Env = Literal[
    "PROD", "DEV", "TEST", "QA", "UAT", "EI", "PRE", "STG", "NON_PROD",
    "CORP", "RVW", "PRD", "TST", "SIT", "SBX", "SANDBOX", "CERT"
]  # fmt: skip
Case = Literal["keep", "lower", "upper"]

_REVISION = 2
"""Raise it when the same settings give other items, so that an upgrade checks every target."""


class NamespaceRule(Section, frozen=True):
    """One entry of `namespaces`: how DataHub's crawler names the datasets of some namespaces."""

    namespace: Text
    """A glob for the namespaces that it applies to."""
    platform: Annotated[str, Meta(pattern=r"^[A-Za-z0-9_.-]{1,64}\Z")] | None = None
    """The data platform, in place of the one derived from the namespace."""
    instance: Annotated[str, Meta(pattern=r"^\S(.*\S)?\Z", max_length=200)] | None = None
    """The platform instance, which is put before each name."""
    env: Env | None = None
    """The environment, in place of the sink's."""
    case: Case | None = None
    """The case of dataset names. By default as the platform's crawler has it."""
    column_case: Case | None = None
    """The case of column names, with the same default."""
    with_database: bool = False
    """Keep the database in Oracle's names, and the catalog in Athena's."""


class DataHubSettings(HttpSinkSettings, frozen=True, kw_only=True):
    """The keys of a `[[sinks]]` entry of type "datahub"."""

    file: FileName | None = None
    """A JSON file to append the proposals to, in place of `url`."""
    mode: Literal["jobs", "datasets"] = "jobs"
    """Whether lineage is written as data jobs, or patched onto the datasets."""
    hold_unknown: bool = False
    """Send an edge only once DataHub has both of its datasets."""
    env: Env = "PROD"
    """The environment in dataset URNs."""
    namespaces: tuple[NamespaceRule, ...] = ()
    """Naming rules, of which the first that matches applies."""

    def __post_init__(self) -> None:
        if bool(self.url) == bool(self.file):
            raise ValueError("needs either a url or a file")
        if self.file and self.hold_unknown:
            raise ValueError("hold_unknown needs a url to ask")
        if self.url:
            super().__post_init__()

    @property
    def destination(self) -> str:
        return self.file or super().destination

    def digest(self) -> bytes:
        return digest_of((super().digest(), _REVISION))
