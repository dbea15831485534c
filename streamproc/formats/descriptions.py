"""Cleans the owners, tags and texts that producers give, which people type freely."""

import re
from collections.abc import Iterable

from streamproc.model.descriptions import Tag
from streamproc.naming.credentials import has_secret, without_credentials
from streamproc.naming.parameters import SECRET_KEY

_MAX_LABEL = 200
_MAX_TEXT = 4_000
_MAX_OWNERS = 50
_AFTER_SECRET_KEY = re.compile(
    rf"""(\b{SECRET_KEY}["']?[ ]*:)[ ]*\S+""", re.IGNORECASE | re.VERBOSE
)
_NOBODY = ("", "airflow", "***")
"""Airflow's default owner, and what it becomes where "airflow" is also a password to hide."""


def clean_text(text: str | None) -> str:
    if not text:
        return ""
    lines = text[: 2 * _MAX_TEXT].strip().splitlines()
    kept = "\n".join(without_credentials(line) if has_secret(line) else line for line in lines)
    kept = _AFTER_SECRET_KEY.sub(r"\1 ?", kept)
    return kept if len(kept) <= _MAX_TEXT else f"{kept[:_MAX_TEXT]}…"


def clean_owners(names: Iterable[object]) -> tuple[str, ...]:
    """Airflow joins a DAG's owners with commas."""
    split = (part for name in names if isinstance(name, str) for part in name.split(","))
    cleaned = {clean_text(name)[:_MAX_LABEL] for name in split}
    return tuple(sorted(name for name in cleaned if name.lower() not in _NOBODY))[:_MAX_OWNERS]


def clean_tags(tags: Iterable[tuple[str, object, str]]) -> tuple[Tag, ...]:
    """From each key, value and column. A value that is false means that there is no such tag."""
    found = set()
    for key, value, column in tags:
        text = "" if value is None or isinstance(value, dict | list) else str(value).strip()
        if not key or text.lower() in ("false", "no"):
            continue
        name = key if text.lower() in ("", "true", key.lower()) else f"{key}={text}"
        if has_secret(name[:_MAX_TEXT]):
            name = clean_text(key)
        found.add(Tag(name[:_MAX_LABEL], column))
    return tuple(sorted(found))
