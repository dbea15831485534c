"""Describing an unexpected exception without its text, which may quote a record."""

import traceback
from pathlib import PurePath


def type_and_place(error: BaseException) -> str:
    """Such as `KeyError at stage.py:12`."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} at {PurePath(frame.filename).name}:{frame.lineno}"
