"""Comparing two configurations, and taking from the newer what a running process can."""

from collections.abc import Collection
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import asdict

from streamproc.config.loading import ConfigError
from streamproc.config.security import Secret
from streamproc.config.settings import Config
from streamproc.config.sinks import Sink
from streamproc.config.web import Web
from streamproc.model.times import Duration

S = TypeVar("S", bound=Struct)


def changed_keys(old: Struct, new: Struct) -> list[str]:
    """The keys whose values differ, such as `web.bind`. An array counts as one key."""
    keys = []
    for name, before in asdict(old).items():
        after = getattr(new, name)
        if isinstance(before, Struct) and type(before) is type(after):
            keys += [f"{name}.{key}" for key in changed_keys(before, after)]
        elif _comparable(before) != _comparable(after):
            keys.append(name)
    return keys


def _comparable(value: Any) -> Any:
    """Secrets, sinks and the tables that hold them are otherwise compared by identity."""
    match value:
        case Struct():
            return _comparable(asdict(value))
        case dict():
            return {key: _comparable(each) for key, each in value.items()}
        case tuple() | list():
            return [_comparable(each) for each in value]
        case Secret():
            return value.file or value.read()
        case Sink():
            return _comparable(value.settings)
        case Duration():
            return value.ms
    return value


def with_tables_of(running: Config, new: Config, tables: Collection[str]) -> Config:
    """Take these tables from `new`, and all of `[web]` that is not fixed at the start."""
    web = _checked(new.web, bind=running.web.bind, log_format=running.web.log_format)
    return _checked(running, web=web, **{name: getattr(new, name) for name in tables})


def with_bind(config: Config, bind: str | None) -> Config:
    """Override `web.bind`, with the same rule about tokens as in a file."""
    return config if bind is None else _checked(config, web=_checked(config.web, bind=bind))


def _checked(table: S, **changes: Any) -> S:
    """Like `replace`, which does not check the result in every version of msgspec."""
    try:
        return type(table)(**asdict(table) | changes)
    except ValueError as error:
        raise ConfigError(f"web: {error}" if isinstance(table, Web) else str(error)) from None
