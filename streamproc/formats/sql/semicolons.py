"""Finds where T-SQL's statements end, since it needs no semicolons.

Its keywords are reserved, so one outside all brackets begins a statement unless the current one
still has a place for it.
"""

import re

_TOKEN = re.compile(
    r"""--[^\n]*|/\*.*?(?:\*/|\Z)|(?P<token>'[^']*+'?|"[^"]*+"?|\[[^\]]*+\]?|[\w@#$.]++|\S)""",
    re.DOTALL,
)
_BRACKET_NEXT = re.compile(r"\s*+\(")
_CHANGES = {"insert", "update", "delete", "merge"}
_ROWS = {"select", "values", "exec", "execute"}
_KEYWORDS = _CHANGES | _ROWS | {"alter", "create", "drop", "truncate", "grant", "revoke", "deny"}
_KEYWORDS |= {"begin", "commit", "rollback", "if", "else", "while", "end", "return", "raiserror"}
_KEYWORDS |= {"declare", "set", "use", "print", "with", "go", "throw", "break", "continue"}
_ROUTINES = {"proc", "procedure", "trigger"}
_DROPPED = _ROUTINES | {"table", "view", "column", "constraint", "index", "function", "schema"}


def with_semicolons(text: str) -> str:
    """The same lines, with a semicolon before each statement."""
    cuts = [0]
    seen: set[str] = set()
    first = before = ""
    depth = 0
    for found in _TOKEN.finditer(text):
        if not found["token"]:
            continue
        word = found["token"].lower()
        closes = depth > 0 and word in (")", "end")
        depth += (word in ("(", "case")) - closes
        if word == ";":
            first, depth = "", 0
            seen.clear()
        elif not (depth or closes):
            is_hint = word == "with" and _BRACKET_NEXT.match(text, found.end())
            if first and word in _KEYWORDS and not is_hint and _begins(word, first, before, seen):
                cuts.append(found.start())
                first = ""
                seen.clear()
            first = first or word
            seen.add(word)
        before = word
    return ";".join(text[start:end] for start, end in zip(cuts, [*cuts[1:], None], strict=True))


def _begins(word: str, first: str, before: str, seen: set[str]) -> bool:
    if first in ("grant", "revoke", "deny") and (
        before == "with" or seen.isdisjoint(("to", "from"))
    ):
        return False
    if first in ("create", "alter") and not seen.isdisjoint(_ROUTINES):
        return before == "as"
    if before in ("union", "all", "except", "intersect", "as", "for", "then", "or"):
        return False
    if word in _CHANGES:
        awaits_verb = first == "with" and seen.isdisjoint(_CHANGES | _ROWS)
        return not (awaits_verb or (first == "alter" and before == "on"))
    if word in _ROWS:
        awaits_rows = first == "with" or not seen.isdisjoint(("insert", "view"))
        is_change = not seen.isdisjoint(("update", "delete", "merge"))
        return word != "values" and (is_change or not (awaits_rows and seen.isdisjoint(_ROWS)))
    if word == "set":
        return first != "alter" and before != "update" and ("update" not in seen or "set" in seen)
    if word == "if":
        return before not in _DROPPED
    if word == "with":
        return first in ("begin", "declare", "else", "end", "go", "if", "set", "use", "while")
    if word in ("alter", "drop") and first == "alter":
        return not seen.isdisjoint(("add", "drop", "column")) and before != ","
    return True
