"""Finds the few lines of a long log that hold any of several hundred words.

RE2 can do it on every host. Hyperscan is three times as fast at it, which is most of the time that a large log takes,
so it is used where it installs: everywhere but Windows on ARM. Both find the same lines.
"""

import re
import threading
from collections.abc import Iterable
from functools import cached_property
from importlib.util import find_spec
from typing import Any

from workbench.logs.patterns import Pattern, escape

HAS_HYPERSCAN = find_spec("hyperscan") is not None

_WORTH_HYPERSCAN = 65_536
_BYTES_FOR_EACH_HIT = 200
"""Hyperscan calls Python for each hit. With more hits than this allows, RE2 is quicker."""

# Hyperscan pauses wherever the last few bytes of a word occur, so words are cut before an everyday ending.
_EVERYDAY_ENDING = re.compile(r"(?:\W+(?:fail|failed|error|for|to|of|in|on|the|with|from|not|found|buffer))+\W*$")
_LEAST_KEPT = 10
_REST_OF_LAST_WORD = re.compile(r"(?<=[a-z]{4}[ _][a-z]{4})[a-z]+\W*$")
_SHORT = 7


class WordSearch:
    """Ignores letter case. It may also find a line that holds only the start of a long word."""

    def __init__(self, words: Iterable[str]) -> None:
        cut = {_without_everyday_ending(word.lower()) for word in words}
        short = re.compile("|".join(re.escape(word) for word in sorted(cut, key=len) if len(word) <= _SHORT) or "(?!)")
        # A word that holds a shorter one would find no more lines.
        self._words = sorted(word for word in cut if not (held := short.search(word)) or held[0] == word)
        self._lock = threading.Lock()  # A Hyperscan database has scratch space for one scan.

    @cached_property
    def pattern(self) -> Pattern:
        return Pattern(*map(escape, self._words))

    def stretches(self, chunk: bytes) -> list[tuple[int, int]]:
        """The start and end of the lines that hold a word, in order. Lines in a row may come as one stretch."""
        hits = self._hyperscan_hits(chunk) if HAS_HYPERSCAN and len(chunk) >= _WORTH_HYPERSCAN else None
        if hits is None:
            return self.pattern.stretches(chunk)
        found, end = [], 0
        for hit in hits:
            if hit > end:
                end = chunk.index(b"\n", hit) + 1
                found.append((chunk.rfind(b"\n", 0, hit) + 1, end))
        return found

    @cached_property
    def _database(self) -> Any:
        import hyperscan

        database = hyperscan.Database()
        database.compile([word.encode() for word in self._words], flags=hyperscan.HS_FLAG_CASELESS, literal=True)
        return database

    def _hyperscan_hits(self, chunk: bytes) -> list[int] | None:
        """Where each word ends, or None if there are too many."""
        import hyperscan

        hits: list[int] = []
        most = len(chunk) // _BYTES_FOR_EACH_HIT

        def take(_word: int, _start: int, end: int, _flags: int, _context: object) -> bool:
            hits.append(end)
            return len(hits) > most

        try:
            with self._lock:
                self._database.scan(chunk, take)
        except hyperscan.ScanTerminated:
            return None
        return hits


def _without_everyday_ending(word: str) -> str:
    ending = _EVERYDAY_ENDING.search(word, _LEAST_KEPT)
    return _REST_OF_LAST_WORD.sub("", word[: ending.start()] if ending else word)
