"""Which datasets the dead letters name. A rejected record may be the only sign of a use."""

import re
from collections import defaultdict
from collections.abc import Iterable

from streamproc.config.settings import Config
from streamproc.model.lanes import DEAD_LETTER_LANE
from streamproc.model.records import SINK_HEADER, DeadLetter
from streamproc.queries.base import Query
from streamproc.queries.unprocessed import NamingDeadLetters
from streamproc.runtime.dead_letters import scan_dead_letters
from streamproc.state.store import KeyValueStore
from streamproc.state.tables import State

_WORD = re.compile(r"\w+")
_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|[nrt])")
_SQL_RECORD = re.compile(r'"sql"\s*:\s*"')
_LEFT_OUT = str.maketrans("", "", "\0`\\")  # half of UTF-16, SQL's quotes, and JSON's escapes


class NamingDeadLettersQuery(Query[NamingDeadLetters], frozen=True):
    """For each list of names, how many of a state directory's dead letters have one of them."""

    local_only = True

    names: list[list[str]]

    def wants(self, lane: str) -> bool:
        return lane == DEAD_LETTER_LANE

    def answer(self, lane: str, store: KeyValueStore, config: Config) -> NamingDeadLetters:
        counter = NameCounter(self.names)
        for _, dead_letter, _ in scan_dead_letters(State(store)):
            counter.add(dead_letter)
        return counter.result()


class NameCounter:
    """Searches dead letters as text, since they may not parse. Each costs one pass."""

    def __init__(self, names: list[list[str]]) -> None:
        self.counts = [0] * len(names)
        self._searched = 0
        self._by_last_word: dict[str, list[tuple[int, str]]] = defaultdict(list)
        for index, of_dataset in enumerate(names):
            for name in of_dataset:
                plain = name.translate(_LEFT_OUT).casefold().strip("/")
                if words := _WORD.findall(plain):
                    self._by_last_word[words[-1]].append((index, plain))

    def add(self, dead_letter: DeadLetter) -> None:
        record = dead_letter.record
        if SINK_HEADER in dict(record.headers):
            return  # a catalog refused lineage that the graph has
        self._searched += 1
        text = (record.value or b"").replace(b"\0", b"").decode(errors="replace")
        text = _ESCAPE.sub(lambda match: chr(int(match[1] or "20", 16)), text)
        text = text.translate(_LEFT_OUT).casefold()
        for index in set(self._named_in(text)):
            self.counts[index] += 1

    def result(self) -> NamingDeadLetters:
        return NamingDeadLetters(self.counts, searched=self._searched)

    def _named_in(self, text: str) -> Iterable[int]:
        is_sql = _SQL_RECORD.search(text)  # its names may be quoted, or on a search path
        for word in self._by_last_word.keys() & set(_WORD.findall(text)):
            for index, name in self._by_last_word[word]:
                # A statement may leave out the database that its record gives as the current one.
                database = re.escape(name.rpartition(".")[0])
                whole = rf'(?<!\w){re.escape(name)}(?!\w)|"database": ?"{database}"'
                if is_sql or re.search(whole, text):
                    yield index
