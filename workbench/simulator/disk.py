"""A simulated device's file system, which lasts between commands and works on any host.

Names, links and modes are rows in an index, and contents are files with made-up names. So nothing depends on
the host's symbolic links, permissions, letter case or rules for names.
"""

import errno
import io
import os
import posixpath
import secrets
import shutil
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Literal

import msgspec
from filelock import FileLock

from workbench import storage
from workbench.device.requests import Entry

_MOST_LINKS = 40


class Node(msgspec.Struct, frozen=True, omit_defaults=True):
    kind: Literal["file", "folder", "link"]
    blob: str = ""
    """The host file with a file's contents. A system file has none."""
    target: str = ""
    executable: bool = False
    changed: str = ""


def failure(code: int) -> OSError:
    return OSError(code, os.strerror(code))


def _ancestors(path: str) -> Iterator[str]:
    while path != "/":
        yield (path := posixpath.dirname(path))


class Tree:
    """The file system at one moment. Raises OSError as a kernel would."""

    def __init__(self, blobs: Path, stored: dict[str, Node], system: Mapping[str, bytes]) -> None:
        self.stored = stored
        self._blobs, self._system = blobs, system
        folders = {folder for path in (*system, "/data/local/tmp/.") for folder in _ancestors(path)}
        self._fixed = dict.fromkeys(folders, Node("folder")) | dict.fromkeys(system, Node("file"))
        self._names_by_folder: dict[str, list[str]] = {}
        """Filled when it is needed, and emptied by any change."""

    def resolve(self, path: str, follow: bool = True) -> str:
        """The path with no links in it. It need not exist. `follow` is about its last part."""
        if (node := self.stored.get(path) or self._fixed.get(path)) and node.kind != "link":
            return path
        done, parts, links = "/", path.split("/"), 0
        while parts:
            step = posixpath.normpath(posixpath.join(done, parts.pop(0)))
            node = self.stored.get(step)
            if node and node.kind == "link" and (parts or follow):
                if (links := links + 1) > _MOST_LINKS:
                    raise failure(errno.ELOOP)
                done, parts = "/" if node.target.startswith("/") else done, node.target.split("/") + parts
            else:
                done = step
        return done

    def stat(self, path: str, follow: bool = True) -> Entry:
        real = self.resolve(path, follow)
        node = self._node(real)
        size = len(node.target) if node.kind == "link" else len(self._system.get(real, b""))
        if node.blob:
            size = (self._blobs / node.blob).stat().st_size
        stamp = f"{node.changed or real}:{size}"
        return Entry(posixpath.normpath(path), node.kind, size, node.executable or node.kind != "file", stamp)

    def kind(self, path: str) -> str | None:
        try:
            return self._node(self.resolve(path)).kind
        except OSError:
            return None

    def names(self, folder: str) -> list[str]:
        real = self.resolve(folder)
        if self._node(real).kind != "folder":
            raise failure(errno.ENOTDIR)
        if not self._names_by_folder:
            for parent, _, name in (path.rpartition("/") for path in self._fixed | self.stored if path != "/"):
                self._names_by_folder.setdefault(parent or "/", []).append(name)
        return sorted(self._names_by_folder.get(real, []))

    def open(self, path: str) -> BinaryIO:
        real = self.resolve(path)
        node = self._node(real)
        if node.kind == "folder":
            raise failure(errno.EISDIR)
        return (self._blobs / node.blob).open("rb") if node.blob else io.BytesIO(self._system[real])

    def read(self, path: str) -> bytes:
        with self.open(path) as file:
            return file.read()

    def create(self, path: str, *, append: bool = False, executable: bool = False) -> BinaryIO:
        """A file to write to: a new one, or with `append`, the one that is there."""
        if append and self.kind(path) == "file":
            path = self.resolve(path)
            node = self.stored[path]
        else:
            node = Node("file", secrets.token_hex(8), executable=executable)
        self.put(path, node)
        return (self._blobs / node.blob).open("ab")

    def move(self, source: str, path: str, executable: bool) -> None:
        source = self.resolve(source, follow=False)
        node = self._node(source)
        self.put(path, msgspec.structs.replace(node, executable=executable or node.executable))
        if source != self.resolve(path, follow=False):
            self.remove(source)

    def put(self, path: str, node: Node) -> None:
        """Put a file in place of any file or link at its path, and make its folder."""
        real = self.resolve(path, follow=False)
        if real in self.stored and self.stored[real].kind == "folder":
            raise failure(errno.EISDIR)
        if not real.startswith("/data/local/tmp/"):
            raise failure(errno.EACCES)
        if any(self.kind(folder) == "file" for folder in _ancestors(real)):
            raise failure(errno.ENOTDIR)
        self.stored |= {folder: Node("folder") for folder in _ancestors(real) if folder not in self._fixed}
        self.stored[real] = msgspec.structs.replace(node, changed=secrets.token_hex(8))
        self._names_by_folder.clear()

    def remove(self, path: str) -> None:
        real = self.resolve(path, follow=False)
        for to_remove in [name for name in self.stored if f"{name}/".startswith(f"{real}/")]:
            del self.stored[to_remove]
        self._names_by_folder.clear()

    def _node(self, real: str) -> Node:
        if node := self.stored.get(real) or self._fixed.get(real):
            return node
        raise failure(errno.ENOENT)


class Disk:
    def __init__(self, folder: Path, capacity: int, system: Callable[[], Mapping[str, bytes]]) -> None:
        self.capacity = capacity
        self._index, self._blobs, self._system = folder / "index.json", folder / "contents", system
        # A FileLock alone would have this process's threads poll for it.
        self._threads, self._processes = threading.Lock(), FileLock(folder / "index.lock")

    @contextmanager
    def opened(self) -> Iterator[Tree]:
        """The tree, kept from other threads and processes for the block. Its changes are then saved."""
        self._blobs.mkdir(parents=True, exist_ok=True)
        with self._threads, self._processes:
            try:
                before = msgspec.json.decode(self._index.read_bytes(), type=dict[str, Node])
            except (FileNotFoundError, msgspec.DecodeError):
                before = {}
            # A cache cleaner may have taken some of the contents.
            there = {"", *(blob.name for blob in self._blobs.iterdir())}
            before = {path: node for path, node in before.items() if node.blob in there}
            tree = Tree(self._blobs, dict(before), self._system())
            try:
                yield tree
            finally:
                if tree.stored != before:
                    storage.write_whole(self._index, msgspec.json.encode(tree.stored))
                    self._drop_contents_but({node.blob for node in tree.stored.values()})

    def snapshot(self) -> Tree:
        with self.opened() as tree:
            return tree

    def free_bytes(self, tree: Tree) -> int:
        used = sum((self._blobs / node.blob).stat().st_size for node in tree.stored.values() if node.blob)
        return max(0, min(self.capacity - used, shutil.disk_usage(self._blobs).free))

    def _drop_contents_but(self, kept: set[str]) -> None:
        for blob in self._blobs.iterdir():
            if blob.name not in kept:
                # Windows keeps a file that is open; the next change tries again.
                with suppress(PermissionError):
                    blob.unlink()
