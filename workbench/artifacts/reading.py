"""Reading a format whose offsets and counts cannot be trusted."""

from typing import IO


class Damaged(OSError):
    """The contents contradict their own format. The message says how."""


class CutOff(Damaged):
    def __init__(self, expected: int | None = None) -> None:
        super().__init__("the file ends too soon")
        self.expected = expected


def read_range(file: IO[bytes], offset: int, count: int, limit: int = 64 << 20) -> bytes:
    if not (0 <= count <= limit and 0 <= offset < 1 << 48):
        raise Damaged("a table has an impossible size or place")
    file.seek(offset)
    data = file.read(count)
    if len(data) < count:
        raise CutOff
    return data


def string_at(table: bytes, offset: int, limit: int = 4096) -> str:
    end = table.find(b"\0", offset, offset + limit)
    return table[offset : end if end >= 0 else offset + limit].decode(errors="replace")
