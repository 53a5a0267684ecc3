"""Searching many lines at once. Hyperscan never backtracks, so no pattern can make a search slow."""

import re
import threading
from collections.abc import Iterable, Sequence
from functools import cached_property

import hyperscan

from workbench.errors import BadInput

_FLAGS = hyperscan.HS_FLAG_CASELESS | hyperscan.HS_FLAG_MULTILINE
_PIECE = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\{\d+,?\d*\}|.", re.DOTALL)

SIZE_LIMIT = 1000
"""Characters of an expression once its counted repeats are written out. Compiling a huge one takes minutes."""


def escape(text: str) -> str:
    return "".join(c if c.isalnum() or not c.isascii() else f"\\x{ord(c):02x}" for c in text)


def pieces(expression: str) -> list[str]:
    """Its escapes, classes, counts and single characters, so that `$` can be told from `\\$` and `[$]`."""
    return _PIECE.findall(expression)


def _written_out(parts: Iterable[str]) -> int:
    open_groups, last = [0], 0
    for part in parts:
        if part == "(":
            open_groups.append(0)
        elif part.startswith("{") and len(part) > 1:
            count = max(map(int, re.findall(r"\d+", part)))
            open_groups[-1] += last * max(0, count - 1)
        else:
            last = open_groups.pop() if part == ")" and len(open_groups) > 1 else 1
            open_groups[-1] += last
    return sum(open_groups)


class _Scanner:
    def __init__(self, expressions: Sequence[str], flags: int = 0) -> None:
        self._database = hyperscan.Database()
        self._database.compile(
            expressions=[expression.encode(errors="replace") for expression in expressions],
            flags=[_FLAGS | flags | (0 if e.isascii() else hyperscan.HS_FLAG_UTF8) for e in expressions],
        )
        self._lock = threading.Lock()  # A database has scratch space for one scan.

    def ends(self, data: bytes) -> list[int]:
        found: list[int] = []
        with self._lock:
            self._database.scan(data, lambda _id, _start, end, _flags, _context: found.append(end))
        return found

    def spans(self, data: bytes) -> dict[int, int]:
        longest: dict[int, int] = {}
        with self._lock:
            self._database.scan(data, lambda _id, start, end, _flags, _context: longest.update({start: end}))
        return longest


class Pattern:
    """Any of some regular expressions, in any letter case."""

    def __init__(self, *expressions: str) -> None:
        self._expressions = expressions

    @cached_property
    def _scanner(self) -> _Scanner:
        return _Scanner(self._expressions)

    def ends(self, data: bytes) -> list[int]:
        """Where matches end: at least one place in each line that has any."""
        return self._scanner.ends(data)

    def spans(self, text: str) -> Iterable[tuple[int, int]]:
        """What to highlight in a line."""
        data = text.encode()
        for start, end in self._highlighter.spans(data).items() if self._highlighter else ():
            yield len(data[:start].decode(errors="ignore")), len(data[:end].decode(errors="ignore"))

    @cached_property
    def _highlighter(self) -> _Scanner | None:
        try:
            return _Scanner(self._expressions, hyperscan.HS_FLAG_SOM_LEFTMOST)
        except hyperscan.error:  # It cannot find where every kind of pattern starts.
            return None


class TypedPattern(Pattern):
    """What a user typed, which may match each byte. It is reported once a line. Raises BadInput."""

    def __init__(self, expression: str) -> None:
        super().__init__(expression)
        parts = pieces(expression)
        if _written_out(parts) > SIZE_LIMIT:
            raise BadInput(f"The regular expression {expression} repeats too much", "Use * or + for large counts.")
        if "$" in parts:  # Hyperscan lets nothing follow it.
            to_line_end = "".join(r"\n" if part == "$" else part for part in parts)
        else:
            to_line_end = rf"(?:{expression})[^\n]*\n"
        try:
            self._scanner = _Scanner([to_line_end])
        except hyperscan.error as error:
            raise BadInput(
                f"Cannot use the regular expression {expression}: {error}",
                "Back-references and look-around are not supported. Quote an expression that has spaces.",
            ) from error
