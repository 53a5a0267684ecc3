"""The host's side of a transfer: each file that a plan wants on the device, and how it is read."""

import hashlib
import io
import posixpath
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO

from workbench import storage
from workbench.artifacts.source import DeviceFile, HostFile, Source
from workbench.device.compression import frames
from workbench.errors import BadInput, WorkbenchError
from workbench.planning.plan import Placement

SMALL_BYTES = 256 << 10
"""Up to this size, a round trip costs more than the file does."""
_CHUNK_BYTES = 1 << 20
_SAMPLE_BYTES = 64 << 10
_WORTH_COMPRESSING = 0.9
"""Quantised weights shrink by a few percent at most, and 16-bit ones by about a fifth."""


class SourceChanged(WorkbenchError):
    def __init__(self, source: Source) -> None:
        super().__init__(
            f"{source.path} changed while it was being staged",
            "Wait for whatever is writing it, such as a download or a build, then stage again.",
        )


class Generated(Source):
    """A file that Workbench makes up, such as a runtime's settings."""

    def __init__(self, path: str, data: bytes) -> None:
        self.path = path
        self.name = posixpath.basename(path)
        self.size = len(data)
        self.identity = hashlib.sha256(data).hexdigest()
        self._data = data

    def open(self) -> IO[bytes]:
        return io.BytesIO(self._data)


def source_path(file: Placement) -> str:
    """A path at which a user can read a file's source. A generated file is written to the cache for that."""
    if isinstance(file.content, bytes):
        made = Generated(file.destination, file.content)
        path = storage.cache_folder().absolute() / "generated" / made.identity[:16] / made.name
        # A full host is no reason not to stage.
        with suppress(OSError):
            if not (path.exists() and path.read_bytes() == file.content):
                storage.write_whole(path, file.content)
            return str(path)
    return file.origin


@dataclass(eq=False)
class FileToSend:
    source: Source
    destination: str
    executable: bool
    writable: bool
    partial_folder: str
    sha256: str | None = None
    """A large file's may stay unknown until it has been sent."""

    def identify(self, by_origin: Mapping[str, str]) -> None:
        """Fill in the hash if that is cheap. `by_origin` has those of the sources that were staged before."""
        self.require_unchanged()
        self.sha256 = self.source.sha256 or by_origin.get(self.origin)
        # Reading is surer than times, which some file systems round to seconds.
        if self.small and not (self.source.sha256 or isinstance(self.source, DeviceFile)):
            self.sha256 = hashlib.sha256(b"".join(self.chunks())).hexdigest()

    def confirm(self, sha256: str) -> None:
        """Take the hash of what was read. Raises if the source came with another, as a download does."""
        if self.source.sha256 not in (None, sha256):
            raise WorkbenchError(
                f"{self.source.name} does not match its published hash, and was not staged",
                f"Delete {Path(self.source.path).resolve()}, and it will be downloaded again.",
            )
        self.sha256 = sha256

    @property
    def size(self) -> int:
        return self.source.size

    @property
    def small(self) -> bool:
        return self.size <= SMALL_BYTES

    @cached_property
    def shared(self) -> bool:
        """Whether it is kept once, in the store, and linked to. Code is not: $ORIGIN would see through a link."""
        return not (self.small or self.executable or self.writable or self._is_code)

    def compresses(self) -> bool:
        """Whether compression is worth its work. It is for code; for other files, a few samples tell."""
        # A download cannot be sampled beyond what has arrived, nor a file in an archive cheaply.
        if self._is_code or not isinstance(self.source, HostFile):
            return self._is_code
        starts = (self.size * eighths // 8 for eighths in (1, 3, 5, 7))
        sample = b"".join(b"".join(self.chunks(at, min(at + _SAMPLE_BYTES, self.size))) for at in starts)
        return sum(map(len, frames([sample]))) < _WORTH_COMPRESSING * len(sample)

    @cached_property
    def _is_code(self) -> bool:
        with self._reading():
            return self.source.head(4) == b"\x7fELF"

    @cached_property
    def origin(self) -> str:
        return _digest(self.source.identity)

    @cached_property
    def partial(self) -> str:
        """Where it is uploaded to. That is the same for every setup and every link to it, so any can resume it."""
        return f"{self.partial_folder}/{_digest(str(Path(self.source.path).resolve()))}"

    def chunks(self, start: int = 0, stop: int | None = None) -> Iterator[bytes]:
        left = (self.size if stop is None else stop) - start
        with self._reading(), self.source.open() as file:
            file.seek(start)
            while left and (chunk := file.read(min(left, _CHUNK_BYTES))):
                left -= len(chunk)
                yield chunk
        if left:
            raise SourceChanged(self.source)
        self.require_unchanged()

    def require_unchanged(self) -> None:
        with self._reading():
            if isinstance(self.source, HostFile) and HostFile(self.source.path) != self.source:
                raise SourceChanged(self.source)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise BadInput(f"Cannot read {self.source.path}: {error.strerror or error}") from error


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]
