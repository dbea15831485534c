"""Reduces an engine's error message to what is safe to keep: its wording, and the names in it.

Whatever is quoted counts as a value, unless the words before it say that it is a name.
"""

import re

from streamproc.naming.credentials import without_credentials
from streamproc.naming.parameters import SECRET_KEY

MAX_ERROR_LENGTH = 500

_READ_LENGTH = 4_000
_HIDDEN = "?"

_FLAGS = re.IGNORECASE | re.VERBOSE | re.DOTALL

_PYTHON_FRAMES = re.compile(r'^[ ]+File ".*(?:\n[ ].*)*\n', re.MULTILINE)
_ECHOED_LINE = re.compile(
    r"^[ \t]*(?:LINE \d+:|\^+[ \t]*$|at \S+\(|\.\.\. \d+ more|compiled code at ).*",
    re.MULTILINE | re.IGNORECASE,
)
_NOT_WORDING = re.compile(
    r"""(?: ==\ SQL | \[SQL: | \[parameters: | (?-i: \b(?:STATEMENT|QUERY|CONTEXT): )
      | (?-i: \bDETAIL: (?!\s*Key\ \() ) | ; \s* '? (?-i: Project|Filter|Aggregate|InsertInto )
      | \b select \s (?!list|clause|permission|privilege|command) .{0,1000}? \b from \b
      | \b (?:insert|merge) \s+ (?:into|overwrite) \b | \b delete \s+ from \b
      | \b update \s+ \S+ \s+ set \b | \b (?:create|alter) \s+ (?:user|role|login) \b
      | \b identified \s+ by \b ) .*""",
    _FLAGS,
)
"""A statement, a plan or a row, to the end of the message."""

_KEY_VALUES = re.compile(
    r"\)=\( (?: .*\) (?=\ (?:already\ exists|is\ not\ present|is\ still|is\ dupl|conflicts)) | .*)",
    _FLAGS,
)
_BEFORE_VALUES = re.compile(
    rf"""( \b{SECRET_KEY} ["']? \s*[:=] | --{SECRET_KEY} | \b authorization ["']? \s*[:=]
      | \b (?:password|token|secret) \s+ (?:is|was) \b | \b bearer (?=\s) | \b cookie:
      | \b (?:values?|rows?|records?|input|string|literal|data|payload|body) \s*[:=]
      | \b (?:row\ contains|value\ is(?=\ \()|processing\ row) | \[USER_RAISED_EXCEPTION\]
      | \b (?:cast|convert|parse|invalid|bad) \s [\w ]{{0,30}}?
        \b (?:date|time|timestamp|u?int\d*|integer|bigint|double|decimal|number|bool|uuid) :
      | \b (?:original\ line|record\ parsing): | secret_access_key (?=\s)
      | (?<!\S) (?-i: -[pu] | --user\b )
      | (?=\{{) ) .*""",
    _FLAGS,
)
_NAME = r"[^\W\d][\w$]*(?:\.[\w$]+)*"
_QUOTED_NAME = re.compile(
    rf"""( \b (?: column|relation|table|view|constraint|function|schema|database|identifier|index
              | field|model|object|sequence|type|name|named|for\ key|resolve|topic|attribute )
          \s+ (?: '{_NAME}' | "{_NAME}"(?:\."{_NAME}")* ) (?![\w'"])
      | (?<!value\ ) `{_NAME}` )""",
    _FLAGS,
)
_OPENING_QUOTE = re.compile(r"""(?<!\w)[ENXB]?'|["`‘“«]|\$\w*\$""")  # noqa: RUF001
_TO_CLOSING_QUOTE = re.compile(r""".*(?:['"`’”»]|\$\w*\$)(?!\w)""")  # noqa: RUF001
_ADDRESS = re.compile(r"\S*(?:://|jdbc:)\S*")
_WEB_PATH = re.compile(r"(\bhttps?://[^\s/]*)/[^\s'\"`]*", re.IGNORECASE)
"""The path of a web address may be a secret, as that of a webhook is."""
_UNQUOTED_VALUE = re.compile(
    r"""(?<!\S) (?!\S*://) \S+@\S+ | \b (?-i: eyJ [\w-]+ \. [\w.-]+ )
      | (?<![\w+]) (?=[a-z+_-]*\d) (?-i: (?=[\w+-]*[A-Z]) [\w+-]{20,} | [a-z\d]{20,} ) =*
      | (?P<code> \b (?:line|position|pos|column|code|error|errno|sqlstate|status|port|got|stage)
          :?\ \[? \d{1,6} (?::\d+)? \b | \A\d{4,6}\ \(\w{5}\) | \S*://\S* )
      | (?<![\w.-]) -?\d (?:[\d.,:/-]*\d)? \b""",
    _FLAGS,
)
"""An email address, what looks like a key, or a number that is no error code or position."""


def safe_error(message: str) -> str:
    """One line of at most `MAX_ERROR_LENGTH`, with no credential, SQL or quoted value."""
    if message.lstrip().startswith("Traceback (most recent call last)"):
        message = _PYTHON_FRAMES.split(message[-100 * _READ_LENGTH :])[-1]
    text = _ECHOED_LINE.sub("", message[:_READ_LENGTH])
    text = " ".join("".join(c if c.isprintable() else " " for c in text).split())
    text = _ADDRESS.sub(lambda found: without_credentials(found[0]), text)
    text = _WEB_PATH.sub(r"\1", text)
    text = _NOT_WORDING.sub("", text)
    text = _KEY_VALUES.sub(f")=({_HIDDEN})", text)
    text = _BEFORE_VALUES.sub(rf"\1 {_HIDDEN}", text)
    # The pattern has one group, so every other part is a name.
    parts = _QUOTED_NAME.split(text)
    parts[::2] = map(_without_values, parts[::2])
    text = " ".join("".join(parts).split())
    return text if len(text) <= MAX_ERROR_LENGTH else f"{text[: MAX_ERROR_LENGTH - 3]}..."


def _without_values(text: str) -> str:
    """A value may have quotes in it, so all goes from the first quote to the last."""
    if opening := _OPENING_QUOTE.search(text):
        closing = _TO_CLOSING_QUOTE.match(text, opening.end())
        rest = text[closing.end() :] if closing else ""
        if unclosed := _OPENING_QUOTE.search(rest):
            rest = rest[: unclosed.start()]
        text = f"{text[: opening.start()]}{_HIDDEN}{rest}"
    return _UNQUOTED_VALUE.sub(lambda found: found["code"] or _HIDDEN, text)
