"""Exceptions in words for a user, without Python's names or the values that they may quote."""

import os
import re
import socket
import traceback
from pathlib import PurePath

_TYPES = {
    "str": "text",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "object": "an object",
    "array": "an array",
    "datetime": "a time",
    "date": "a date",
    "null": "null",
    "None": "null",
}
_BOUNDS = {">=": "of at least", "<=": "of at most", ">": "above", "<": "below"}
_REWORDINGS = {
    r"Invalid (enum )?value .*": "The value is not one of those allowed",  # it may be a secret
    r"Expected `str` matching regex .*": "The text is not in the expected form",
    r"Object missing required field (.*)": r"The field \1 is missing",
    r"Object contains unknown field (.*)": r"There is no field \1",
    r"Input data was truncated": "The data ends too soon",
    r"Invalid RFC3339 encoded (date|time)\w*": "Expected an ISO 8601 time",
}


def decoding_fault(error: Exception) -> str:
    """Why JSON could not be read as a struct, and where."""
    problem, path = problem_and_path(error)
    return at_path(problem, path) if path else problem


def at_path(problem: str, path: str) -> str:
    return f"{problem}, at `{path}`"


def problem_and_path(error: Exception) -> tuple[str, str]:
    """An error of msgspec's in plain words, and its path, such as `$.inputs[0]`, if it has one."""
    if isinstance(error, RecursionError):
        return "It is nested too deeply", ""
    if isinstance(error, UnicodeError):
        return "The text is not UTF-8", ""
    located = re.fullmatch(r"(.*) - at (?:`key` in )?`(\$[^`]*)`", str(error), re.DOTALL)
    problem, path = (located[1], located[2]) if located else (str(error), "")
    for pattern, words in _REWORDINGS.items():
        if found := re.fullmatch(pattern, problem, re.DOTALL):
            return found.expand(words), path
    if problem.startswith("Expected `"):
        problem = re.sub(r"`([\w |]+)`", _type_names, problem)
        problem = re.sub(r"of length ([<>]=)", r"with a length \1", problem)
        problem = re.sub(r"[<>]=?", lambda sign: _BOUNDS[sign[0]], problem)
    return problem, path


def _type_names(quoted: re.Match[str]) -> str:
    return " or ".join(_TYPES.get(name, name) for name in quoted[1].split(" | "))


def connection_fault(error: BaseException) -> str:
    """Why a request got no answer. An HTTP client's own text may quote a proxy's password."""
    cause = getattr(error, "os_error", error)
    if isinstance(cause, TimeoutError):
        return "it took too long"
    if isinstance(cause, socket.gaierror):
        return "its host name was not found"
    if isinstance(cause, OSError) and cause.errno:
        return os.strerror(cause.errno).lower()
    if status := getattr(error, "status", None):
        return f"the connection failed with status {status}"
    return "the connection broke off"


def system_fault(error: object) -> str:
    """An error's text, without the `[Errno 2]` or `(_ssl.c:1006)` that Python puts around it."""
    return re.sub(r"\[(?:Errno -?\d+|SSL[^\]]*)\] | \(_ssl\.c:\d+\)", "", str(error))


def name_in_words(kind: type) -> str:
    """`NotLeaderForPartitionError` is "not leader for partition"."""
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z][a-z]+", kind.__name__.removesuffix("Error"))
    return " ".join(words).lower()


def type_and_place(error: BaseException) -> str:
    """For a bug, which only a programmer can mend: such as `KeyError at stage.py:12`."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} at {PurePath(frame.filename).name}:{frame.lineno}"
