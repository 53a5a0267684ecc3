"""Sending a file as zstd frames. Each frame has a checksum, which the device checks as it decompresses."""

import sys
from collections.abc import Generator, Iterable, Iterator
from typing import Protocol

from workbench.job import Job

FRAME_BYTES = 8 << 20
"""Of the file, before compression. An interrupted upload may lose the last two frames."""
_LEVEL = 2
"""Real libraries come out a tenth smaller than at the level of `adb push`. The next level takes half as long again."""


class ZstdReceiver(Protocol):
    """A device's way to turn zstd frames back into a file's bytes."""

    @property
    def script(self) -> str:
        """Writes the bytes to its stdout. It fails, and says why, if a frame is damaged."""

    def feed(self, frames: Iterable[bytes], path: str, job: Job) -> Generator[bytes, None, None]:
        """Get the frames of the file at `path` to the device, and yield the script's input. Raises Refused."""


class ZstdProgram:
    """The `zstd` command, which many Linux boards have."""

    script = "zstd -dcq"

    def feed(self, frames: Iterable[bytes], path: str, job: Job) -> Generator[bytes, None, None]:
        yield from frames


def frames(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Compress a stream. The first frames are short, so that the cable does not stand idle at the start."""
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    settings = zstd.CompressionParameter
    compressor = zstd.ZstdCompressor(options={settings.compression_level: _LEVEL, settings.checksum_flag: 1})
    pieces: list[bytes] = []
    taken, wanted = 0, FRAME_BYTES // 8
    for chunk in chunks:
        if taken >= wanted:
            frame = b"".join([*pieces, compressor.flush()])
            pieces, taken, wanted = [], 0, min(2 * wanted, FRAME_BYTES)
            yield frame
        pieces.append(compressor.compress(chunk))
        taken += len(chunk)
    # Even an empty stream, as when all of a file arrived before, is one frame: zstd takes no input for a cut one.
    yield b"".join([*pieces, compressor.compress(b"", compressor.FLUSH_FRAME)])
