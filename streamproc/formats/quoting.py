"""Whether the strings of some SQL can be told from its code without knowing its dialect."""

import re

_PLAIN = re.compile(
    r"""(?: [^'"`\\$\#\[/-]++
          | (?<![\w'])'[^'\\]*+'(?!')
          | "[^'"\\]++" | `[^'`\\]++` | \[[\w ]*+\]
          | --[^'\r\n]*+(?=\r?\n|\Z) | /\*(?:[^'*/]++|\*(?!/)|/(?!\*))*+\*/
          | -(?!-) | /(?![*/])
        )*+""",
    re.VERBOSE,
)


def has_plain_quotes(text: str) -> bool:
    """Whether each single quote opens or closes a string, and none is in a comment or a name."""
    return _PLAIN.fullmatch(text) is not None
