"""Makes a method of each question. `stub` writes their types to `methods.pyi`."""

from collections.abc import Callable, Mapping
from functools import reduce
from inspect import Parameter, Signature
from operator import or_
from textwrap import fill
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from msgspec import UnsetType

from streamproc.client.questions import Argument, Question, questions


class Methods:
    """The base of `Client` that has a method for each question."""

    def _answer(self, question: Question, given: Mapping[str, Any]) -> Any:
        raise NotImplementedError


def _method(question: Question) -> Callable[..., Any]:
    parameters = [Parameter("self", Parameter.POSITIONAL_ONLY)]
    parameters += map(_parameter, question.arguments)
    signature = Signature(parameters, return_annotation=question.response_type)
    keys = {argument.name: argument.key for argument in question.arguments}

    def method(self: Methods, /, *positional: Any, **named: Any) -> Any:
        try:
            given = signature.bind(self, *positional, **named).arguments
        except TypeError as error:
            raise TypeError(f"{question.name}(): {error}; it takes {', '.join(keys)}") from None
        return self._answer(question, {keys[name]: given[name] for name in given if name in keys})

    described = (
        f"{each.name}: {each.description}" for each in question.arguments if each.description
    )
    lines = "\n".join(fill(line, 88, subsequent_indent="    ") for line in described)
    method.__doc__ = f"{question.description}\n\n{lines}".strip()
    method.__name__ = question.name
    method.__qualname__ = f"Client.{question.name}"
    method.__signature__ = signature  # type: ignore[attr-defined]
    return method


def _parameter(argument: Argument) -> Parameter:
    annotation = _plain(argument.type)
    if argument.is_list and _is_text(item := get_args(annotation)[0]):
        annotation |= item
    if argument.required:
        return Parameter(argument.name, Parameter.POSITIONAL_OR_KEYWORD, annotation=annotation)
    if argument.default is None:
        annotation |= None
    return Parameter(
        argument.name, Parameter.KEYWORD_ONLY, default=argument.default, annotation=annotation
    )


def _is_text(annotation: Any) -> bool:
    return annotation is str or get_origin(annotation) is Literal


def _plain(annotation: Any) -> Any:
    """Return a type without msgspec's constraints, and with None for its `UNSET`."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _plain(arguments[0])
    if origin in (Union, UnionType):
        return reduce(or_, map(_plain, arguments))
    if origin in (list, tuple, dict):
        return origin[tuple(map(_plain, arguments))]
    return NoneType if annotation is UnsetType else annotation


for _question in questions().values():
    setattr(Methods, _question.name, _method(_question))
