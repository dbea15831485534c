"""The keys of the `atlas` and `purview` sinks."""

from typing import Annotated

from msgspec import Meta

from streamproc.config.rules import Text
from streamproc.config.security import FileName, Secret
from streamproc.config.sinks import HttpSinkSettings, Url
from streamproc.sinks.atlas.mappings import AssetMapping

_ApiPath = Annotated[str, Meta(pattern=r"^(/[\w.~-]+)*\Z")]


class AtlasLikeSettings(HttpSinkSettings, frozen=True, kw_only=True):
    """The keys that both sinks have."""

    api_path: _ApiPath = "/api"
    """The path of the API under `url`."""
    mappings: tuple[AssetMapping, ...] = ()
    """Rules for naming assets, which are tried before the built-in ones."""
    workspace_host: Annotated[str, Meta(pattern=r"^[\w.-]+\Z")] | None = None
    """The Databricks workspace of Hive tables, where a job's namespace names none."""
    metastore_id: Text | None = None
    """The id of the Unity Catalog metastore, which the names of its tables contain."""
    cluster: Text = "primary"
    """Atlas's `atlas.metadata.namespace`, which ends the names that its hooks write."""


class AtlasSettings(AtlasLikeSettings, frozen=True, kw_only=True):
    """The keys of a `[[sinks]]` entry of type "atlas"."""

    username: Text | None = None
    """With `password`, for HTTP basic authentication."""
    password: Secret | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if bool(self.username) != bool(self.password):
            raise ValueError("username and password go together")
        if self.username and (self.token or self.token_url):
            raise ValueError("give a username or a token, not both")


class PurviewSettings(AtlasLikeSettings, frozen=True, kw_only=True):
    """The keys of a `[[sinks]]` entry of type "purview"."""

    api_path: _ApiPath = "/datamap/api"
    rate: Annotated[float, Meta(gt=0, le=1e9)] = 20
    """Under the 25 of one capacity unit, since an account pays for each hour's peak."""
    collection: Text | None = None
    """The collection that new entities go into."""
    tenant_id: Annotated[str, Meta(pattern=r"^[A-Za-z0-9.-]+\Z")] | None = None
    """The Azure tenant of `client_id`."""
    certificate_file: FileName | None = None
    """A certificate and its key, in place of `client_secret`."""
    certificate_password: Secret | None = None
    """The password of `certificate_file`."""
    managed_identity: bool = False
    """Sign in with a managed identity. `client_id` picks a user-assigned one."""
    authority: Url | None = None
    """Where to sign in, for another Azure cloud."""

    @property
    def destination(self) -> str:
        return f"{super().destination} {self.collection or ''}".rstrip()

    def __post_init__(self) -> None:
        """Settings without credentials are valid, since `resolve` needs none."""
        if not self.url:
            raise ValueError("needs a url, such as https://ACCOUNT.purview.azure.com")
        if self.token_url:
            raise ValueError("token_url is not for Purview; give tenant_id")
        methods = [self.token, self.client_secret, self.certificate_file, self.managed_identity]
        if sum(bool(method) for method in methods) > 1:
            raise ValueError(
                "give one of client_secret, certificate_file, managed_identity and token"
            )
        if (self.client_secret or self.certificate_file) and not (
            self.tenant_id and self.client_id
        ):
            raise ValueError("a secret or a certificate needs tenant_id and client_id")
