"""Takes credentials out of URLs and JDBC strings."""

import re

from streamproc.naming.stores import CONTAINER_SCHEMES, PATH_SCHEMES, scheme_of

_SECRET_KEY = r"""
    (?: [\w.-]{0,60}?
        (?: passw(?:or)?d | passphrase | pwd | secret | token | credential | signature
          | (?:access|account|api|app|application|private)[_.-]?key )
        [\w.-]{0,60}
      | key | sig | pass | user(?:[_ ]?(?:name|id))? | uid )
"""
_QUOTED = r"""(?: \{[^}]*(?:\}\}[^}]*)* | "[^"]* | '[^']* )?"""


def _parameter(after: str, until: str) -> str:
    """A pattern for a secret `key=value` that follows one of `after`, and ends at `until`."""
    return rf"(?<=[{after}]) [ ]? {_SECRET_KEY} [ ]?=[ ]? {_QUOTED} [^{until}]* {until}?"


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE | re.VERBOSE)


_IN_ANY_NAME = _any_of(_parameter("?&", "&"), _parameter(";", ";"))
# Db2 starts its parameters with a colon, and Teradata with a slash. In a path, these would
# match a partition folder such as /user=ada.
_IN_CONNECTION = _any_of(_IN_ANY_NAME.pattern, _parameter(":", ";"), _parameter("/,(", ","))

_USER = _any_of(
    r"""(?P<scheme>\b[a-z0-9]{1,20})://
        (?P<user> [^/:\[;?]* : (?!\d+[/;?,]) [^@]* @ (?:[^/;?,@]*@)*  # a password may have a slash
                | (?:[^/;?,@]*@)+ )"""
)
_LATER_HOSTS_USER = _any_of(r"(?<=,) [^/,:@]* : [^/,@]* @")
_ORACLE_USER = _any_of(r"(oracle:(?:thin:|oci8?:|//)) [^/:@]+ / [^@]* @")


def without_credentials(text: str) -> str:
    """Remove users, passwords and secret parameters. Text that has none is unchanged."""
    if "=" in text:
        text = _without_secret_parameters(text)
    if "@" in text:
        head, at, host = text.rpartition("@")
        text = _without_users(head + at) + host
    return text


def _without_secret_parameters(text: str) -> str:
    scheme = scheme_of(text)
    connection = scheme == "jdbc" or ("://" in text and scheme not in PATH_SCHEMES)
    rest, found = (_IN_CONNECTION if connection else _IN_ANY_NAME).subn("", text)
    return rest.rstrip("?&;,:") if found else text


def _without_users(text: str) -> str:
    text = _USER.sub(_without_user, _ORACLE_USER.sub(r"\1@", text))
    return _LATER_HOSTS_USER.sub("", text) if "://" in text else text


def _without_user(match: re.Match[str]) -> str:
    """In a scheme such as abfss, what precedes the `@` is a container, and stays."""
    if match["scheme"].lower() in CONTAINER_SCHEMES:
        container = match["user"].partition(":")[0].rstrip("@")
        return f"{match['scheme']}://{container}@"
    return f"{match['scheme']}://"
