"""Reads the pages of an answer, and joins them into one response."""

from collections.abc import Callable, Mapping
from typing import Any

from msgspec.structs import asdict, replace

from streamproc.client.errors import BadQuestion
from streamproc.client.questions import Question
from streamproc.queries.base import MAX_PER_PAGE
from streamproc.queries.endpoint import Parameters
from streamproc.queries.responses import ScopeJson

AskOnce = Callable[[Question, Parameters], Any]
"""Gives one response. A page is `complete` if it lacks nothing but the other pages."""


def read_answer(ask: AskOnce, question: Question, given: Mapping[str, Any]) -> Any:
    """Return every page from `cursor` on as one response, or as many as make `limit` rows."""
    if not question.is_paged:
        return ask(question, question.parameters(given))
    limit, cursor = given.get("limit"), given.get("cursor")
    if limit is not None and (type(limit) is not int or limit < 1):
        raise BadQuestion("limit: it must be a whole number, at least 1")
    most = min(MAX_PER_PAGE, question.properties["limit"].get("maximum", MAX_PER_PAGE))
    pages: list[Any] = []
    rows = 0
    while not pages or (cursor and (limit is None or rows < limit)):
        size = most if limit is None else min(most, limit - rows)
        pages.append(ask(question, question.parameters({**given, "limit": size, "cursor": cursor})))
        rows += min(size, _row_count(pages[-1]))
        cursor = pages[-1].next
    values = [asdict(page) for page in pages]
    joined = {name: _join([each[name] for each in values]) for name in values[0]}
    is_whole = not cursor and not given.get("cursor")
    joined |= {"next": cursor, "complete": is_whole and all(page.complete for page in pages)}
    return replace(pages[0], **joined)


def _row_count(page: Any) -> int:
    return max((len(each) for each in asdict(page).values() if isinstance(each, list)), default=0)


def _join(values: list[Any]) -> Any:
    """Join what each page has in one field. What the pages repeat is kept once."""
    first = values[0]
    scopes = [each for each in values if isinstance(each, ScopeJson)]
    if len(values) > 1 and any(each.datasets_left_out or each.jobs_left_out for each in scopes):
        # Two pages may have left out the same dataset, so the counts cannot be added.
        most = max(scopes, key=lambda each: each.datasets_left_out)
        return replace(most, jobs_left_out=max(each.jobs_left_out for each in scopes), more=True)
    if all(each == first for each in values):
        return first
    if lists := [each for each in values if isinstance(each, list)]:
        items = [item for each in lists for item in each]
        are_reasons = all(isinstance(item, str) for item in items)
        return list(dict.fromkeys(items)) if are_reasons else items
    if dicts := [each for each in values if isinstance(each, dict)]:
        return {key: value for each in dicts for key, value in each.items()}
    return next(filter(None, values), first)  # a warning on any page holds for the whole
