"""The `[alerts]` table and its `[[alerts.rules]]`."""

import re
from typing import Annotated, Literal, get_args
from urllib.parse import urlsplit

from msgspec import Meta

from streamproc.config.rules import Pattern, Text
from streamproc.config.section import Section, TopicName
from streamproc.config.security import FileName, Secret
from streamproc.model.times import Duration

AlertKind = Literal["failed", "late", "recovered", "column_removed", "tag_spread"]


class AlertRule(Section, frozen=True, eq=False):  # compared by identity, so that it has a hash
    """A webhook, and which alerts it gets."""

    name: TopicName
    """The name under which its state is stored, and by which logs and metrics know it."""
    url: Secret
    """The webhook. Whoever knows it can post there, so it is never shown."""
    format: Literal["json", "slack"] = "json"
    kinds: Annotated[tuple[AlertKind, ...], Meta(min_length=1)] = get_args(AlertKind)
    datasets: tuple[Pattern, ...] = ()
    """Some dataset that the alert reaches must match this list and the next two, unless empty."""
    owners: tuple[Text, ...] = ()
    tags: tuple[Text, ...] = ()
    timeout: Duration = Duration("10s")
    """The time limit of one request."""
    ca_file: FileName | None = None
    """A PEM bundle of authorities, in place of the system's."""
    proxy: Secret | None = None
    """The URL of an HTTP proxy."""

    def __post_init__(self) -> None:
        if not self.url.file and not is_http_url(self.url.read().strip()):
            raise ValueError("url must be an http:// or https:// URL")
        if not self.timeout.ms:
            raise ValueError("timeout must be more than 0")


class Alerts(Section, frozen=True):
    """When alerts are sent, and where."""

    group_wait: Duration = Duration("30s")
    """How long an incident's further events are waited for, before its one alert is sent."""
    max_delay: Duration = Duration("15m")
    """An event that arrives later than this after its own time is history, and sends no alert."""
    rules: tuple[AlertRule, ...] = ()

    def __post_init__(self) -> None:
        names = [rule.name for rule in self.rules]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueError(f'two rules have the name "{repeated[0]}"')

    def rules_for(self, kind: str) -> list[AlertRule]:
        return [rule for rule in self.rules if kind in rule.kinds]


def is_http_url(text: str) -> bool:
    if not re.fullmatch(r"[!-~]+", text):  # it is sent as it is written
        return False
    try:
        parts = urlsplit(text)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:  # its message quotes the URL
        return False
