"""Reads a namespace of a known store: its host, and whatever follows that."""

import re
from functools import lru_cache
from typing import NamedTuple

from streamproc.naming.stores import UNNAMED_HOST, Files, Store, Tables, rewritten, split_scheme

_URL = re.compile(r"//((?:://|[^/;?])*)(.*)", re.DOTALL)
_FILE_URL = re.compile(r"//([^/]*)(.*)", re.DOTALL)
_DRIVER_MODE = re.compile(r"\A(?:(?:thin|oci8?):@(?://)?|[a-z]+://)", re.IGNORECASE)
_ORACLE_SID = re.compile(r"\A(//[^/]*:\d+):(?=[^\W\d])")
_COMMA_PORT = re.compile(r", ?(\d+)\Z")
_PARAMETER = re.compile(r"(?<!\w)(\w+) ?= ?(\{[^{}]*\}|[^;&,]*)")
_PATH = re.compile(r"[^;?:=]*(?=[;?:]|\Z)")


class Address(NamedTuple):
    """A namespace, taken apart."""

    store: Store
    host: str
    """In canonical form, with its port. Empty where there is none."""
    path: tuple[str, ...]
    parameters: dict[str, str]
    """By lower-case key."""

    def namespace(self, path: tuple[str, ...] = ()) -> str:
        """The canonical namespace, with these folders after the host."""
        folder = "".join(f"/{segment}" for segment in path)
        if self.host:
            return f"{self.store.scheme}://{self.host}{folder}"
        return f"{self.store.scheme}:{folder}" if folder else self.store.scheme

    def parameter(self, *keys: str) -> str:
        """The value of the first of these parameters that has one, or else empty."""
        return next((self.parameters[key] for key in keys if self.parameters.get(key)), "")


def segments(path: str) -> tuple[str, ...]:
    return tuple(filter(None, path.split("/")))


def address_of(namespace: str, applied: list[str]) -> Address | None:
    """Take a namespace apart. None for an unknown store, and for a form that is not understood."""
    address, sentences = _cached(namespace)
    applied += sentences
    return address


@lru_cache(maxsize=1024)  # many names share few namespaces
def _cached(namespace: str) -> tuple[Address | None, list[str]]:
    applied: list[str] = []
    return _read(namespace, applied), applied


def _read(namespace: str, applied: list[str]) -> Address | None:
    store, written, rest = split_scheme(namespace)
    if not store:
        return None
    if isinstance(store, Files):
        url = _FILE_URL.match(rest)
        hosts, path = url.groups() if url else ("", rest)
        address = Address(store, hosts, segments(path), {})
    elif connection := _connection(store, written, rest):
        address = connection
    else:
        return None
    if written != store.scheme:
        applied.append(f"The store's scheme is {store.scheme}.")
    if address.parameters:
        applied.append("Connection parameters are no part of a name.")
    return address._replace(host=_host(store, address.host, applied))


def _connection(store: Store, written: str, rest: str) -> Address | None:
    """Read a connection string. `written` is its scheme as given, and `rest` follows the colon."""
    rest = _ORACLE_SID.sub(r"\1/", _DRIVER_MODE.sub("//", rest))
    url = _URL.match(rest or "//")
    # Descriptors, such as (host=db,port=1), have grammars of their own.
    if not url or "(" in url[1]:
        return None
    hosts, tail = url.groups()
    before = _PATH.match(tail)
    parameters = {key.lower(): value.strip("{} ") for key, value in _PARAMETER.findall(tail)}
    address = Address(store, hosts, segments(before[0] if before else ""), parameters)

    hosts = _COMMA_PORT.sub(r":\1", hosts or address.parameter("servername"))
    instance = address.parameter("instancename", "instance")
    if written.lower() == "sqlserver" and address.path and ":" not in hosts:
        # OpenLineage's Java client writes a named instance as a path.
        instance = address.path[0]
        address = address._replace(path=())
    if ":" not in hosts:
        if port := address.parameter("portnumber", "port", "dbs_port"):
            hosts += f":{port}"
        elif instance and "\\" not in hosts:
            hosts += f"\\{instance}"
    return address._replace(host=hosts)


def _host(store: Store, hosts: str, applied: list[str]) -> str:
    """One canonical host for a list of them."""
    if isinstance(store, Tables) and hosts == UNNAMED_HOST:
        return hosts
    if isinstance(store, Files) and store.nameservices and ":" not in hosts:
        return hosts
    # Clients list a cluster's members in any order, and may put a protocol before each.
    listed = (member.rpartition("://")[2].strip() for member in hosts.split(","))
    members = [member for member in listed if member]
    if not members:
        return ""
    host, given = min(
        (_with_port(store, _rewritten_host(store, member)), member) for member in members
    )
    if given != hosts:
        applied.append("A list of hosts is named by its lowest member.")
    if given != given.lower():
        applied.append("A host is in lower case.")
    usual = _rewritten_host(store, given)
    if usual != given.lower():
        applied.append(f"The host takes its usual form for {store.scheme}.")
    if host != usual:
        applied.append(f"The default port, {store.port}, is written out.")
    return host


def _rewritten_host(store: Store, host: str) -> str:
    return rewritten(host.lower(), store.host_rewrites)


def _with_port(store: Store, host: str) -> str:
    """Add the default port, except to a named instance of SQL Server, which has no fixed one."""
    if not host or not store.port or "\\" in host or ":" in host.rpartition("]")[2]:
        return host
    return f"{host}:{store.port}"
