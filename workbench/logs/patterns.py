"""Searches many lines at once, with RE2. It never backtracks, so no expression can make a search slow."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import re2

from workbench.errors import BadInput

_ESCAPES = {code: f"\\x{code:02x}" for code in range(128) if not chr(code).isalnum()}
_PIECE = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|.", re.DOTALL)


def escape(text: str) -> str:
    """An expression that matches just this text."""
    return text.translate(_ESCAPES)


def pieces(expression: str) -> list[str]:
    """Split an expression into escapes, classes and single characters, so that `^` can be told from `[^a]`."""
    return _PIECE.findall(expression)


def _options(is_ascii: bool, within_a_line: bool = True) -> Any:
    options = re2.Options()
    if is_ascii:  # Matching bytes is several times as fast as matching Unicode in any letter case.
        options.encoding = re2.Options.Encoding.LATIN1
    options.case_sensitive = options.log_errors = False
    options.never_capture = True
    options.never_nl = within_a_line
    options.max_mem = 32 * 1024 * 1024
    return options


def _compile(expression: str, within_a_line: bool = True) -> Any:
    return re2.compile(f"(?m){expression}".encode(errors="replace"), _options(expression.isascii(), within_a_line))


class Pattern:
    """Any of some regular expressions, in any letter case. A match never goes past the end of its line."""

    def __init__(self, *expressions: str) -> None:
        self._expression = "|".join(expressions)

    @cached_property
    def _exact(self) -> Any:
        return _compile(self._expression)

    @cached_property
    def _to_line_end(self) -> Any:
        return _compile(f"(?:{self._expression}).*")

    @cached_property
    def _whole_lines(self) -> Any:
        return _compile(rf"(?:^.*(?:{self._expression}).*\n)+", within_a_line=False)

    def found_in(self, data: bytes) -> bool:
        return self._exact.search(data) is not None

    def start_in(self, data: bytes) -> int:
        """Where the first match starts, or 0."""
        found = self._exact.search(data)
        return found.start() if found else 0

    def ends(self, chunk: bytes) -> list[int]:
        """The offset just past each line that has a match."""
        return [found.end() + 1 for found in self._to_line_end.finditer(chunk, 0, len(chunk) - 1)]

    def stretches(self, chunk: bytes) -> list[tuple[int, int]]:
        """The start and end of each run of lines that all have a match. Not for expressions that match a newline."""
        return [found.span() for found in self._whole_lines.finditer(chunk)]

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        """The start and end of each match in a line, in characters."""
        data = text.encode(errors="replace")
        for start, end in (found.span() for found in self._exact.finditer(data)):
            if end > start:
                yield len(data[:start].decode(errors="ignore")), len(data[:end].decode(errors="ignore"))


def typed_pattern(expression: str) -> Pattern:
    """The pattern for an expression that a user typed. Raises BadInput if RE2 cannot use it."""
    pattern = Pattern(expression)
    try:
        pattern.found_in(b"")
        pattern.ends(b"\n")
    except re2.error as error:
        raise BadInput(
            f"Cannot use the regular expression {expression}: {error.args[0].decode(errors='replace')}",
            "Back-references, look-around and counts over 1,000 are not supported. Quote an expression with spaces.",
        ) from error
    return pattern


class PatternSet:
    """Tells in one pass which of many ASCII expressions a line matches, in any letter case."""

    def __init__(self, expressions: Iterable[str]) -> None:
        self._set = re2.Set.SearchSet(_options(is_ascii=True))
        for expression in expressions:
            self._set.Add(expression)
        self._set.Compile()

    def in_line(self, line: str) -> list[int]:
        """The indexes of those that it matches, in no order."""
        return self._set.Match(line.encode(errors="replace")) or []
