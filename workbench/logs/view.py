"""The lines of a store that a query selects, kept up to date as the store grows."""

from array import array
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

from workbench.errors import BadInput
from workbench.job import Job
from workbench.logs import terms
from workbench.logs.block import Block, Mask, timeless
from workbench.logs.formats import NOTICE
from workbench.logs.query import Query
from workbench.logs.store import Store
from workbench.text import counted

_BLANK_LINE = Block(b"\n")


def shown(block: Block, query: Query) -> Mask:
    """The lines that a query selects, without blank ones. No filter hides a notice, such as of a gap in the capture."""
    selected = query.select(block)
    if selected and query.select(_BLANK_LINE):
        selected &= ~terms.blanks(block)
    return selected | terms.notices(block)


class View:
    """The numbers of the selected lines. One thread advances it, while others read."""

    def __init__(self, store: Store, query: Query, *, context: int = 0, fold: bool = False) -> None:
        self.store, self.query, self.context, self.fold = store, query, context, fold
        self.rows = array("I")
        """Line numbers, ascending. It only grows, or is replaced."""
        self.repeats: dict[int, int] = {}
        """How many lines a row stands for, where that is more than one."""
        self.scanned = 1
        """The first line that has not been judged."""
        self._taken = 0
        self._context_until = 0
        self._last_line: object = None

    def advance(self) -> Iterator[None]:
        """Judge the new lines, with a pause after each block at which the caller may stop."""
        if self.rows and self.rows[0] <= self.store.dropped:
            self.rows = self.rows[bisect_left(self.rows, self.store.dropped + 1) :]
            self.repeats = {row: count for row, count in self.repeats.items() if row > self.store.dropped}
            self._last_line = self._last_line if self.rows else None
        for whole in self.store.blocks(self.scanned):
            block = whole.tail(self.scanned)
            numbers: Iterable[int] = block.numbers(shown(block, self.query))
            if self.context:
                numbers = self._with_context(numbers, block)
            if self.fold:
                self._extend_folded(list(numbers))
            else:
                self.rows.extend(numbers)
            self.scanned = block.end
            yield

    def catch_up(self) -> "View":
        for _ in self.advance():
            pass
        return self

    def matches(self, line: str) -> bool:
        """Whether the query selects a line. It does not for a row that is only there as context."""
        return bool(shown(Block(f"{line}\n".encode()), self.query))

    def find(self, query: Query, start: int, job: Job, *, backwards: bool = False) -> int | None:
        """The nearest row beyond line `start` that the query selects, going round at the end."""
        rows, held = self.rows, self.store.blocks()
        before, after = [b for b in held if b.first <= start], [b for b in held if b.end > start]
        laps = (before[::-1], after[::-1]) if backwards else (after, before)
        for block, wrapped in chain(((b, False) for b in laps[0]), ((b, True) for b in laps[1])):
            job.check()
            here = set(rows[bisect_left(rows, block.first) : bisect_left(rows, block.end)])
            found = here and here.intersection(block.numbers(query.select(block)))
            if beyond := [n for n in found if wrapped or (n < start if backwards else n > start)]:
                return max(beyond) if backwards else min(beyond)
        return None

    def text(self, rows: Sequence[int]) -> Iterator[bytes]:
        """Some rows as they were logged."""
        return (b"\n".join(lines) + b"\n" for lines in self.store.lines(rows))

    def save(self, path: Path, job: Job) -> int:
        """Write what is selected, with repeats unfolded, to a new file. Returns the number of lines."""
        rows = View(self.store, self.query, context=self.context).catch_up().rows if self.fold else self.rows[:]
        try:
            file = path.open("xb")
        except OSError as error:
            raise BadInput(f"Cannot create {path}: {error.strerror}", "Choose another name.") from error
        try:
            with file:
                if dropped := self.store.dropped:
                    file.write(f"{NOTICE}{counted(dropped, 'older line')} had been dropped\n".encode())
                for chunk in self.text(rows):
                    job.check()
                    file.write(chunk)
        except BaseException:
            path.unlink()
            raise
        return len(rows)

    def _with_context(self, matches: Iterable[int], block: Block) -> Iterator[int]:
        spans = [(block.first, self._context_until)]
        spans += ((match - self.context, match + self.context + 1) for match in matches)
        self._context_until = spans[-1][1]
        for start, end in spans:
            numbers = range(max(start, self._taken + 1, self.store.dropped + 1), min(end, block.end))
            yield from numbers
            self._taken = numbers[-1] if numbers else self._taken

    def _extend_folded(self, numbers: Sequence[int]) -> None:
        lines = list(chain.from_iterable(self.store.lines(numbers)))
        for number, line in zip(numbers[len(numbers) - len(lines) :], map(timeless, lines), strict=True):
            if line == self._last_line:
                self.repeats[self.rows[-1]] = self.repeats.get(self.rows[-1], 1) + 1
            else:
                self.rows.append(number)
                self._last_line = line
