"""The lines of one log, numbered from 1. The newest are in memory and the rest in temporary files."""

import tempfile
import threading
import weakref
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import partial
from operator import attrgetter

from workbench import storage
from workbench.logs.block import BLOCK_BYTES, Block, blocks

MEMORY_LIMIT = 128_000_000
TEXT_LIMIT = 2_000_000_000
LINE_LIMIT = 15_000_000
"""Past either of the last two, the oldest lines are dropped, and counted."""


class _Spill:
    """A file that the system removes once no block refers to it, or the process dies."""

    def __init__(self, batch: Sequence[Block]) -> None:
        folder = storage.cache_folder()  # The usual temporary folder is often in memory.
        folder.mkdir(parents=True, exist_ok=True)
        self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        for block in batch:
            if self._file.write(block.read()) != block.size:
                raise OSError("The disk is full")
        offset = 0
        for block in batch:
            block.read = partial(self._read, offset, block.size)
            offset += block.size

    def _read(self, offset: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(offset)
            return self._file.read(size)


class Store:
    """Holds a log's blocks. One thread at a time may append, while any number read."""

    def __init__(self) -> None:
        self._blocks: list[Block] = []
        """Replaced whenever blocks are dropped, so that a reader's positions in it stay true."""
        self._spilled = 0
        self._in_memory = 0
        self.size = 0
        self.end = 1
        """The number that the next line will have."""
        self.dropped = 0

    def __len__(self) -> int:
        return self.end - 1 - self.dropped

    def append(self, chunk: bytes, count: int | None = None) -> None:
        """Add whole lines, as `lines.chunks` gives them. `count` is their number, if it is known."""
        for block in blocks(chunk, self.end, count):
            last = self._blocks[-1] if self._blocks else None
            if last and last.size + block.size <= BLOCK_BYTES:
                self._blocks[-1] = Block(last.read() + block.read(), last.first, last.count + block.count)
            else:
                self._blocks.append(block)
            self.end = block.end
            self.size += block.size
            self._in_memory += block.size
            if self._in_memory > MEMORY_LIMIT:
                self._spill()
            while self.size > TEXT_LIMIT or len(self) > LINE_LIMIT:
                self._drop(1)

    def blocks(self, start: int = 1) -> list[Block]:
        """The blocks that hold that line and all later ones."""
        held = self._blocks
        return held[bisect_right(held, start, key=attrgetter("end")) :]

    def line(self, number: int) -> str:
        """The text of a line, or nothing if it has been dropped."""
        held = self._blocks
        block = held[bisect_right(held, number, key=attrgetter("end"))]
        return block.lines([number])[0].decode() if number >= block.first else ""

    def lines(self, numbers: Sequence[int]) -> Iterator[list[bytes]]:
        """The lines of ascending numbers, a block at a time, without any that have been dropped."""
        for block in self.blocks(numbers[0]) if numbers else ():
            if block.first > numbers[-1]:
                return
            if here := numbers[bisect_left(numbers, block.first) : bisect_left(numbers, block.end)]:
                yield block.lines(here)

    def _spill(self) -> None:
        in_memory = self._blocks[self._spilled :]
        batch = in_memory[: len(in_memory) // 2]
        try:
            _Spill(batch)
        except OSError:
            self._drop(self._spilled + len(batch))
        else:
            self._spilled += len(batch)
            self._in_memory -= sum(block.size for block in batch)

    def _drop(self, count: int) -> None:
        gone = self._blocks[:count]
        self._blocks = self._blocks[count:]
        self.dropped += sum(block.count for block in gone)
        self.size -= sum(block.size for block in gone)
        self._in_memory -= sum(block.size for block in gone[self._spilled :])
        self._spilled = max(0, self._spilled - count)
