"""Reads saved logs: plain, compressed, or in an archive."""

import io
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, cast

from xopen import xopen

from workbench import storage
from workbench.errors import BadInput, WorkbenchError
from workbench.job import Job
from workbench.logs import archives, entries, lines
from workbench.logs.formats import NOTICE
from workbench.text import size

TEXT_LIMIT = 4_000_000_000
"""Bytes of text in one file: some thirty million lines of logcat."""

EXPANSION_LIMIT = 100
FREE_EXPANSION = 256_000_000
"""Past this, a compressed file may hold at most EXPANSION_LIMIT times its own size. Real logs stay far below."""

_LEAST_LINE_BYTES = 100
"""A short line costs as much time as a long one, so it counts as this much."""
_PIECE = 256 * 1024
_CONTROLS = bytes({*range(32)} - {*b"\t\n\x1b"})
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst")
_FORMS = "Give a log: plain, compressed with gzip, bzip2, xz or zstd, or in a zip or a tar."


def read_chunks(path: Path | str, job: Job | None = None) -> Iterator[bytes]:
    """Read a file, or stdin for "-", as whole lines of UTF-8 without colour codes. Raises BadInput."""
    name = "Standard input" if str(path) == "-" else str(path)
    with ExitStack() as stack:
        try:
            raw = sys.stdin.buffer if str(path) == "-" else stack.enter_context(Path(path).open("rb"))
            total = Path(path).stat().st_size if str(path) != "-" else 0
            stream = xopen(raw, "rb", threads=0)
        except OSError as error:
            raise BadInput(f"Cannot read {name}: {error.strerror}", "Give the path of a log file.") from error
        if total > TEXT_LIMIT:
            raise _too_large(name, TEXT_LIMIT)
        source = _Source(name, raw, total, job or Job())
        pieces = source.pieces(stream, unpacked=stream is not raw)
        first = next(pieces, b"")
        if archives.is_zip(first):
            if not total or stream is not raw:
                raise BadInput(f"{name} is a zip, which can be read only as a file of its own", "Give the zip's path.")
            yield from _in_archive(archives.zip_members(raw, name), source, unpacked=True)
        elif archives.is_tar(first):
            yield from _in_archive(archives.tar_members(chain([first], pieces), name), source, unpacked=False)
        elif _is_text(first):
            yield from _text(first, pieces, name)
        else:
            raise BadInput(f"{name} is not text", _FORMS)


class _Source:
    """Reads one file and all that it unpacks to, within the limits, and reports the progress."""

    def __init__(self, name: str, raw: IO[bytes], total: int, job: Job) -> None:
        self.name, self._raw, self._total, self._job = name, raw, total, job
        self._unpacked = 0

    def pieces(self, stream: IO[bytes], unpacked: bool) -> Iterator[bytes]:
        """Read a stream in pieces. If it is `unpacked`, they count against the expansion limit."""
        for piece in _limited(self._read(cast(io.BufferedIOBase, stream)), TEXT_LIMIT, self.name):
            if unpacked:
                self._unpacked += max(len(piece), _LEAST_LINE_BYTES * max(piece.count(b"\n"), piece.count(b"\r")))
                allowed = max(FREE_EXPANSION, EXPANSION_LIMIT * self._raw.tell()) if self._total else TEXT_LIMIT
                if self._unpacked > allowed:
                    raise BadInput(
                        f"{self.name} unpacks to far more than a log would", "If it is one, unpack it first."
                    )
            self._job.report(f"Reading {Path(self.name).name}", self._raw.tell() if self._total else 0, self._total)
            yield piece

    def _read(self, stream: io.BufferedIOBase) -> Iterator[bytes]:
        with self.refusing_damage():
            # read1 does not wait for a pipe to fill, so `adb logcat | workbench logs -f -` is live.
            while piece := stream.read1(_PIECE):
                yield piece

    @contextmanager
    def refusing_damage(self) -> Iterator[None]:
        try:
            yield
        except WorkbenchError:
            raise
        except Exception as error:  # Each decompressor has an error class of its own.
            raise BadInput(f"{self.name} is damaged or cut short: {error}", "Copy or compress it again.") from error


def _in_archive(members: Iterator[archives.Member], source: _Source, unpacked: bool) -> Iterator[bytes]:
    """The text files of an archive, each under a line that names it."""
    found = False
    with source.refusing_damage():
        for name, contents in members:
            pieces = source.pieces(contents, unpacked)
            if name.endswith(_COMPRESSED):  # A rotated log.
                pieces = source.pieces(xopen(archives.as_file(pieces), "rb", threads=0), unpacked=True)
            first = next(pieces, b"")
            if first and _is_text(first) and not first.startswith(b"\x7fELF") and not archives.is_tar(first):
                found = True
                yield f"{NOTICE}file {ascii(name)[1:-1][:200]}\n".encode()
                yield from _text(first, pieces, name)
    if not found:
        raise BadInput(f"{source.name} holds no text file", _FORMS)


def _text(first: bytes, pieces: Iterator[bytes], name: str) -> Iterator[bytes]:
    if entries.is_export(storage.decode(first[:256])):
        document = _limited(chain([first], pieces), entries.EXPORT_LIMIT, name)
        return entries.from_export(storage.decode(b"".join(document)), name)
    return entries.restated(lines.chunks(chain([first], pieces)))


def _limited(pieces: Iterator[bytes], limit: int, name: str) -> Iterator[bytes]:
    count = 0
    for piece in pieces:
        count += len(piece)
        if count > limit:
            raise _too_large(name, limit)
        yield piece


def _too_large(name: str, limit: int) -> BadInput:
    return BadInput(f"{name} is larger than the limit of {size(limit)}", "Keep the part that matters, as with `tail`.")


def _is_text(start: bytes) -> bool:
    text = storage.decode(start).replace("\0", "").replace("\r", "")
    data = text.encode()
    undecodable = text.count("\ufffd") - start.count("\ufffd".encode())  # A garbled answer may hold real ones.
    junk = undecodable + len(data) - len(data.translate(None, _CONTROLS))
    return junk <= len(text) / 3
