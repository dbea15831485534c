"""An alert as the message of a Slack incoming webhook."""

import re
from collections.abc import Iterator
from html import escape

from streamproc.alerts.alert import Alert

MAX_SECTION_CHARACTERS = 3_000
"""Slack refuses the whole message if a section's text is longer."""

_MAX_NAMED = 10


def slack_message(alert: Alert) -> dict[str, object]:
    """Each line is a section of plain text, so no name or error becomes a link or a mention."""
    sections = [
        {"type": "section", "text": {"type": "plain_text", "text": _text(line), "emoji": False}}
        for line in _lines(alert)
    ]
    return {
        "text": _text(alert.summary),  # for notifications
        "mrkdwn": False,
        "unfurl_links": False,
        "unfurl_media": False,
        "blocks": sections,
    }


def _lines(alert: Alert) -> Iterator[str]:
    yield alert.summary
    for cause in alert.causes[:1]:
        if cause.error:
            yield f"Error: {cause.error}"
    if alert.owners:
        yield f"Owners: {', '.join(alert.owners)}"
    if names := [each.name for each in alert.reach[:_MAX_NAMED]]:
        more = alert.reach_count - len(names)
        yield f"Downstream: {', '.join(names)}" + (f" and {more:,} more" if more else "")
    yield f"{alert.deployment}, {alert.time}, alert {alert.id}"


def _text(text: str) -> str:
    """Escape Slack's three control characters, and cut to its limit, but not within an escape."""
    units = escape(text, quote=False).encode("utf-16-le")  # an emoji may count as two characters
    if len(units) <= 2 * MAX_SECTION_CHARACTERS:
        return units.decode("utf-16-le")
    start = units[: 2 * (MAX_SECTION_CHARACTERS - 1)].decode("utf-16-le", errors="ignore")
    return re.sub(r"&[a-z]*\Z", "", start) + "…"
