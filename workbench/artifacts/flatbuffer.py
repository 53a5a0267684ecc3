"""Reads a FlatBuffer by slot number, without its schema. A bad offset raises struct.error or Damaged."""

import struct
from typing import Any

from flatbuffers.table import Table

from workbench.artifacts.source import Damaged

MOST_TABLES = 65536
_LONGEST_BLOB = 1024


class Fields:
    """One table. `pointer` is the place of the offset that leads to it, which for the root is 0."""

    def __init__(self, data: bytes, pointer: int = 0) -> None:
        self._data = data
        self._start = pointer + struct.unpack_from("<I", data, pointer)[0]

    def _place(self, slot: int) -> int | None:
        try:
            table: Any = Table(self._data, self._start)  # type: ignore[no-untyped-call]
            offset = table.Offset(4 + 2 * slot)
        except TypeError as error:  # How flatbuffers reports an offset out of range.
            raise struct.error(error) from error
        return int(self._start + offset) if offset else None

    def numbers(self, slot: int, layout: str) -> tuple[int, ...] | None:
        """Return a struct of numbers, by its layout for the struct module, or None if it is absent."""
        place = self._place(slot)
        return None if place is None else struct.unpack_from(f"<{layout}", self._data, place)

    def number(self, slot: int, layout: str = "I") -> int:
        return (self.numbers(slot, layout) or (0,))[0]

    def vector(self, slot: int) -> tuple[int, int]:
        """Return where a vector's first element is, and how many it has."""
        place = self._place(slot)
        if place is None:
            return 0, 0
        start = place + self.number(slot)
        return start + 4, struct.unpack_from("<I", self._data, start)[0]

    def integers(self, slot: int, most: int) -> tuple[int, ...]:
        start, length = self.vector(slot)
        return struct.unpack_from(f"<{min(length, most)}i", self._data, start)

    def blob(self, slot: int) -> bytes:
        """Return the start of a vector of bytes."""
        start, length = self.vector(slot)
        return self._data[start : start + min(length, _LONGEST_BLOB)]

    def text(self, slot: int) -> str:
        return self.blob(slot).decode(errors="replace")

    def nested(self, slot: int) -> "Fields":
        """Return the root of a FlatBuffer that a vector of bytes holds."""
        return Fields(self._data, self.vector(slot)[0])

    def table(self, slot: int) -> "Fields":
        place = self._place(slot)
        if place is None:
            raise Damaged("its metadata is incomplete")
        return Fields(self._data, place)

    def table_at(self, slot: int, index: int) -> "Fields":
        start, length = self.vector(slot)
        if not 0 <= index < length:
            raise Damaged("its metadata refers to an entry that it lacks")
        return Fields(self._data, start + 4 * index)

    def tables(self, slot: int, most: int = MOST_TABLES) -> list["Fields"]:
        start, length = self.vector(slot)
        if length > most:
            raise Damaged("its metadata has an impossibly long list")
        return [Fields(self._data, start + 4 * index) for index in range(length)]
