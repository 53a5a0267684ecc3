"""A few thousand lines as bytes, with what a filter needs to judge them all at once.

A set of a block's lines is a Mask: an integer with one byte for each line, so that & and | combine sets.
"""

import operator
import re
import sys
from array import array
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, compress
from typing import Literal, NamedTuple, TypeAlias

from workbench.logs.formats import parse
from workbench.logs.lines import count_lines

Mask: TypeAlias = int
Field: TypeAlias = Literal["pid", "level", "tag", "package"]

BLOCK_BYTES = 256 * 1024

# Captured logs are all in this form, and one pass over a block is several times as fast as `parse`.
_TIME = rb"\d\d-\d\d \d\d:\d\d:\d\d\.\d{3}"
_ORIGIN = rb" {1,9}(\d{1,9}) {1,9}\d{1,9} ([VDIWEF]) ([^:\n]{0,128}): "
_THREADTIME = re.compile(_TIME + _ORIGIN)
_EACH_LINE = re.compile(rb"(?:%b%b|).*\n" % (_TIME, _ORIGIN))
_TIME_WIDTH = 18

BEFORE_MESSAGE = r"^[^:\n]*:[^:\n]*:[^:\n]*: "
"""In that form, the message also follows the first colon that has a space after it."""


class Column:
    """One field of each line, with each distinct value held once."""

    def __init__(self, values: Sequence[bytes]) -> None:
        codes = {value: code for code, value in enumerate(set(values))}
        self._values = [sys.intern(value.decode().rstrip(" ")) for value in codes]
        each = map(codes.__getitem__, values)
        self._codes = bytes(each) if len(codes) <= 256 else array("I", each)

    def where(self, test: Callable[[str], bool]) -> Mask:
        verdicts = bytes(map(test, self._values))
        if isinstance(self._codes, bytes):
            return int.from_bytes(self._codes.translate(verdicts.ljust(256, b"\0")))
        return int.from_bytes(bytes(map(verdicts.__getitem__, self._codes)))


class Index(NamedTuple):
    columns: dict[Field, Column]
    irregular: Mask
    """The lines that are not plain threadtime."""


class Block:
    def __init__(self, data: bytes, first: int = 1, count: int | None = None) -> None:
        self.read: Callable[[], bytes] = lambda: data
        """The store replaces this when it moves the bytes to disk."""
        self.size = len(data)
        self.first = first
        self.count = count_lines(data) if count is None else count

    @property
    def end(self) -> int:
        """The number of the line after the last."""
        return self.first + self.count

    @cached_property
    def offsets(self) -> "array[int]":
        """Where each line starts, and where the last one ends."""
        return array("I", accumulate(map(len, self.read().splitlines(keepends=True)), initial=0))

    @cached_property
    def index(self) -> Index:
        data = self.read()
        pids, levels, tags = map(list, zip(*_EACH_LINE.findall(data), strict=True))
        packages, irregular = tags, 0
        if b"" in pids:
            packages, irregular = tags.copy(), int.from_bytes(bytes(map(operator.not_, pids)))
            for index, line in enumerate(data.splitlines()):
                if line and not pids[index]:
                    record = parse(line.decode())
                    pids[index] = b"" if record.pid is None else b"%d" % record.pid
                    levels[index], tags[index] = record.level.encode(), record.tag.encode()
                    packages[index] = (record.package or record.tag).encode()
        tag = Column(tags)
        # Logcat names no package, but a native program logs with its own name as the tag.
        package = tag if packages == tags else Column(packages)
        return Index({"pid": Column(pids), "level": Column(levels), "tag": tag, "package": package}, irregular)

    def tail(self, number: int) -> "Block":
        """The part of the block from that line on."""
        if number <= self.first:
            return self
        return Block(self.read()[self.offsets[number - self.first] :], number)

    def lines(self, numbers: Iterable[int]) -> list[bytes]:
        data, offsets, first = self.read(), self.offsets, self.first
        return [data[offsets[number - first] : offsets[number - first + 1] - 1] for number in numbers]

    @property
    def everything(self) -> Mask:
        return int.from_bytes(b"\1" * self.count)

    def mask(self, numbers: Iterable[int]) -> Mask:
        flags, first = bytearray(self.count), self.first
        for number in numbers:
            flags[number - first] = 1
        return int.from_bytes(flags)

    def numbers(self, mask: Mask) -> Iterator[int]:
        return compress(range(self.first, self.end), mask.to_bytes(self.count) if mask else b"")

    def between(self, start: int, end: int) -> range:
        """The numbers of the lines from one offset to another."""
        return range(self.first + bisect_left(self.offsets, start), self.first + bisect_left(self.offsets, end))

    def containing(self, ends: Sequence[int]) -> Mask:
        """The lines in which some matches end."""
        if not ends:
            return 0
        flags, offsets = bytearray(self.count + 1), self.offsets
        searchable = offsets.tolist() if len(ends) > self.count // 10 else offsets  # A list is quicker to search.
        for end in ends:
            flags[bisect_left(searchable, end)] = 1
        return int.from_bytes(flags[1:])


def blocks(chunk: bytes, first: int = 1, count: int | None = None) -> Iterator[Block]:
    """Cut a chunk into blocks. `count` is its number of lines, if the caller has counted them."""
    start = 0
    while start < len(chunk):
        end = chunk.find(b"\n", start + BLOCK_BYTES) + 1 or len(chunk)
        block = Block(chunk[start:end], first, count if end - start == len(chunk) else None)
        yield block
        start, first = end, block.end


def timeless(line: bytes) -> object:
    """A key that is equal for lines that differ only in their time."""
    return line[_TIME_WIDTH:] if _THREADTIME.match(line) else parse(line.decode())._replace(time="")
