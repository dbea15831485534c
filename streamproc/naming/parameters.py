"""Keeps those `key=value` parameters of an address that name a dataset, and drops all others."""

import re
from collections.abc import Iterator
from typing import NamedTuple

# Keys are compared in lower case, and without spaces, dots, dashes and underscores.
_HOST_KEY = re.compile(
    r"""host(?:name|addr|s)? | server(?:name|node)? | datasource | addr(?:ess)? | dsn | dbq
      | (?:account|blob)?endpoint | account(?:name)? | bootstrapservers | contactpoints | url""",
    re.VERBOSE,
)
_NAMING_KEY = re.compile(
    rf"""{_HOST_KEY.pattern} | (?:dbs)?port(?:number)? | instance(?:name)? | region | cluster
      | database(?:name)? | db(?:name)? | (?:initial|conn)?catalog | keyspace | warehouse
      | (?:current|conn)?schema | searchpath | servicename | project(?:id)? | (?:default)?dataset
      | table(?:name)? | collection | index | topic | queue | entitypath | httppath
      | bucket | container | path | prefix
      | description(?:list)? | addresslist | connectdata | protocol  # Oracle's descriptors
    """,
    re.VERBOSE,
)
_NAMING_IN_QUERY = frozenset({"id", "name", "file", "filename", "sheet", "gid"})
_NAMING_OUTSIDE_QUERY = frozenset({"sid"})  # Oracle's database; in a query it is a session

SECRET_KEY = r"""(?: [\w.-]{0,60}?
    (?: passw(?:or)?d | passphrase | pwd | secret | token | credential | signature
      | (?:access|account|api|app|application|private)[_. -]?key ) [\w.-]{0,60} )"""
"""It only shows that a text is a connection string. What is dropped does not depend on it."""

_SECRET_KEY = re.compile(SECRET_KEY, re.IGNORECASE | re.VERBOSE)
_LOGIN_KEYS = frozenset({"key", "sig", "pass", "user", "username", "userid", "uid"})

_QUOTED = r"""\{(?:[^}]|\}\})*+\}? | "(?:[^"\\]|\\.|"")*+"? | '(?:[^'\\]|\\.|'')*+'?"""
_PAIR = re.compile(
    rf"""(?P<key> (?:(?<=;)|(?<=;[ ])) [a-z]+(?:[ ][a-z]+){{1,3}}
                | (?<![\w.]) (?: (?:data|initial|user)[ ] )? [a-z_][\w.-]{{0,200}}+ )
         [ ]*=[ ]* (?P<quoted>{_QUOTED})?""",
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)
_IGNORED_IN_KEY = re.compile(r"[ ._-]")
_SEPARATOR = re.compile(r"(?:[;&|,]\s*|\s+|[^\w()])\Z")
_VALUE = re.compile(r"[^;&|?#\n=]*")
_DESCRIPTOR_ENTRY = re.compile(
    rf"\(\s*(\w+)\s*=\s*(?:{_QUOTED}|[^(),]*+)\s*\)", re.VERBOSE | re.DOTALL
)
_END_OF_HOSTS = re.compile(r"\)+(?:/[\w-]+|,\()?\Z")
_MAX_DESCRIPTOR_DEPTH = 4


class Parameter(NamedTuple):
    """One `key=value` of a text. Its value ends no later than where the next one starts."""

    key: str
    """In the form in which keys are compared."""
    after: str
    """The character before the key. Empty at the start of the text."""
    start: int
    value_start: int
    quoted: str
    """The value, if it is in quotes or braces."""

    @property
    def names_host(self) -> bool:
        return bool(_HOST_KEY.fullmatch(self.key)) or self.key == "driver"

    @property
    def is_secret(self) -> bool:
        return bool(_SECRET_KEY.fullmatch(self.key))

    @property
    def is_login(self) -> bool:
        return self.is_secret or self.key in _LOGIN_KEYS

    @property
    def names_dataset(self) -> bool:
        in_query = self.after in ("?", "&", "#")
        others = _NAMING_IN_QUERY if in_query else _NAMING_OUTSIDE_QUERY
        return self.key in others or bool(_NAMING_KEY.fullmatch(self.key))


def parameters_in(text: str, start: int = 0) -> Iterator[Parameter]:
    """Every `key=`, whatever separates them, except those inside a quoted value."""
    for found in _PAIR.finditer(text, start):
        at = found.start()
        key = _IGNORED_IN_KEY.sub("", found["key"].lower())
        quoted = found["quoted"] or ""
        yield Parameter(key, text[at - 1 : at], at, found.end() - len(quoted), quoted)


def with_naming_parameters(text: str, start: int) -> str:
    """Of what follows `start`, keep only the parameters that name a dataset, unchanged."""
    text = text[:start] + _without_descriptor_entries(text[start:])
    parameters = list(parameters_in(text, start))
    if not parameters:
        return text[:start]
    # The first separator may be special, as `?` is, so it goes to the first parameter that stays.
    lead = text[start : parameters[0].start]
    separator = lead[:1] if lead.strip(" ;?#&,(") else lead
    kept = text[:start]
    ends = [*(each.start for each in parameters[1:]), len(text)]
    for parameter, end in zip(parameters, ends, strict=True):
        rest = text[parameter.value_start + len(parameter.quoted) : end]
        found = _SEPARATOR.search(rest[-8:]) if end < len(text) or rest.endswith(";") else None
        following = found[0] if found else ""
        rest = rest.removesuffix(following)
        value = parameter.quoted + _value(rest, parameter)
        if parameter.names_dataset and value:
            kept += separator + text[parameter.start : parameter.value_start] + value
            separator = following
        elif kept.count("(") > kept.count(")") and (closing := _END_OF_HOSTS.search(rest[-80:])):
            kept += closing[0]
            separator = following
    if kept + separator == text:
        return text
    return kept if len(kept) > start else kept.rstrip(" ;?#&,:/(|\t\n")


def _value(rest: str, parameter: Parameter) -> str:
    if parameter.quoted:
        return rest if not rest.strip("() ") else ""
    found = _VALUE.match(rest)
    return found[0] if found else ""


def _without_descriptor_entries(text: str) -> str:
    """Drop `(KEY=value)` with its brackets, from the inside out."""

    def kept(entry: re.Match[str]) -> str:
        return entry[0] if next(parameters_in(f"({entry[1]}="), _NO_KEY).names_dataset else ""

    for _ in range(_MAX_DESCRIPTOR_DEPTH if "(" in text else 0):
        text = _DESCRIPTOR_ENTRY.sub(kept, text)
    return text


_NO_KEY = Parameter("", "", 0, 0, "")
