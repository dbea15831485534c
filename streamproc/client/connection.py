"""`connect`, and the client that it returns."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from streamproc.client.errors import BadQuestion
from streamproc.client.folder import Folder
from streamproc.client.methods import Methods
from streamproc.client.pages import read_answer
from streamproc.client.questions import Question
from streamproc.client.remote import Remote
from streamproc.config.loading import ConfigError, load_config


class Client(Methods):
    """It has a method for each question, which returns what the HTTP API does, as a struct.

    A list comes whole unless `limit` is given. It holds nothing open, and threads may share it.
    """

    def __init__(self, source: Folder | Remote, scope: str | None = None) -> None:
        self._source = source
        self._scope = scope

    def __repr__(self) -> str:
        return f"<streamproc client of {self._source}>"

    def _answer(self, question: Question, given: Mapping[str, Any]) -> Any:
        given = {**given, "scope": given.get("scope") or self._scope}
        with self._source.open() as ask:
            return read_answer(ask, question, given)


def connect(
    url_or_state: str | os.PathLike[str],
    *,
    token: str | None = None,
    headers: Mapping[str, str] | None = None,
    scope: str | None = None,
    config: str | os.PathLike[str] | None = None,
) -> Client:
    """Return a client of a running server or worker, or of a state directory.

    token, headers: For a URL. By default they are read from the variables that commands read.
    scope: The scope of every question that names none. By default it is STREAMPROC_SCOPE.
    config: For a directory, the configuration file. By default it is STREAMPROC_CONFIG.
    """
    scope = scope or os.environ.get("STREAMPROC_SCOPE")
    if isinstance(url_or_state, str) and "://" in url_or_state:
        return Client(Remote.at(url_or_state, token, headers), scope)
    config = config or os.environ.get("STREAMPROC_CONFIG")
    try:
        settings = load_config(Path(config) if config else None)
    except ConfigError as error:
        raise BadQuestion(str(error)) from None
    return Client(Folder.at(Path(url_or_state), settings), scope)
