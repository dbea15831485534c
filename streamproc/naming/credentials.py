"""Reduces an address to the parts that name a dataset, so that no credential is left in it.

Those parts are the scheme, the host, the port, the path and a few parameters, such as `database`.
A namespace is always read as an address. A name is read as one only where it has the form of one,
since `dt=1/hour=2` and `a@b.csv` are ordinary names.
"""

import re
from functools import lru_cache
from urllib.parse import quote, unquote

from streamproc.model.partitions import PartitionValues
from streamproc.naming.logins import without_logins
from streamproc.naming.parameters import (
    SECRET_KEY,
    Parameter,
    parameters_in,
    with_naming_parameters,
)
from streamproc.naming.stores import Files, store_of

_MAX_PASSES = 4
_MAX_ENCODINGS = 3

_MAY_HAVE_CREDENTIALS = re.compile(r"""[=@?#%;]|["' ,|&{].*:""", re.DOTALL)
_URL = re.compile(r"(?<![\w+:-])(?:[jo]dbc:|(?:[\w+-]{1,30}:){1,3}//)", re.IGNORECASE)
_URL_IN_PROSE = re.compile(rf"(?<=\s){_URL.pattern}\S*?(?=[:,.]?(?:\s|\Z))", re.IGNORECASE)
_END_OF_PATH = re.compile(r"[;?#]")
_TOKEN_AFTER_PATH = re.compile(r"[?#](?:[\w+=%~-]{8,}|eyJ[\w.-]+)\Z")
_ENCODED = re.compile(r"(?<![^/=;&?\s])(?=[^/=;&?\s]*%(?:3[abdf]|40|2[356]))[^/=;&?\s]+", re.I)
_SECRET_AFTER_COLON = re.compile(
    rf"""(?: [;,|&{{]\s*["']? | \s["'] ) {SECRET_KEY} ["']? \s*: .*""",
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)
_FILE_ENDING = re.compile(r"\.[a-z]{2,7}\Z")


def without_credentials(text: str) -> str:
    """A name or a message, with each address in it reduced. Any other text is unchanged."""
    return _reduced(text, False) if _MAY_HAVE_CREDENTIALS.search(text) else text


def address_without_credentials(text: str) -> str:
    """The same for a text that is known to be an address, such as a namespace."""
    return _reduced(text, True) if _MAY_HAVE_CREDENTIALS.search(text) else text


def may_have_credentials(text: str) -> bool:
    """False only for a text that has none of the signs that set a credential apart."""
    return _MAY_HAVE_CREDENTIALS.search(text) is not None


def has_secret(text: str) -> bool:
    """Whether a text that need not be a name has a login, or a parameter such as a password."""
    if "@" in text and without_logins(text, is_address=False) != text:
        return True
    return "=" in text and any(each.is_secret for each in parameters_in(text))


def pattern_without_credentials(glob: str, *, is_address: bool) -> str:
    """A glob that spells out a credential, as it has to be to match the name without it."""
    if "=" not in glob and "@" not in glob:  # a `?` alone is a wildcard
        return glob
    reduced = _reduced(glob, is_address)
    # With a wildcard dropped, as from `*password=*`, it would match other names.
    return reduced if reduced.strip("*") and reduced.count("*") == glob.count("*") else glob


def partition_without_credentials(values: PartitionValues) -> PartitionValues:
    return tuple((key, without_credentials(value)) for key, value in values)


@lru_cache(maxsize=4_096)
def _reduced(text: str, is_address: bool, encodings: int = _MAX_ENCODINGS) -> str:
    def decoded(run: re.Match[str]) -> str:
        """What stays of a URL-encoded address is encoded again, so that it adds no folder."""
        plain = unquote(run[0])
        is_host = is_address or run.string.endswith("://", 0, run.start())
        reduced = _reduced(plain, is_host and not _is_in_path(run), encodings - 1)
        return run[0] if reduced == plain else quote(reduced, safe=run[0].replace("%", ""))

    for _ in range(_MAX_PASSES):
        before = text
        if "@" in text:
            text = without_logins(text, is_address=is_address)
        text = _SECRET_AFTER_COLON.sub("", _without_parameters(text, is_address))
        if "%" in text and encodings:
            text = _ENCODED.sub(decoded, text)
        if text == before:
            break
    return text


def _is_in_path(run: re.Match[str]) -> bool:
    before = run.string[: run.start()]
    return "/" in before.rpartition("://")[2]


def _without_parameters(text: str, is_address: bool) -> str:
    parameters = list(parameters_in(text))
    url = _URL.search(text)
    is_prose = url and " " in text[: url.start()] and not is_address
    # Words follow a URL in a message or a job's name, unless they may be part of a password.
    if is_prose and not any(each.is_secret or each.quoted for each in parameters):
        return _URL_IN_PROSE.sub(lambda word: _without_parameters(word[0], False), text)
    store = store_of(text[url.start() :] if url else text)
    in_files = isinstance(store, Files) and not (parameters and parameters[0].start == 0)
    is_connection = not in_files and (is_address or url is not None)
    # Teradata's parameters follow a slash. In an unknown store, `/dt=1` is a folder.
    has_folders = in_files or not (store or (url and url[0].lower().startswith(("jdbc", "odbc"))))

    starts = []
    if _is_key_value_string(parameters, is_address):
        starts.append(0)
    elif is_connection:
        if (url or store) and (end := _END_OF_PATH.search(text, url.end() if url else 0)):
            starts.append(end.start())
        starts += [
            _before(text, each)
            for each in parameters
            if each.after != "/" or not has_folders or each.is_secret
        ]
    else:
        starts += [_before(text, each) for each in parameters if _ends_name(text, each)]
        if (url or is_address) and (token := _TOKEN_AFTER_PATH.search(text)):
            starts.append(token.start())
    return with_naming_parameters(text, min(starts)) if starts else text


def _is_key_value_string(parameters: list[Parameter], is_address: bool) -> bool:
    """Whether the text is nothing but parameters, as in `host=db port=5432`."""
    if not parameters or parameters[0].start:
        return False
    if is_address:
        return True
    listed = [each for each in parameters if each.after != "/"]
    return len(listed) > 1 and any(each.names_host or each.is_secret for each in listed)


def _ends_name(text: str, parameter: Parameter) -> bool:
    """Whether a parameter starts the part of a path or a name that does not belong to it."""
    if parameter.after in ("", "/"):
        return False
    if parameter.after == "?" or parameter.is_secret:
        return True
    separator = text[_before(text, parameter)]
    if parameter.is_login and separator in ";&":
        return True
    if _FILE_ENDING.search(text):
        return False
    return separator == "#" or (separator == ";" and "/" not in text[parameter.start :])


def _before(text: str, parameter: Parameter) -> int:
    """Where the separator before a parameter starts."""
    start = max(parameter.start - 1, 0)
    if text.endswith("//", 0, parameter.start):
        return parameter.start
    return start - 1 if start and text[start] == " " and text[start - 1] in ";,|&" else start
