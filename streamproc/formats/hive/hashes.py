"""Whether the expression that Hive gives for a column hashes every column that it uses."""

import re

_HASH_CALL = re.compile(r"(?<![\w.])(?:crc32|hash|mask_hash|md5|murmur_hash|sha[12]?)\s*\(")

_STRING = re.compile(r"'[^']*'")
_NOT_A_FUNCTION = re.compile(r"(?<![\w.])[^\W\d]\w*+(?!\()|`")
_BRACKET = re.compile(r"[()]")


def hashes_all(expression: str) -> bool:
    """False if any name is left outside the hashes, even a keyword, since it may be a column."""
    rest = _STRING.sub("", expression.lower())
    if "'" in rest or not _HASH_CALL.search(rest):
        return False
    at = 0
    while call := _HASH_CALL.search(rest, at):
        if _NOT_A_FUNCTION.search(rest, at, call.start()):
            return False
        depth = 1
        for bracket in _BRACKET.finditer(rest, call.end()):
            depth += 1 if bracket[0] == "(" else -1
            if depth == 0:
                at = bracket.end()
                break
        else:
            return False
    return not _NOT_A_FUNCTION.search(rest, at)
