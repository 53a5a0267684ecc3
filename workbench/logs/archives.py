"""Finds the logs inside a zip or a tar. Nothing is unpacked to disk."""

import io
from collections.abc import Iterator
from typing import IO

from workbench.errors import BadInput

MEMBER_LIMIT = 10_000
_BUGREPORT_INDEX = "main_entry.txt"
"""In the zip that `adb bugreport` writes, this file names the report itself."""

Member = tuple[str, IO[bytes]]
"""A file's name in the archive, and its contents."""


def is_zip(start: bytes) -> bool:
    return start.startswith((b"PK\3\4", b"PK\5\6"))


def is_tar(start: bytes) -> bool:
    return start[257:263] in (b"ustar\0", b"ustar ")


def zip_members(file: IO[bytes], name: str) -> Iterator[Member]:
    """Every file in a zip, or only the report if it is a bug report."""
    import zipfile  # Slow to import, and most logs are in no archive.

    with zipfile.ZipFile(file) as archive:
        members = [member for member in archive.infolist() if not member.is_dir()]
        if _BUGREPORT_INDEX in archive.namelist():
            with archive.open(_BUGREPORT_INDEX) as index:
                members = [archive.getinfo(index.read(1024).decode().strip())]
        if len(members) > MEMBER_LIMIT:
            raise _too_many(name)
        for member in members:
            if member.flag_bits & 1:
                raise BadInput(f"{name} needs a password", "Unpack it first.")
            with archive.open(member) as contents:
                yield member.filename, contents


def tar_members(pieces: Iterator[bytes], name: str) -> Iterator[Member]:
    """Every regular file in a tar, which is read once from start to end."""
    import tarfile

    with tarfile.open(fileobj=as_file(pieces), mode="r|") as archive:
        for count, member in enumerate(archive, 1):
            if count > MEMBER_LIMIT:
                raise _too_many(name)
            if member.isfile() and not member.issparse() and (contents := archive.extractfile(member)):
                yield member.name, contents


def as_file(pieces: Iterator[bytes]) -> io.BufferedReader:
    """Pieces of data as a file that can be read, but not sought in."""
    return io.BufferedReader(_Stream(pieces))


def _too_many(name: str) -> BadInput:
    return BadInput(f"{name} holds more than {MEMBER_LIMIT:,} files", "Unpack it, and give the logs that matter.")


class _Stream(io.RawIOBase):
    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces, self._piece = pieces, io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        if count := self._piece.readinto(buffer):
            return count
        self._piece = io.BytesIO(next(self._pieces, b""))
        return self._piece.readinto(buffer)
