"""The files in a zip, a wheel or an AAR.

A member is unpacked into a nameless temporary file, so its name can never lead anywhere. zipfile stops at the
size that the archive declares, and those sizes are checked before anything is unpacked.
"""

import posixpath
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import IO

from workbench import text
from workbench.artifacts.source import Damaged, Source

SUFFIXES = (".zip", ".whl", ".aar", ".apk")
MOST_MEMBER_BYTES = 2_000_000_000
MOST_EXPANSION = 100
"""Libraries shrink to about a third."""
_ALWAYS_ALLOWED = 64_000_000
_KEPT_IN_MEMORY = 16 << 20


@contextmanager
def _zip_errors() -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, OverflowError) as error:
        raise Damaged("the archive is cut off or damaged") from error
    except RuntimeError as error:
        raise OSError("the archive is encrypted, or packed in an unusual way; unpack it first") from error


@lru_cache(maxsize=4)
def _opened(archive: Source) -> zipfile.ZipFile:
    """Open an archive. The last few stay open, since an SDK's list of files is slow to read."""
    return zipfile.ZipFile(archive.path)


class Member(Source):
    def __init__(self, archive: Source, entry: zipfile.ZipInfo) -> None:
        self._archive = archive
        self._entry = entry
        inside = entry.filename.replace("\\", "/")
        self.path = f"{archive.path}!/{inside}"
        self.name = posixpath.basename(inside)
        self.size = entry.file_size
        self.identity = f"{archive.identity}!{entry.header_offset}/{inside}"

    def _packed(self) -> IO[bytes]:
        # zipfile puts no bound on what one read of bzip2 or LZMA data expands to.
        if self._entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise NotImplementedError
        return _opened(self._archive).open(self._entry)

    def head(self, count: int) -> bytes:
        with _zip_errors(), self._packed() as packed:
            return packed.read(count)

    def open(self) -> IO[bytes]:
        if self.size > MOST_MEMBER_BYTES:
            raise OSError(f"it is over {text.size(MOST_MEMBER_BYTES)}; unpack the archive first")
        unpacked = tempfile.SpooledTemporaryFile(_KEPT_IN_MEMORY)  # noqa: SIM115
        try:
            with _zip_errors(), self._packed() as packed:
                shutil.copyfileobj(packed, unpacked, 1 << 20)
        except OSError:
            unpacked.close()
            raise
        unpacked.seek(0)
        return unpacked


def members(archive: Source, wanted: Callable[[str], bool]) -> list[Member]:
    """List the files with a wanted name in an archive on the host. Raises OSError."""
    with _zip_errors():
        found = [Member(archive, entry) for entry in _opened(archive).infolist()]
    found = [member for member in found if member.name not in ("", ".", "..") and wanted(member.name)]
    total = sum(member.size for member in found)
    if total > max(MOST_EXPANSION * archive.size, _ALWAYS_ALLOWED):
        raise OSError(f"it would expand to {text.size(total)}, over {MOST_EXPANSION} times its size")
    return found
