"""Signing in to Purview with azure-identity. The settings name the method; none is guessed."""

from time import time
from typing import TYPE_CHECKING, Any

from aiohttp import ClientSession

from streamproc.config.oauth import is_temporary_failure
from streamproc.sinks.atlas.settings import PurviewSettings
from streamproc.sinks.errors import Denied, Unavailable
from streamproc.sinks.signing import read_secret

if TYPE_CHECKING:
    from azure.core.credentials_async import AsyncTokenCredential

_SCOPE = "https://purview.azure.net/.default"
_RENEW_EARLY_SECONDS = 240


class AzureSigner:
    """The `Signer` for Purview. It keeps a token from Azure until shortly before it expires."""

    def __init__(self, settings: PurviewSettings) -> None:
        self._settings = settings
        self._credential: AsyncTokenCredential | None = None
        self._header = ""
        self._renew_at = 0

    async def __call__(self, session: ClientSession, was_refused: bool) -> str:
        settings = self._settings
        if settings.token:
            return f"Bearer {read_secret(settings.token, 'token')}"
        if time() < self._renew_at and not was_refused:
            return self._header
        if not (settings.client_secret or settings.certificate_file or settings.managed_identity):
            raise Denied("it needs client_secret, certificate_file, managed_identity or token")
        try:
            import azure.identity  # noqa: F401
            from azure.core.exceptions import AzureError, ClientAuthenticationError
        except ImportError:
            raise Denied(
                'signing in needs the extra; in a clone: pip install ".[purview]"'
            ) from None
        if was_refused:
            await self.close()  # it would give the same token again
        try:
            self._credential = self._credential or self._new_credential()
            granted = await self._credential.get_token(settings.scope or _SCOPE)
        except AzureError as error:
            await self.close()  # so that a rotated secret is read
            status = getattr(error, "status_code", None) or 0
            cause = str(error.message).partition("\n")[0][:300]
            if isinstance(error, ClientAuthenticationError) and not is_temporary_failure(status):
                raise Denied(f"signing in failed: {cause}") from None
            raise Unavailable(f"signing in failed: {cause}") from None
        self._header = f"Bearer {granted.token}"
        self._renew_at = granted.expires_on - _RENEW_EARLY_SECONDS
        return self._header

    async def close(self) -> None:
        if self._credential:
            await self._credential.close()
            self._credential = None

    def _new_credential(self) -> "AsyncTokenCredential":
        from azure.identity import aio

        settings = self._settings
        if settings.managed_identity:  # its endpoint is local, and must not go through the proxy
            return aio.ManagedIdentityCredential(client_id=settings.client_id)
        options: dict[str, Any] = {"retry_total": 0}  # the loop retries
        if settings.authority:
            options["authority"] = settings.authority
        if settings.ca_file:
            options["connection_verify"] = settings.ca_file
        if proxy := read_secret(settings.proxy, "proxy"):
            options["proxies"] = {"https": proxy}
        login = settings.tenant_id or "", settings.client_id or ""
        try:
            if settings.client_secret:
                return aio.ClientSecretCredential(
                    *login, read_secret(settings.client_secret, "client_secret"), **options
                )
            password = read_secret(settings.certificate_password, "certificate_password") or None
            return aio.CertificateCredential(
                *login, settings.certificate_file, password=password, **options
            )
        except (OSError, ValueError, TypeError) as error:
            raise Denied(f"the credentials cannot be used: {error}") from None
