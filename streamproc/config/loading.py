"""Reading a TOML file into structs. The keys, types and defaults all come from the structs."""

import json
import re
import tomllib
from difflib import get_close_matches
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

import msgspec
from msgspec import Meta, Struct

from streamproc.config.environment import Environment
from streamproc.config.security import FromFile, Secret
from streamproc.config.settings import Config
from streamproc.config.sink_types import BUILT_IN, catalog_of
from streamproc.config.sinks import Sink
from streamproc.model.text import decode_file

T = TypeVar("T")


class ConfigError(Exception):
    """The configuration cannot be used. The message names the file, the key and the cause."""


def load_config(path: Path | None) -> Config:
    """Read and check a file. With no file, every setting has its default."""
    return Config() if path is None else read_toml(path, Config)


def read_toml(path: Path, kind: type[T], *, expand: bool = True) -> T:
    """Read a file as a struct of this kind, or raise `ConfigError`. `expand` is for `${NAME}`."""
    try:
        document = tomllib.loads(decode_file(path.read_bytes()))
        config: T = _Builder(expand).build(document, kind, "")
    except OSError as error:
        problem = f"cannot be read: {error.strerror}"
    except UnicodeDecodeError:
        problem = "is not UTF-8 text: save it as UTF-8"
    except RecursionError:
        problem = "invalid TOML: nested too deeply"
    except ValueError as error:
        problem = f"invalid TOML: {error}"
    except ConfigError as error:
        problem = str(error)
    else:
        return config
    raise ConfigError(f"{path}: {problem}")


class _Builder:
    """Converts parsed TOML to structs from the leaves up, so that each error names one key."""

    def __init__(self, expand: bool) -> None:
        self._expands = expand
        self._environment = Environment()

    def build(self, value: Any, annotation: Any, key: str) -> Any:
        """Convert one value to its annotated type. `key` is its path, such as `sinks[0].url`."""
        choices = _choices(annotation)
        written = value
        if isinstance(value, dict) and Secret in choices:
            return Secret(self.build(value, FromFile, key))
        if annotation is Any:
            return value
        if Sink in choices:
            return self._sink(value, key)
        if isinstance(value, dict):
            value = self._table(value, choices, key)
        elif isinstance(value, list):
            value = self._array(value, choices, key)
        elif isinstance(value, str) and self._expands:
            value = self._expand(value, key)
        # The environment holds only text, so text from there may be converted to a number.
        strict = not (isinstance(value, str) and value != written)
        try:
            return msgspec.convert(value, annotation, strict=strict, dec_hook=_from_text)
        except msgspec.ValidationError as error:
            problem = _explain(str(error), annotation, choices)
            raise _error_at(key, self._environment.conceal(problem)) from None

    def _sink(self, table: Any, key: str) -> Sink:
        """Convert a `[[sinks]]` entry, whose `type` decides which keys it has."""
        if not isinstance(table, dict):
            raise _error_at(key, "expected a table, written [[sinks]]")
        type_key = _join(key, "type")
        if "type" not in table:
            raise _error_at(type_key, f"missing key: expected {_one_of(list(BUILT_IN))}")
        try:
            kind = catalog_of(self.build(table["type"], str, type_key))
        except ValueError as error:
            raise _error_at(type_key, str(error)) from None
        return Sink(kind, self.build(table, kind.settings_type, key))

    def _expand(self, text: str, key: str) -> str:
        try:
            return self._environment.expand(text)
        except ValueError as error:
            raise _error_at(key, str(error)) from None

    def _array(self, items: list[Any], choices: list[Any], key: str) -> list[Any]:
        for choice in choices:
            if get_origin(choice) in (list, tuple, set, frozenset):
                kinds = get_args(choice)
                fixed = get_origin(choice) is tuple and kinds[-1] is not ...
                if fixed and len(kinds) != len(items):
                    break
                return [
                    self.build(item, kinds[index if fixed else 0], f"{key}[{index}]")
                    for index, item in enumerate(items)
                ]
        return items

    def _table(self, table: dict[str, Any], choices: list[Any], key: str) -> dict[Any, Any]:
        sections = [each for each in choices if isinstance(each, type) and issubclass(each, Struct)]
        if sections:
            return self._section(table, sections, key)
        for choice in choices:
            if get_origin(choice) is dict:
                name_kind, item_kind = get_args(choice)
                return {
                    self._name(name, name_kind, key): self.build(item, item_kind, _join(key, name))
                    for name, item in table.items()
                }
        return table

    def _name(self, name: str, annotation: Any, table_key: str) -> Any:
        """Convert a key of a dict. TOML's keys are text, even where a number is meant."""
        key = _join(table_key, name)
        numeric = int in _choices(annotation) and re.fullmatch(r"-?[0-9]{1,18}", name)
        return self.build(int(name) if numeric else name, annotation, key)

    def _section(
        self, table: dict[str, Any], sections: list[type[Struct]], key: str
    ) -> dict[str, Any]:
        """Check a struct's keys and convert its values. In a union, the tag picks the struct."""
        kinds: dict[str, Any] = {}
        section = sections[0]
        if tag_key := section.__struct_config__.tag_field:
            by_tag = {each.__struct_config__.tag: each for each in sections}
            kinds[tag_key] = Literal[tuple(by_tag)]
            if tag_key not in table:
                raise _error_at(
                    _join(key, tag_key), f"missing key: expected {_one_of(list(by_tag))}"
                )
            section = by_tag[self.build(table[tag_key], kinds[tag_key], _join(key, tag_key))]
        fields = msgspec.structs.fields(section)
        kinds |= {field.encode_name: field.type for field in fields}
        for name in table:
            if name not in kinds:
                raise _error_at(_join(key, name), f"unknown key ({_suggest(name, list(kinds))})")
        for field in fields:
            if field.required and field.encode_name not in table:
                raise _error_at(_join(key, field.encode_name), "missing key")
        return {
            name: self.build(item, kinds[name], _join(key, name)) for name, item in table.items()
        }


def _from_text(kind: type, value: object) -> object:
    """The hook that makes a `Duration` or a `Secret` from its text."""
    if isinstance(value, kind):
        return value
    if isinstance(value, dict | list):
        raise TypeError("expected text in quotes")
    return kind(str(value))


def _choices(annotation: Any) -> list[Any]:
    """The types that an annotation allows, without their constraints."""
    if get_origin(annotation) is Annotated:
        return _choices(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        return [choice for member in get_args(annotation) for choice in _choices(member)]
    return [] if annotation is NoneType else [annotation]


_TOML_NAMES = {
    "str": "text",
    "int": "a whole number",
    "float": "a number",
    "bool": "a boolean",
    "object": "a table",
    "array": "an array",
}


def _explain(message: str, annotation: Any, choices: list[Any]) -> str:
    """Reword an error of msgspec's in the terms of TOML."""
    if all(get_origin(choice) is Literal for choice in choices):
        return f"expected {_one_of([value for each in choices for value in get_args(each)])}"
    if "matching regex" in message and (description := _description(annotation)):
        return f"expected {description}"
    if message == "Expected `array`, got `object`":
        return "expected an array, got a table (a table that repeats is written [[like.this]])"
    if not message.startswith("Expected `"):
        return message
    message = "expected" + message.removeprefix("Expected")
    return re.sub(r"`(\w+)(?: \| null)?`", lambda name: _TOML_NAMES.get(name[1], name[1]), message)


def _description(annotation: Any) -> str | None:
    """What a pattern allows, in words."""
    if isinstance(annotation, Meta):
        return annotation.description
    return next(filter(None, map(_description, get_args(annotation))), None)


def _one_of(values: list[Any]) -> str:
    return " or ".join(json.dumps(value) for value in values)


def _suggest(name: str, known: list[str]) -> str:
    if close := get_close_matches(name.lower(), known, n=1):
        return f'did you mean "{close[0]}"?'
    return f"the keys here are {', '.join(known)}"


def _join(table_key: str, name: str) -> str:
    written = name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else json.dumps(name)
    return f"{table_key}.{written}" if table_key else written


def _error_at(key: str, problem: str) -> ConfigError:
    return ConfigError(f"{key}: {problem}" if key else problem)
