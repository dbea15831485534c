"""Finds the statements inside procedures, blocks, branches and loops. Every branch counts."""

import re
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from streamproc.formats.sql.dialects import Dialect
from streamproc.formats.sql.splitting import Piece, split

_MAX_OPENINGS = 20
_GAP = r"(?:\s|--[^\n]*+|/\*.*?\*/)*+"
_CODE = r"(?>'[^']*+'|--[^\n]*+|/\*.*?\*/|\bcase\b.*?\bend\b|\w++|[^'$])"
_OPENING = re.compile(
    rf"(?:create\s[\w\s=@`]{{0,80}}?\bprocedure\b(?P<head>{_CODE}*?)\bbegin"
    r"|begin(?!\s+(?:work|tran|transaction|isolation|read|name|deferred|immediate|exclusive)\b)"
    r"(?:\s+(?:try|catch|atomic)\b)?+|loop|repeat|else|exception|\w+:(?=\s)|<<\w+>>"
    rf"|(?:if|elseif|elsif|when)\b(?P<test>{_CODE}*?)\bthen|while\b(?P<while>{_CODE}*?)\b(?:do|loop)"
    rf"|for\s+\w+\s+in\b(?P<rows>{_CODE}*?)\b(?:do|loop))(?:\b|(?<=[:>])){_GAP}(?=\S)",
    re.IGNORECASE | re.DOTALL,
)
_ROUTINE = re.compile(
    r"(?:create|alter) (?:(?!table |view )[\w=@`%]+ ){0,6}?(?:procedure|proc|function|trigger) "
)
_BEGIN = re.compile(r"\bbegin\b(?! (?:work|tran|transaction)\b)")
_END = re.compile(r"end(?! (?:if|loop|while|repeat|for|case)\b)(?: \S+)?\Z")
_BRANCH = re.compile(r"(?:if|else\w*|elsif|when|exception|begin catch)\b", re.IGNORECASE)
_QUERY = re.compile(r"\bselect\b", re.IGNORECASE)
_DECLARED = re.compile(
    r"\bdeclare\s+(?:or\s+replace\s+)?(?:variable\s+)?(\w++(?:\s*,\s*\w++)*+)"
    r"|\bprocedure\s(?:(?!\b(?:as|begin)\b)[^();]){1,300}\(((?:[^()]|\([^()]*\)){0,5000}+)\)"
    r"|\bfor\s+(\w+)\s+in\s*\(\s*select"
    r"|\b(\w++)[\w%(), ]{0,80}:="
)
_LISTED_NAME = re.compile(r"(?:\A|,)\s*(?:(?:in|out|inout)\s+)?([a-z_]\w*)")


def variable_names(text: str) -> frozenset[str]:
    """In lower case, the names that may be a script's variables or parameters, and not columns."""
    lower = text.lower()
    if "declare" not in lower and "procedure" not in lower:
        return frozenset()
    lists = ("".join(groups) for groups in _DECLARED.findall(lower))
    return frozenset(name for each in lists for name in _LISTED_NAME.findall(each))


def inner_statements(pieces: Iterable[Piece], dialect: Dialect) -> Iterator[Piece]:
    """Each piece less what opens a block, and a query for each condition that has one."""
    has_branched = False
    for piece, in_routine in _with_routines(pieces, dialect):
        for _ in range(_MAX_OPENINGS):
            has_branched = has_branched or bool(_BRANCH.match(piece.skeleton))
            found = _OPENING.match(piece.text, 0, 20_000) if piece.is_closed else None
            if not found or _QUERY.search(found["head"] or ""):
                break
            test = found["test"] or found["while"] or found["rows"] or ""
            if _QUERY.search(test):
                yield from _pieces(test if found["rows"] else f"if {test}", piece.line, dialect)
            line = piece.line + found[0].count("\n")
            *before, piece = _pieces(piece.text[found.end() :], line, dialect) or [piece]
            yield from before
        # After a branch, a ROLLBACK is for when something has failed.
        if not (has_branched and piece.skeleton[:8].lower() == "rollback"):
            yield replace(piece, in_routine=True) if in_routine else piece


def _with_routines(pieces: Iterable[Piece], dialect: Dialect) -> Iterator[tuple[Piece, bool]]:
    """Says of each whether it is in a routine. That ends with its block, or T-SQL's batch."""
    has_batches = dialect.name in ("tsql", "fabric")
    inside, depth = False, 0
    for piece in pieces:
        lower = piece.skeleton.lower()
        if not inside and _ROUTINE.match(lower):
            inside, depth = has_batches or dialect.name == "oracle" or bool(_BEGIN.search(lower)), 0
        yield piece, inside
        if has_batches:
            inside &= lower.partition(" ")[0] != "go"
        elif inside:
            depth += len(_BEGIN.findall(lower))
            if _END.match(lower):
                depth -= 1
                inside = depth > 0


def _pieces(text: str, line: int, dialect: Dialect) -> list[Piece]:
    return [replace(piece, line=piece.line + line) for piece in split(text, dialect)]
