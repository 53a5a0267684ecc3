"""One file's download. It resumes, is checked against its hash, and can be read while it arrives.

Bytes are appended to a partial file under a lock. Readers look only at the files, so that any number of threads and
processes can share one download.
"""

import errno
import hashlib
import io
import os
import shutil
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workbench.downloads import web
from workbench.downloads.sites import Site
from workbench.errors import BadInput, WorkbenchError
from workbench.job import Job
from workbench.text import size

RETRY_SECONDS = (0.1, 0.5, 1, 2, 4, 8, 15)
"""The pauses after a link drops. They start again whenever more bytes arrive."""
_POLL_SECONDS = 0.02
_LEAST_REQUEST = 256 << 10


@dataclass(frozen=True, kw_only=True)
class Download:
    site: Site
    url: str
    size: int
    sha256: str | None
    path: Path
    """Where the file appears, once it is whole and checked."""
    blob: Path
    """Where its bytes are kept. If that is not `path`, then `path` is a link to it."""
    lock: Path

    @property
    def partial(self) -> Path:
        return self.blob.with_name(f"{self.blob.name}.incomplete")

    @property
    def done(self) -> bool:
        return self.path.is_file()

    @property
    def arrived(self) -> int:
        try:
            return self.partial.stat().st_size
        except OSError:
            return self.size if self.done else 0

    def finish(self, job: Job) -> None:
        """Download the rest, reporting progress."""
        with Reader(self, job) as reader:
            reader.wait_for(self.size, f"Downloading {self.path.name}")

    def discard_partial(self) -> None:
        """Delete what has arrived, unless another download is writing it."""
        from filelock import FileLock

        with suppress(OSError), FileLock(self.lock, timeout=1):
            self.partial.unlink()

    def fetch(self, until: int, job: Job) -> None:
        """Extend the partial file to `until` bytes. If that is all of it, check it and give it its name."""
        from filelock import FileLock, Timeout

        for folder in (self.lock.parent, self.blob.parent, self.path.parent):
            folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.lock)
        while not lock.is_locked:
            job.check()
            with suppress(Timeout):
                lock.acquire(timeout=0.1)
        try:
            if not (self.done or self.blob.is_file()):
                self._append(until, job)
            if self.blob.is_file() and not self.done:
                self._link()
        finally:
            lock.release()

    def _append(self, until: int, job: Job) -> None:
        to_the_end = until == self.size
        if to_the_end:
            require_space(self.blob.parent, self.size - self.arrived, self.path.name)
        with self.partial.open("a+b") as file:
            if file.tell() > self.size:
                file.truncate(0)
            file.seek(0)
            digest = hashlib.sha256()
            while to_the_end and (earlier := file.read(1 << 20)):
                job.check()
                digest.update(earlier)
            pauses = iter(RETRY_SECONDS if self.arrived else ())
            while (start := file.seek(0, os.SEEK_END)) < until:
                try:
                    for chunk in web.chunks(self.site, self.url, range(start, until)):
                        job.check()
                        file.write(chunk)
                        file.flush()
                        digest.update(chunk)
                        pauses = iter(RETRY_SECONDS)
                except web.Unreachable:
                    if self.site.offline or (pause := next(pauses, None)) is None:
                        raise
                    job.sleep(pause)
            if not to_the_end:
                return
            os.fsync(file.fileno())
        if self.sha256 not in (None, digest.hexdigest()):
            self.partial.unlink()
            raise WorkbenchError(
                f"{self.path.name} was damaged on its way here: its SHA-256 hash is not the published one",
                "It was deleted, and not used. Try again; if it happens twice, suspect a proxy or the mirror.",
            )
        # Windows cannot rename a file while a reader has it open, which each does only for a moment.
        for _ in range(100):
            with suppress(PermissionError):
                self.partial.replace(self.blob)
                return
            job.sleep(_POLL_SECONDS)
        self.partial.replace(self.blob)

    def _link(self) -> None:
        self.path.unlink(missing_ok=True)
        try:
            self.path.symlink_to(os.path.relpath(self.blob, self.path.parent))
        except OSError:  # Windows allows links only in developer mode.
            self.blob.replace(self.path)


class Reader(io.RawIOBase):
    """Reads a file that may still be arriving. A read past what has arrived starts the download, and waits for it.

    The download runs in a thread until the reader is closed. With `only_as_read`, it goes no further than the reads.
    The last byte is given only once the whole file has passed its check.
    """

    def __init__(self, download: Download, job: Job, only_as_read: bool = False) -> None:
        self._download = download
        self._job = job
        self._only_as_read = only_as_read
        self._position = 0
        self._fetching = Job()
        self._thread: threading.Thread | None = None
        self._failure: Exception | None = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._download.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        download = self._download
        wanted = memoryview(buffer)[: max(0, download.size - self._position)]
        while wanted:
            self.wait_for(self._position + len(wanted))
            # The partial file may be renamed or deleted at any moment.
            with suppress(FileNotFoundError), (download.path if download.done else download.partial).open("rb") as file:
                file.seek(self._position)
                count = file.readinto(wanted)
                self._position += count
                return count
        return 0

    def close(self) -> None:
        self._fetching.cancel()
        super().close()

    def wait_for(self, end: int, label: str | None = None) -> None:
        """Return once the first `end` bytes have arrived. With a label, report progress meanwhile."""
        download = self._download
        while not (download.done or (end < download.size and end <= download.arrived)):
            self._job.check()
            if self._failure:
                raise self._failure
            if not (self._thread and self._thread.is_alive()):
                if self._failure:
                    continue
                until = min(max(end, _LEAST_REQUEST), download.size) if self._only_as_read else download.size
                self._thread = threading.Thread(target=self._fetch, args=(until,), daemon=True)
                self._thread.start()
            if label:
                self._job.report(label, download.arrived, download.size)
            self._thread.join(5 * _POLL_SECONDS if label else _POLL_SECONDS)

    def _fetch(self, until: int) -> None:
        try:
            self._download.fetch(until, self._fetching)
        except OSError as error:
            self._failure = write_failure(error, self._download.blob.parent)
        except Exception as error:
            self._failure = error


def require_space(folder: Path, count: int, what: str) -> None:
    """Raise BadInput if the disk that holds `folder`, or will, has no room for `count` more bytes."""
    free = shutil.disk_usage(next(each for each in (folder, *folder.parents) if each.exists())).free
    if count > free:
        raise BadInput(f"{what} needs {size(count)} on this computer, and {size(free)} is free in {folder}", _MAKE_ROOM)


def write_failure(error: OSError, folder: Path) -> BadInput:
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return BadInput(f"This computer's disk is full at {folder}", f"{_MAKE_ROOM} The download then resumes.")
    return BadInput(f"Cannot write in {folder}: {error.strerror}", _ELSEWHERE)


_ELSEWHERE = "HF_HOME names another folder for models, and WORKBENCH_HOME one for runtimes."
_MAKE_ROOM = f"Free some space; `workbench downloads` lists what Workbench has downloaded. {_ELSEWHERE}"
