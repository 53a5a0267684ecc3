"""What logd would hold. It is a file, so that one Workbench can follow what another runs."""

import threading
import time
from pathlib import Path
from typing import NamedTuple

import msgspec
from filelock import FileLock

_MOST_BYTES = 1 << 20


class Record(NamedTuple):
    time: float
    pid: int
    level: str
    tag: str
    message: str


class LogBuffer:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._threads, self._processes = threading.Lock(), FileLock(path.with_suffix(".lock"))

    def add(self, pid: int, level: str, tag: str, message: str) -> None:
        with self._threads, self._processes, self._path.open("ab") as file:
            if file.tell() > _MOST_BYTES:
                file.truncate(0)
            file.write(msgspec.json.encode(Record(time.time(), pid, level, tag, message)) + b"\n")

    def read(self, position: int = 0) -> tuple[list[Record], int]:
        """The records from a position on, and the position after them."""
        size = self._path.stat().st_size if self._path.exists() else 0
        if size == position:
            return [], position
        with self._threads, self._processes, self._path.open("rb") as file:
            file.seek(position if position < size else 0)
            return msgspec.json.Decoder(Record).decode_lines(file.read()), file.tell()
