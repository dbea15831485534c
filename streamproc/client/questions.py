"""The questions: every declared endpoint that changes nothing, with its name and arguments."""

import inspect
from collections.abc import Mapping
from functools import cache
from typing import Any, get_args, get_type_hints

import msgspec

from streamproc.client.errors import BadQuestion
from streamproc.model.errors import problem_and_path
from streamproc.queries.endpoint import Endpoint, Paged, Parameters
from streamproc.web.context import AppContext
from streamproc.web.discovery import declarations

_PAGING = {
    "limit": "Stop after this many rows. The answer's `next` then says where to go on.",
    "cursor": "The `next` of an earlier answer to the same question.",
}
_COME_LAST = ("scope", *_PAGING)
_USUAL_DESCRIPTIONS = {
    "dataset": "A dataset's name.",
    "namespace": "The namespace, where a name is in several.",
    "column": "Only these columns.",
}


class Argument(msgspec.Struct, frozen=True):
    """One parameter of an endpoint. `name` is its name in Python, and `key` in HTTP."""

    name: str
    key: str
    type: Any
    required: bool
    default: Any
    is_list: bool
    description: str


class Question:
    """An endpoint, as a method of the client and as a tool."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        holder, self.parameters_type, result = get_type_hints(endpoint.function).values()
        self.needs_server = holder is AppContext
        self.response_type: Any = (get_args(result) or (result,))[0]  # the others are exports
        self.is_paged = issubclass(self.parameters_type, Paged)
        self.name = _name(endpoint)
        details = inspect.getdoc(endpoint.function) or ""
        self.description = f"{endpoint.summary}.\n\n{details}".strip()
        self.schema = msgspec.json.schema(self.parameters_type)
        self.properties = self.schema["$defs"][self.parameters_type.__name__]["properties"]
        fields = msgspec.structs.fields(self.parameters_type)
        arguments = (self._argument(field) for field in fields if field.name != "format")
        self.arguments = sorted(arguments, key=lambda a: (not a.required, a.name in _COME_LAST))

    def _argument(self, field: msgspec.structs.FieldInfo) -> Argument:
        schema = self.properties[field.encode_name]
        is_paging = self.is_paged and field.name in _PAGING
        is_plain = isinstance(field.default, str | int | float) and not is_paging
        description = schema.get("description") or _USUAL_DESCRIPTIONS.get(field.name, "")
        return Argument(
            name=field.name,
            key=field.encode_name,
            type=field.type,
            required=field.required,
            default=field.default if is_plain else None,
            is_list=schema.get("type") == "array",
            description=_PAGING[field.name] if is_paging else description,
        )

    def parameters(self, given: Mapping[str, Any]) -> Parameters:
        """Check arguments, given by key. None means the default, and one string a list of one."""
        lists = {each.key for each in self.arguments if each.is_list}
        values = {
            key: [value] if key in lists and isinstance(value, str) else value
            for key, value in given.items()
            if value is not None
        }
        try:
            plain = msgspec.json.decode(msgspec.json.encode(values))
            parameters: Parameters = msgspec.convert(plain, self.parameters_type)
        except (msgspec.ValidationError, TypeError, UnicodeError) as error:
            problem, path = problem_and_path(error)
            raise BadQuestion(f"{path.removeprefix('$.') or self.name}: {problem}") from None
        return parameters


def _name(endpoint: Endpoint) -> str:
    """The path, unless that has placeholders: `dead-letters/{id}` is `get_dead_letter`'s."""
    if "{" in endpoint.path:
        return endpoint.function.__name__.removeprefix("get_")
    return endpoint.path.replace("-", "_").replace("/", "_")


@cache
def questions() -> dict[str, Question]:
    """Return the questions by name. A POST that needs the admin token is a change, not one."""
    found: dict[str, Question] = {}
    for value in declarations():
        if isinstance(value, Endpoint) and (value.scope == "read" or not value.max_body_mib):
            question = Question(value)
            if found.setdefault(question.name, question) is not question:
                raise TypeError(f"two endpoints would both be the method {question.name}")
    return dict(sorted(found.items()))
