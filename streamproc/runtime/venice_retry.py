"""Answering a stage's questions from a Venice router, and waiting out a short outage."""

import time
from collections.abc import Callable
from itertools import count
from typing import TypeVar

from streamproc.stages.ingest.venice.store_info import MissingAnswer

T = TypeVar("T")

RETRY_SECONDS = (0.5, 1, 2, 4, 8, 15)


def with_answers(attempt: Callable[[], T], warn: Callable[[str], None]) -> T:
    """Repeat an attempt, which must leave no trace when it fails, until it asks for nothing."""
    while True:
        try:
            return attempt()
        except MissingAnswer as missing:
            _look_up(missing, warn)


def _look_up(missing: MissingAnswer, warn: Callable[[str], None]) -> None:
    from streamproc.runtime.venice_router import (
        RouterError,  # slow to import
        look_up,
    )

    for tries in count():
        try:
            look_up(missing)
            break
        except RouterError as error:
            if tries == len(RETRY_SECONDS):
                raise ConnectionError(f"{error}. Nothing was rejected; run it again.") from None
            if not tries:
                warn(f"waiting up to {sum(RETRY_SECONDS):.0f} s: {error}")
            time.sleep(RETRY_SECONDS[tries])
