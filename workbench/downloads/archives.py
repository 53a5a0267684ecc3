"""Unpacking a runtime's or an SDK's archive into the cache.

Only plain files are ever made. A link becomes another name for the file that it leads to inside the archive, so that
nothing can be written through it.
"""

import errno
import hashlib
import os
import posixpath
import shutil
import stat
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

from workbench.artifacts.source import HostFile
from workbench.downloads.download import write_failure
from workbench.downloads.sites import sites
from workbench.errors import BadInput
from workbench.job import Job
from workbench.text import size

TAR_SUFFIXES = (".tar.gz", ".tgz", ".tar")
SUFFIXES = (*TAR_SUFFIXES, ".zip")
MOST_BYTES = 8_000_000_000
MOST_EXPANSION = 100
MOST_FILES = 100_000
_ALWAYS_ALLOWED = 64_000_000
_LONGEST_CHAIN = 8
"""Of links to links."""
_CAUSED_BY_CONTENTS = (None, errno.EINVAL, errno.EEXIST, errno.ENOTDIR, errno.EISDIR, errno.ENAMETOOLONG)


@dataclass(frozen=True)
class _Member:
    name: str
    size: int = 0
    open: Callable[[], IO[bytes] | None] = lambda: None
    executable: bool = False
    link: str | None = None
    """Where it leads, from the archive's top."""


def unpacked(place: Path, job: Job, suffixes: tuple[str, ...] = SUFFIXES) -> Path:
    """Return the folder with an archive's contents, unpacking it if it is new or changed. Other paths stay as given."""
    if not (place.name.lower().endswith(suffixes) and place.is_file()):
        return place
    versions = sites().folder / "unpacked" / f"{place.name[:100]}-{_digest(str(place))}"
    folder = versions / _digest(HostFile(place).identity)
    if not folder.is_dir():
        for older in versions.glob("[!.]*"):
            if older != folder:
                shutil.rmtree(older, ignore_errors=True)
        unpack(place, folder, job)
    return folder


def unpack(archive: Path, folder: Path, job: Job) -> None:
    """Make `folder` with the archive's files in it. It appears whole or not at all."""
    job.report(f"Unpacking {archive.name}")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=folder.parent) as scratch:
            work = Path(scratch, "files")
            work.mkdir()
            _write_files(archive, work, job)
            work.rename(folder)
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError) as error:
        raise _damaged(archive) from error
    except OSError as error:
        if error.errno in _CAUSED_BY_CONTENTS:
            raise _damaged(archive) from error
        if not folder.is_dir():  # Otherwise another process has unpacked it meanwhile.
            raise write_failure(error, folder.parent) from error


def _write_files(archive: Path, folder: Path, job: Job) -> None:
    limit = min(MOST_BYTES, max(_ALWAYS_ALLOWED, MOST_EXPANSION * archive.stat().st_size))
    total = 0
    links: dict[str, str] = {}
    files: set[str] = set()
    for count, member in enumerate(_zip_members(archive) if _is_zip(archive) else _tar_members(archive), 1):
        job.check()
        total += member.size
        if total > limit or count > MOST_FILES:
            excess = size(limit) if total > limit else f"{MOST_FILES:,} files"
            raise BadInput(f"{archive.name} would unpack to more than {excess}", "If you trust it, unpack it yourself.")
        name = _inside(member.name, archive)
        if member.link is not None:
            links[name] = _inside(member.link, archive)
        elif contents := member.open():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with contents, (folder / name).open("wb") as file:
                shutil.copyfileobj(contents, file, 1 << 20)
            (folder / name).chmod(0o755 if member.executable else 0o644)
            files.add(name)
    for name, target in links.items():
        for _ in range(_LONGEST_CHAIN):
            target = links.get(target, target)
        if target in files and name not in files:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            os.link(folder / target, folder / name)


def _inside(name: str, archive: Path) -> str:
    path = posixpath.normpath(name.replace("\\", "/"))
    if path.startswith("/") or ":" in path or any(part.rstrip(". ") == "" for part in path.split("/") if path != "."):
        raise BadInput(f"{archive.name} has a path that leads outside its folder: {name!a}", "Nothing was unpacked.")
    return path


def _tar_members(archive: Path) -> Iterator[_Member]:
    with tarfile.open(archive, "r:gz" if HostFile(archive).head(2) == b"\x1f\x8b" else "r:") as tar:
        for entry in tar:
            if entry.issym():
                yield _Member(entry.name, link=posixpath.join(posixpath.dirname(entry.name), entry.linkname))
            elif entry.islnk():
                yield _Member(entry.name, link=entry.linkname)
            elif entry.isfile():
                yield _Member(entry.name, entry.size, partial(tar.extractfile, entry), bool(entry.mode & 0o100))
            else:
                yield _Member(entry.name, entry.size)
        # The checksum is at the very end, past the padding that closes a tar.
        if tar.fileobj:
            tar.fileobj.read(1 << 20)


def _zip_members(archive: Path) -> Iterator[_Member]:
    with zipfile.ZipFile(archive) as packed:
        for entry in packed.infolist():
            mode = entry.external_attr >> 16
            # zipfile puts no bound on what one read of bzip2 or LZMA data expands to.
            if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise BadInput(f"{archive.name} is packed in an unusual way", "Unpack it, and give the folder.")
            if stat.S_ISLNK(mode):
                with packed.open(entry) as file:
                    target = file.read(4096).decode()
                yield _Member(entry.filename, link=posixpath.join(posixpath.dirname(entry.filename), target))
            elif not entry.filename.endswith(("/", "\\")):
                yield _Member(entry.filename, entry.file_size, partial(packed.open, entry), bool(mode & 0o100))


def _is_zip(archive: Path) -> bool:
    return HostFile(archive).head(2) == b"PK"


def _damaged(archive: Path) -> BadInput:
    return BadInput(f"{archive.name} is cut off, damaged or not an archive", "Download or copy it again.")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:8]
