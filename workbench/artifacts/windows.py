"""Just enough of a PE file to say that it is a Windows build, and of what."""

import re
import struct
from typing import IO

from workbench.artifacts.kinds import Unknown, WindowsBinary
from workbench.artifacts.reading import read_range
from workbench.artifacts.source import Source

_MACHINES = {0xAA64: "aarch64", 0xA641: "aarch64", 0x8664: "x86_64", 0x1C4: "arm", 0x14C: "x86"}
_PRODUCT_VERSION = re.compile(r"ProductVersion\0+v?(2\.\d+\.\d+\.\d{12}(?:_\d+)?)")
_SECTION = struct.Struct("<8s8xII16x")


def read_windows(source: Source, file: IO[bytes]) -> WindowsBinary | Unknown:
    start = int.from_bytes(source.head(64)[60:], "little")
    file.seek(start)
    if file.read(4) != b"PE\0\0":
        return Unknown(source=source)
    machine, count, optional_size = struct.unpack("<HH12xH2x", read_range(file, start + 4, 20))
    sections = _SECTION.iter_unpack(read_range(file, start + 24 + optional_size, count * _SECTION.size))
    resources = next(
        (read_range(file, offset, min(size, 1 << 20)) for name, size, offset in sections if name[:5] == b".rsrc"),
        b"",
    )
    match = _PRODUCT_VERSION.search(resources.decode("utf-16-le", errors="replace"))
    build_id = f"v{match[1]}" if match else None
    return WindowsBinary(source=source, machine=_MACHINES.get(machine), build_id=build_id)
