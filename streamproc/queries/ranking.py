"""How well a name matches what someone typed. A lower rank is better."""

import re
import unicodedata

from streamproc.model.datasets import Dataset

EXACT, SAME_LETTERS, SUFFIX, LAST_PART_STARTS, CONTAINS, HAS_WORDS = range(6)


def folded(text: str) -> str:
    """Without case and accents."""
    if text.isascii():
        return text.lower()
    letters = unicodedata.normalize("NFKD", text).casefold()
    return "".join(each for each in letters if not unicodedata.combining(each))


class Typed:
    """A search's text, prepared once for many names."""

    def __init__(self, text: str) -> None:
        self._as_typed = text
        self._text = folded(text)
        self._words = self._text.split()
        self._endings = (f".{self._text}", f"/{self._text}")
        self._last_part = re.split(r"[.\s]", self._text)[-1]

    def rank(self, name: str, with_namespace: str) -> int | None:
        """None if it does not match."""
        if self._as_typed in (name, with_namespace):
            return EXACT
        name, text = folded(name), self._text
        if text not in name:
            whole = folded(with_namespace)
            if whole == text:
                return SAME_LETTERS
            has_words = self._words and all(word in whole for word in self._words)
            return HAS_WORDS if has_words else None
        if name == text:
            return SAME_LETTERS
        if name.endswith(self._endings):
            return SUFFIX
        before, _, after = name.rpartition(text)
        is_start = before[-1:] in "./" and "." not in after and "/" not in after
        return LAST_PART_STARTS if is_start else CONTAINS

    def rank_of_column(self, dataset: Dataset, column: str) -> int | None:
        """The text must end within the column, or a table's name would match all its columns."""
        own = folded(column)
        if self._last_part not in own or not self._words:
            return None
        name = f"{dataset.name}.{column}"
        whole, word = f"{dataset.namespace}/{name.lstrip('/')}", self._words[-1]
        letters = folded(whole)
        start = letters.rfind(word)
        # `orders.` lists the table's columns.
        in_column = start + len(word) + word.endswith(".") > len(letters) - len(own)
        return self.rank(name, whole) if start >= 0 and in_column else None
