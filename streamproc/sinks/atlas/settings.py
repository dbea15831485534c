"""The keys of the `atlas` and `purview` sinks."""

from typing import Annotated

from msgspec import Meta

from streamproc.config.rules import Text
from streamproc.config.security import FileName, Secret
from streamproc.config.sinks import HttpSinkSettings, Url
from streamproc.sinks.atlas.mappings import Mapping

_ApiPath = Annotated[str, Meta(pattern=r"^(/[\w.~-]+)*\Z")]


class SharedSettings(HttpSinkSettings, frozen=True, kw_only=True):
    api_path: _ApiPath = "/api"
    mappings: tuple[Mapping, ...] = ()
    workspace_host: Annotated[str, Meta(pattern=r"^[\w.-]+\Z")] | None = None
    """For Databricks' own tables, where a job's namespace does not name its workspace."""
    metastore_id: Text | None = None
    cluster: Text = "primary"


class AtlasSettings(SharedSettings, frozen=True, kw_only=True):
    username: Text | None = None
    password: Secret | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if bool(self.username) != bool(self.password):
            raise ValueError("username and password go together")
        if self.username and (self.token or self.token_url):
            raise ValueError("give a username or a token, not both")


class PurviewSettings(SharedSettings, frozen=True, kw_only=True):
    api_path: _ApiPath = "/datamap/api"
    rate: Annotated[float, Meta(gt=0, le=1e9)] = 20
    """Under the 25 of one capacity unit, since an account pays for each hour's peak."""
    collection: Text | None = None
    tenant_id: Annotated[str, Meta(pattern=r"^[A-Za-z0-9.-]+\Z")] | None = None
    certificate_file: FileName | None = None
    certificate_password: Secret | None = None
    managed_identity: bool = False
    authority: Url | None = None

    @property
    def destination(self) -> str:
        return f"{super().destination} {self.collection or ''}".rstrip()

    def __post_init__(self) -> None:
        """With no credentials it is still valid, for `resolve`."""
        if not self.url:
            raise ValueError("needs a url, such as https://ACCOUNT.purview.azure.com")
        if self.token_url:
            raise ValueError("token_url is not for Purview; give tenant_id")
        ways = [self.token, self.client_secret, self.certificate_file, self.managed_identity]
        if sum(map(bool, ways)) > 1:
            raise ValueError(
                "give one of client_secret, certificate_file, managed_identity and token"
            )
        if (self.client_secret or self.certificate_file) and not (
            self.tenant_id and self.client_id
        ):
            raise ValueError("a secret or a certificate needs tenant_id and client_id")
