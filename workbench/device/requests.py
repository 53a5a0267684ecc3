"""Small reads and changes on a device. `Device.ask` carries any number of them in one round trip."""

import posixpath
from collections.abc import Mapping
from enum import StrEnum
from typing import Any, Generic, Literal, TypeVar, cast

from msgspec import Struct

from workbench.errors import WorkbenchError

T = TypeVar("T")


class Reason(StrEnum):
    MISSING = "not found"
    DENIED = "permission denied"
    DISK_FULL = "no space left"
    DAMAGED = "damaged on the way"
    TIMED_OUT = "timed out"
    FAILED = "failed"


class Refused(WorkbenchError):
    """The device could not carry out one request."""

    def __init__(self, subject: str, reason: Reason, detail: str = "") -> None:
        super().__init__(f"{subject}: {detail or reason}")
        self.reason = reason


def require_inside(root: str, *paths: str) -> None:
    """Raise ValueError for a path that is outside the work folder. Whatever writes on a device calls this first."""
    for path in paths:
        if not f"{posixpath.normpath(path)}/".startswith(f"{root}/"):
            raise ValueError(f"{path} is outside {root}")


class Request(Struct, Generic[T], frozen=True):
    """A request whose answer is a T."""

    @property
    def changed_paths(self) -> tuple[str, ...]:
        """What it writes or removes."""
        return ()


class Answers:
    """The answers to a batch, looked up by request."""

    def __init__(self, answers: Mapping[Request[Any], object]) -> None:
        self._answers = answers

    def __getitem__(self, request: Request[T]) -> T:
        """Return the answer. Raises Refused, with the reason, if there is none."""
        answer = self._answers[request]
        if isinstance(answer, Refused):
            raise answer
        return cast(T, answer)

    def __contains__(self, request: Request[Any]) -> bool:
        return request in self._answers

    def __or__(self, later: "Answers") -> "Answers":
        return Answers({**self._answers, **later._answers})

    def get(self, request: Request[T]) -> T | None:
        return None if isinstance(self._answers[request], Refused) else self[request]

    def check(self) -> None:
        """Raise the first refusal."""
        for request in self._answers:
            self[request]


class Entry(Struct, frozen=True):
    """A file, folder or link on a device."""

    path: str
    kind: Literal["file", "folder", "link", "other"]
    size: int
    executable: bool
    stamp: str
    """Changes when the file is written, replaced, renamed or chmodded. Equal through a followed link."""


class Completed(Struct, frozen=True):
    exit_code: int
    stdout: str
    stderr: str


class Running(Struct, frozen=True):
    """A process that some Workbench started."""

    pid: int
    owner: str


class Read(Request[bytes], frozen=True):
    """Up to `limit` bytes of a file. What lies before `offset` is skipped without being read."""

    path: str
    offset: int = 0
    limit: int = 1 << 20


class ReadEach(Request[dict[str, str]], frozen=True):
    """The stripped text (to 4 kB) of each readable file that matches; `*`, `?` and `[0-9]` are wild."""

    patterns: tuple[str, ...]


class Stat(Request[Entry], frozen=True):
    """The kind, size and stamp of a path. Follows links."""

    path: str
    settle: bool = False
    """First let an interrupted `send` finish writing what was still on its way."""


class Find(Request[list[Entry]], frozen=True):
    """What is below a folder, sorted by path. Subfolders that cannot be read are listed but not entered."""

    folder: str
    depth: int = 1
    names: tuple[str, ...] = ()
    """Patterns for the base name; none means everything."""
    follow: bool = True
    """Describe what links point to, and leave out those that dangle."""


class Hash(Request[dict[str, str]], frozen=True):
    """The SHA-256 of each file that can be read."""

    paths: tuple[str, ...]


class FreeSpace(Request[int], frozen=True):
    """Bytes available on the file system of an existing path, or by default, where the work folder is or will be."""

    path: str = ""


class Run(Request[Completed], frozen=True):
    """Run a short command. Refused only if the program is missing or outlives its timeout."""

    argv: tuple[str, ...]
    timeout: int = 10
    env: tuple[tuple[str, str], ...] = ()
    only_lines_with: str | None = None
    """Filter stdout on the device, to keep a large dump off the cable. The exit code is then the filter's."""


class ListRunning(Request[list[Running]], frozen=True):
    """What `Device.start` started, from any host, that is still alive."""


class ListUsers(Request[list[str]], frozen=True):
    """The names that were given to `Device.lock` by those who share a folder's lock now."""

    folder: str


class Kill(Request[None], frozen=True):
    """Kill a process that `ListRunning` listed, if it is still the same one."""

    process: Running


class Write(Request[None], frozen=True):
    """Write a small file, which appears whole or not at all. Makes its folder."""

    path: str
    data: bytes
    executable: bool = False

    @property
    def changed_paths(self) -> tuple[str, ...]:
        return (self.path,)


class Move(Request[None], frozen=True):
    """Rename a file over whatever file is at `path`. Makes its folder."""

    source: str
    path: str
    executable: bool = False

    @property
    def changed_paths(self) -> tuple[str, ...]:
        return self.source, self.path


class Copy(Request[None], frozen=True):
    """Copy a file's contents, following links. Makes its folder. A failure may leave a part."""

    source: str
    path: str

    @property
    def changed_paths(self) -> tuple[str, ...]:
        return (self.path,)


class Unpack(Request[None], frozen=True):
    """Use up a tar archive. Each named file appears below `folder` whole, with its mode, or not at all."""

    archive: str
    folder: str
    names: tuple[str, ...]

    @property
    def changed_paths(self) -> tuple[str, ...]:
        return self.archive, *(f"{self.folder}/{name}" for name in self.names)


class Link(Request[None], frozen=True):
    """Make `path` a symbolic link to `target`, in place of any file or link there. Makes its folder."""

    target: str
    path: str

    @property
    def changed_paths(self) -> tuple[str, ...]:
        return (self.path,)


class Remove(Request[None], frozen=True):
    """Delete files, links and whole folders. What is already gone is no error."""

    paths: tuple[str, ...]

    @property
    def changed_paths(self) -> tuple[str, ...]:
        return self.paths
