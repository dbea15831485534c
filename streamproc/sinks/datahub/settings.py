"""The keys of a `datahub` sink."""

from typing import Annotated, Literal

from msgspec import Meta

from streamproc.config.rules import Text
from streamproc.config.section import Section
from streamproc.config.security import FileName
from streamproc.config.sinks import HttpSinkSettings

Env = Literal[
    "PROD", "DEV", "TEST", "QA", "UAT", "EI", "PRE", "STG", "NON_PROD",
    "CORP", "RVW", "PRD", "TST", "SIT", "SBX", "SANDBOX", "CERT"
]  # fmt: skip
Case = Literal["keep", "lower", "upper"]


class Naming(Section, frozen=True):
    """How the crawler of some namespaces spells their datasets."""

    namespace: Text
    platform: Annotated[str, Meta(pattern=r"^[A-Za-z0-9_.-]{1,64}\Z")] | None = None
    instance: Annotated[str, Meta(pattern=r"^\S(.*\S)?\Z", max_length=200)] | None = None
    env: Env | None = None
    case: Case | None = None
    column_case: Case | None = None


class Settings(HttpSinkSettings, frozen=True, kw_only=True):
    file: FileName | None = None
    mode: Literal["jobs", "datasets"] = "jobs"
    hold_unknown: bool = False
    env: Env = "PROD"
    namespaces: tuple[Naming, ...] = ()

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
