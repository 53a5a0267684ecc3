"""The requests that read or change a simulated device's files."""

import errno
import hashlib
import posixpath
import shutil
import tarfile
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any

from workbench.device import requests as r
from workbench.device.requests import Entry, Reason, Refused, Request
from workbench.simulator.disk import Disk, Node, Tree, failure

_REASONS = {
    errno.ENOENT: Reason.MISSING,
    errno.ENOTDIR: Reason.MISSING,
    errno.EACCES: Reason.DENIED,
    errno.ENOSPC: Reason.DISK_FULL,
}


def refusal(subject: str, error: OSError) -> Refused:
    if error.errno in _REASONS:
        return Refused(subject, _REASONS[error.errno])
    return Refused(subject, Reason.FAILED, error.strerror or "")


def answer(disk: Disk, tree: Tree, request: Request[Any]) -> object:
    """Carry out a request, and return its answer or a Refused."""
    try:
        return _carry_out(disk, tree, request)
    except OSError as error:
        return refusal(getattr(request, "path", None) or getattr(request, "folder", "files"), error)


def _carry_out(disk: Disk, tree: Tree, request: Request[Any]) -> object:
    def require_room(size: int) -> None:
        if size > disk.free_bytes(tree):
            raise failure(errno.ENOSPC)

    def head(path: str, limit: int, offset: int = 0) -> bytes:
        with tree.open(path) as file:
            file.seek(offset)
            return file.read(limit)

    match request:
        case r.Read(path, offset, limit):
            return head(path, min(limit, tree.stat(path).size), offset)
        case r.ReadEach(patterns):
            found = [path for pattern in patterns for path in _glob(tree, pattern) if tree.kind(path) == "file"]
            return {path: head(path, 4096).decode(errors="replace").strip() for path in found}
        case r.Stat(path):
            return tree.stat(path)
        case r.Find():
            return sorted(_find(tree, request, request.folder, request.depth), key=lambda entry: entry.path)
        case r.Hash(paths):
            return {path: _sha256(tree, path) for path in paths if tree.kind(path) == "file"}
        case r.FreeSpace(path):
            tree.stat(path or "/")
            return disk.free_bytes(tree)
        case r.Write(path, data, executable):
            require_room(len(data))
            with tree.create(path, executable=executable) as file:
                file.write(data)
        case r.Move(source, path, executable):
            tree.move(source, path, executable)
        case r.Copy(source, path):
            require_room(tree.stat(source).size)
            with tree.open(source) as original, tree.create(path) as copy:
                shutil.copyfileobj(original, copy)
        case r.Unpack():
            try:
                require_room(tree.stat(request.archive).size)
                _unpack(tree, request)
            except (tarfile.TarError, KeyError) as error:
                return Refused(request.folder, Reason.FAILED, f"tar: {error}")
            finally:
                tree.remove(request.archive)
        case r.Link(target, path):
            tree.put(path, Node("link", target=target))
        case r.Remove(paths):
            for path in paths:
                tree.remove(path)
        case _:
            raise TypeError(f"A simulated device cannot answer {request!r}")
    return None


def _glob(tree: Tree, pattern: str) -> list[str]:
    paths = ["/"]
    for part in filter(None, pattern.split("/")):
        folders = [path for path in paths if tree.kind(path) == "folder"]
        wild = not set(part).isdisjoint("*?[")
        paths = [
            posixpath.join(folder, name)
            for folder in folders
            for name in (tree.names(folder) if wild else [part])
            if fnmatchcase(name, part)
        ]
    return paths


def _find(tree: Tree, request: r.Find, folder: str, depth: int) -> Iterator[Entry]:
    for name in tree.names(folder):
        with suppress(OSError):  # A link that dangles or loops.
            entry = tree.stat(posixpath.join(folder, name), request.follow)
            if any(fnmatchcase(name, pattern) for pattern in request.names or ("*",)):
                yield entry
            if entry.kind == "folder" and depth > 1:
                yield from _find(tree, request, entry.path, depth - 1)


def _sha256(tree: Tree, path: str) -> str:
    digest = hashlib.sha256()
    with tree.open(path) as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()


def _unpack(tree: Tree, request: r.Unpack) -> None:
    with tree.open(request.archive) as file, tarfile.open(fileobj=file, mode="r:") as archive:
        members = {posixpath.normpath(member.name): member for member in archive}
        for name, member in [(name, members[name]) for name in request.names]:
            contents = archive.extractfile(member)
            assert contents
            with tree.create(f"{request.folder}/{name}", executable=bool(member.mode & 0o100)) as copy:
                shutil.copyfileobj(contents, copy)
