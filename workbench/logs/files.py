"""Saved logs, however they were saved."""

import io
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import cast

from xopen import xopen

from workbench import storage
from workbench.errors import BadInput
from workbench.job import Job
from workbench.logs import entries, lines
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


def read_chunks(path: Path | str, job: Job | None = None) -> Iterator[bytes]:
    """A file, or stdin for "-", as whole lines of UTF-8 without colour codes. Raises BadInput."""
    name = "Standard input" if str(path) == "-" else str(path)
    pieces = _pieces(path, name, job or Job())
    first = next(pieces, b"")
    if entries.is_export(storage.decode(first[:256])):
        document = _limited(chain([first], pieces), entries.EXPORT_LIMIT, name)
        yield from entries.from_export(storage.decode(b"".join(document)), name)
    else:
        _refuse_binary(first, name)
        yield from entries.restated(lines.chunks(chain([first], pieces)))


def _pieces(path: Path | str, name: str, job: Job) -> Iterator[bytes]:
    with ExitStack() as stack:
        try:
            raw = sys.stdin.buffer if str(path) == "-" else stack.enter_context(Path(path).open("rb"))
            total = Path(path).stat().st_size if str(path) != "-" else 0
            stream = xopen(raw, "rb", threads=0)
        except OSError as error:
            raise BadInput(f"Cannot read {name}: {error.strerror}", "Give the path of a log file.") from error
        if total > TEXT_LIMIT:
            raise _too_large(name, TEXT_LIMIT)
        unpacked = 0
        for piece in _limited(_read(cast(io.BufferedIOBase, stream), name), TEXT_LIMIT, name):
            if total and stream is not raw:
                unpacked += max(len(piece), _LEAST_LINE_BYTES * max(piece.count(b"\n"), piece.count(b"\r")))
                if unpacked > max(FREE_EXPANSION, EXPANSION_LIMIT * raw.tell()):
                    raise BadInput(f"{name} unpacks to far more than a log would", "If it is one, unpack it first.")
            job.report(f"Reading {Path(name).name}", raw.tell() if total else 0, total)
            yield piece


def _read(stream: io.BufferedIOBase, name: str) -> Iterator[bytes]:
    try:
        # read1 does not wait for a pipe to fill, so `adb logcat | workbench logs -f -` is live.
        while piece := stream.read1(_PIECE):
            yield piece
    except Exception as error:  # Each decompressor has an error class of its own.
        raise BadInput(f"{name} is damaged or cut short: {error}", "Copy or compress it again.") from error


def _limited(pieces: Iterator[bytes], limit: int, name: str) -> Iterator[bytes]:
    count = 0
    for piece in pieces:
        count += len(piece)
        if count > limit:
            raise _too_large(name, limit)
        yield piece


def _too_large(name: str, limit: int) -> BadInput:
    return BadInput(f"{name} is larger than the limit of {size(limit)}", "Keep the part that matters, as with `tail`.")


def _refuse_binary(start: bytes, name: str) -> None:
    text = storage.decode(start).replace("\0", "").replace("\r", "")
    data = text.encode()
    undecodable = text.count("\ufffd") - start.count("\ufffd".encode())  # A garbled answer may hold real ones.
    junk = undecodable + len(data) - len(data.translate(None, _CONTROLS))
    if junk > len(text) / 3:
        raise BadInput(f"{name} is not text", "Give a log, plain or compressed with gzip, bzip2, xz or zstd.")
