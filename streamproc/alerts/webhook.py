"""Posting one alert to a rule's webhook. No error says anything of its URL."""

from collections.abc import Collection

from aiohttp import ClientResponse
from yarl import URL

from streamproc.alerts.alert import Alert
from streamproc.alerts.slack import slack_message
from streamproc.config.alerts import AlertRule, is_http_url
from streamproc.config.sinks import HttpSinkSettings
from streamproc.sinks.errors import Denied, Refused, SinkError, Unavailable
from streamproc.sinks.http import Http, Reply, retry_after_seconds
from streamproc.sinks.signing import read_secret

_BODY_REFUSED = (400, 413, 422)


class _WebhookHttp(Http):
    """Tries once, and goes by the status alone, since a reply's body may repeat the URL."""

    attempts = 1

    async def _read(
        self, response: ClientResponse, allow: Collection[int], authorization: str | None
    ) -> Reply:
        if 200 <= response.status < 300:
            return Reply(response.status, None)
        message = f"the webhook answered {response.status}"
        if response.status in _BODY_REFUSED:
            raise Refused(message)
        header = response.headers.get("Retry-After", "")
        raise Unavailable(message, retry_after_seconds(header, self._clock.now_ms()))


async def post(rule: AlertRule, alert: Alert) -> None:
    """Send one request, or raise a `SinkError`. A URL in a file is read again each time."""
    text = read_secret(rule.url, "url")
    if not is_http_url(text):
        raise Denied("url must be an http:// or https:// URL")
    try:
        url = URL(text, encoded=True)  # a signature may cover its exact spelling
        settings = HttpSinkSettings(
            type="webhook",
            url=str(url.with_path("")),
            timeout=rule.timeout,
            ca_file=rule.ca_file,
            proxy=rule.proxy,
        )
        http = _WebhookHttp(settings, headers={"Idempotency-Key": alert.id})
        try:
            body = slack_message(alert) if rule.format == "slack" else alert
            await http.request("POST", url.raw_path_qs, body)
        finally:
            await http.close()
    except SinkError as error:
        message = str(error).replace(str(url.origin()), "the webhook")
        error.args = (message.replace(repr(url.raw_host), "its host"),)  # as a TLS error quotes it
        raise
    except ValueError:  # its message may quote either
        raise Denied("url or proxy is not a valid URL") from None
