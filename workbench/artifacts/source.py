"""A file or a folder wherever it lives (on the host, in an archive or on a device), and bounded reads of it."""

import errno
import io
import os
import posixpath
import stat
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from workbench.device.protocol import Device
from workbench.device.requests import Entry, Find, Read, Reason, Refused
from workbench.job import Job

BLOCK = 64 << 10
"""A device file is read, and remembered, in blocks of this size."""
MOST_BLOCKS_KEPT = 32
LONGEST_READ = 4 << 20


class Source(ABC):
    """A file as it was when it was found. Two are equal if their identities are."""

    path: str
    """Absolute. A member of an archive reads `/sdk.zip!/lib/libQnnHtp.so`."""
    name: str
    size: int
    identity: str
    """Costs no read, and changes when the contents do: a key for hashes and scans."""
    sha256: str | None = None
    """What the contents must hash to, if that is known without reading them. Staging checks it."""
    arriving = False
    """It is still on a server, and reading it downloads it."""

    @abstractmethod
    def open(self) -> IO[bytes]:
        """Open the file for reading and seeking. Raises OSError, as reading does."""

    @property
    def folder(self) -> "Folder | None":
        return None

    def head(self, count: int) -> bytes:
        with self.open() as file:
            return file.read(count)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Source) and self.identity == other.identity

    def __hash__(self) -> int:
        return hash(self.identity)

    def __str__(self) -> str:
        return self.path

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.path!r})"


class Folder(ABC):
    path: str

    @property
    @abstractmethod
    def name(self) -> str: ...

    @abstractmethod
    def child(self, relative: str) -> "Folder": ...

    @abstractmethod
    def files(self, depth: int = 1) -> dict[str, Source]:
        """List the files by their paths from here, with `/`, following links. Empty if the folder cannot be read."""


class HostFile(Source):
    def __init__(self, path: Path | str, status: os.stat_result | None = None) -> None:
        """Describe a file. It follows links, but keeps the name that it was found under. Raises OSError."""
        self.path = os.path.abspath(path)  # noqa: PTH100
        self.name = self.path.rpartition(os.sep)[2]
        status = status or Path(path).stat()
        self.size = status.st_size
        # Unpacking or `cp -p` can keep both size and mtime, and stubs of different archs have the same size.
        self.identity = f"{self.path}|{self.size}|{status.st_mtime_ns}|{status.st_ctime_ns}"

    def open(self) -> IO[bytes]:
        return Path(self.path).open("rb")

    @property
    def folder(self) -> "HostFolder":
        return HostFolder(Path(self.path).parent)


class HostFolder(Folder):
    def __init__(self, path: Path | str) -> None:
        self.path = os.path.abspath(path)  # noqa: PTH100

    @property
    def name(self) -> str:
        return Path(self.path).name

    def child(self, relative: str) -> "HostFolder":
        return HostFolder(Path(self.path, relative))

    def files(self, depth: int = 1) -> dict[str, Source]:
        start = len(self.path.rstrip(os.sep)) + 1
        return {file.path[start:].replace(os.sep, "/"): file for file in self.walk(depth)}

    def walk(
        self, depth: int = 64, wanted: Callable[[str], bool] = lambda name: True, job: Job | None = None
    ) -> Iterator[HostFile]:
        """Yield the regular files with a wanted name, outside `.git`. A link loop is entered once."""
        entered: set[tuple[int, int]] = set()
        pending = [(self.path, depth)]
        linked: list[tuple[str, int]] = []  # Last, so that a folder is found under its own name.
        while pending or linked:
            if job:
                job.check()
            folder, levels = (pending or linked).pop()
            try:
                status = Path(folder).stat()
                if (status.st_dev, status.st_ino) in entered:
                    continue
                entered.add((status.st_dev, status.st_ino))
                with os.scandir(folder) as listing:
                    entries = list(listing)
            except OSError:
                continue
            for entry in entries:
                try:
                    if entry.is_dir():
                        if levels > 1 and entry.name != ".git":
                            (linked if entry.is_symlink() else pending).append((entry.path, levels - 1))
                    elif wanted(entry.name) and stat.S_ISREG((status := entry.stat()).st_mode):
                        yield HostFile(entry.path, status)
                except OSError:
                    continue  # A link that dangles or loops.


class DeviceFile(Source):
    """A file on a device. Only the parts that are read cross the cable."""

    def __init__(self, device: Device, entry: Entry) -> None:
        self.device = device
        self.entry = entry
        self.path = entry.path
        self.name = posixpath.basename(entry.path)
        self.size = entry.size
        self.identity = f"{device.serial}:{entry.path}|{entry.size}|{entry.stamp}"
        self._blocks: dict[int, bytes] = {}

    def __str__(self) -> str:
        return f"device:{self.path}"

    def open(self) -> IO[bytes]:
        return io.BufferedReader(_DeviceReader(self), buffer_size=1)

    @property
    def folder(self) -> "DeviceFolder":
        return DeviceFolder(self.device, posixpath.dirname(self.path))

    def read_at(self, offset: int, count: int) -> bytes:
        """Read up to `count` bytes, in one round trip at most."""
        number, skip = divmod(offset, BLOCK)
        if number in self._blocks:
            return self._blocks[number][skip : skip + count]
        blocks = -(-min(skip + count, LONGEST_READ) // BLOCK)
        request = Read(self.path, number * BLOCK, blocks * BLOCK)
        try:
            data = self.device.ask(request)[request]
        except Refused as refusal:
            number = errno.EACCES if refusal.reason is Reason.DENIED else 0
            raise OSError(number, str(refusal.reason), self.path) from refusal
        for index in range(min(blocks, MOST_BLOCKS_KEPT - len(self._blocks))):
            self._blocks[number + index] = data[index * BLOCK : (index + 1) * BLOCK]
        return data[skip : skip + count]

    @staticmethod
    def prefetch(sources: Iterable[Source], job: Job | None = None) -> None:
        """Read the first and last blocks, where headers are, of all the device files in one round trip."""
        wanted: dict[Device, list[tuple[DeviceFile, Read]]] = defaultdict(list)
        for file in sources:
            if isinstance(file, DeviceFile) and file.size:
                for number in {0, (file.size - 1) // BLOCK} - file._blocks.keys():
                    wanted[file.device].append((file, Read(file.path, number * BLOCK, BLOCK)))
        for device, reads in wanted.items():
            answers = device.ask(*(read for _, read in reads), job=job)
            for file, read in reads:
                if data := answers.get(read):
                    file._blocks[read.offset // BLOCK] = data


class _DeviceReader(io.RawIOBase):
    def __init__(self, file: DeviceFile) -> None:
        self._file = file
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._file.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        count = min(len(buffer), self._file.size - self._position)
        data = self._file.read_at(self._position, count) if count > 0 else b""
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


@dataclass
class DeviceFolder(Folder):
    device: Device
    path: str

    @property
    def name(self) -> str:
        return posixpath.basename(posixpath.normpath(self.path))

    def child(self, relative: str) -> "DeviceFolder":
        return DeviceFolder(self.device, posixpath.normpath(posixpath.join(self.path, relative)))

    def files(self, depth: int = 1) -> dict[str, Source]:
        request = Find(self.path, depth)
        entries = self.device.ask(request).get(request) or []
        return {
            posixpath.relpath(entry.path, self.path): DeviceFile(self.device, entry)
            for entry in entries
            if entry.kind == "file"
        }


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
