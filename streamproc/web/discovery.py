"""Finds the queries, endpoints and routes that a server offers, so that no list of them is kept."""

from collections.abc import Iterator
from importlib import import_module
from pkgutil import walk_packages

_PACKAGES = (
    "streamproc.queries",
    "streamproc.checks",
    "streamproc.goals.evidence",
    "streamproc.web.api",
)


def declarations() -> list[object]:
    """Import every module of those packages, and return each top-level value once."""
    by_identity = {
        id(value): value for name in _module_names() for value in vars(import_module(name)).values()
    }
    return list(by_identity.values())


def _module_names() -> Iterator[str]:
    for package in _PACKAGES:
        for module in walk_packages(import_module(package).__path__, prefix=f"{package}."):
            yield module.name
