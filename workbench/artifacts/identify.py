"""A file is what its contents say, whatever its name or folder."""

import re
import struct
from collections.abc import Callable
from typing import IO

from workbench import storage, text
from workbench.artifacts.context import WrongLength, is_context, read_context
from workbench.artifacts.elf import TailCutOff, read_elf
from workbench.artifacts.executorch import is_executorch, read_executorch
from workbench.artifacts.gguf import read_gguf
from workbench.artifacts.kinds import Archive, Broken, CMakeCache, FileArtifact, Flaw, Unknown, WindowsBinary
from workbench.artifacts.source import CutOff, Damaged, Source, read_range

HEAD = 4096
MOST_TEXT_BYTES = 4 << 20

_LFS_POINTER = re.compile(r"\s*version https://git-lfs\.github\.com/spec/(?:.*?\ssize (\d{1,18}))?", re.I | re.S)
_WEB_PAGE = re.compile(r"\s*(?:<[?!][^>]*>\s*){0,4}<(?:!doctype\s+html|html|head|body|error>)", re.I)
_CMAKE_ENTRY = re.compile(r"^[ \t]*([A-Za-z_][\w.+-]*):(BOOL|STRING|PATH|FILEPATH|UNINITIALIZED)=(.*)", re.M)
_OTHER_FORMATS = [
    (re.compile(rb'.{4}\0{4}\{\s*"', re.S), "safetensors weights, to be converted first"),
    (re.compile(rb"lmgg|fmgg|tjgg"), "a GGML model from before GGUF, to be converted first"),
    (re.compile(rb".{4}TFL3", re.S), "a LiteRT model"),
    (re.compile(rb"!<arch>\n"), "a static library"),
    (re.compile(rb"\xcf\xfa\xed\xfe"), "a macOS program or library"),
    (
        re.compile(rb"\x1f\x8b|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|.{257}ustar", re.S),
        "an archive to unpack first",
    ),
    (re.compile(rb"#!"), "a script"),
]
_PE_MACHINES = {0xAA64: "aarch64", 0xA641: "aarch64", 0x8664: "x86_64", 0x1C4: "arm", 0x14C: "x86"}
_PRODUCT_VERSION = re.compile(r"ProductVersion\0+v?(2\.\d+\.\d+\.\d{12}(?:_\d+)?)")
_PE_SECTION = struct.Struct("<8s8xII16x")

Reader = Callable[[Source, IO[bytes]], FileArtifact]


def identify(source: Source) -> FileArtifact:
    """Say what a file is, from its headers, names and version strings. An unusable one is a Broken."""
    noun = "a file"
    try:
        head = source.head(HEAD)
        if not (known := _binary_format(head, source.size)):
            return _identify_other(source, head)
        noun, read = known
        with source.open() as file:
            return read(source, file)
    except WrongLength as error:
        if error.expected > source.size:
            return Broken(source, Flaw.CUT_OFF, _cut_off(noun, source.size, error.expected), error.header)
        excess = text.counted(source.size - error.expected, "byte")
        return Broken(source, Flaw.DAMAGED, f"{noun} with {excess} too many at its end", error.header)
    except TailCutOff as error:
        return Broken(source, Flaw.CUT_OFF, _cut_off(noun, source.size, error.expected), loaded_part=error.loaded_part)
    except CutOff as error:
        return Broken(source, Flaw.CUT_OFF, _cut_off(noun, source.size, error.expected))
    except Damaged as error:
        return Broken(source, Flaw.DAMAGED, f"{noun} that cannot be loaded: {error}")
    except OSError as error:
        denied = isinstance(error, PermissionError)
        return Broken(source, Flaw.UNREADABLE, f"unreadable: {error.strerror or error}", denied=denied)


def is_script(source: Source) -> bool:
    try:
        return source.head(2) == b"#!"
    except OSError:
        return False


def _binary_format(head: bytes, size: int) -> tuple[str, Reader] | None:
    if head.startswith(b"\x7fELF"):
        return "an ELF file", read_elf
    if head.startswith(b"GGUF"):
        return "a GGUF model", read_gguf
    if is_executorch(head):
        return "an ExecuTorch model", read_executorch
    if head.startswith(b"MZ"):
        return "a Windows build", _read_windows
    return ("a QNN context binary", read_context) if is_context(head, size) else None


def _read_windows(source: Source, file: IO[bytes]) -> WindowsBinary | Unknown:
    """Read just enough of a PE file to say that it is a Windows build, and of what."""
    start = int.from_bytes(source.head(64)[60:], "little")
    file.seek(start)
    if file.read(4) != b"PE\0\0":
        return Unknown(source=source)
    machine, count, optional_size = struct.unpack("<HH12xH2x", read_range(file, start + 4, 20))
    sections = _PE_SECTION.iter_unpack(read_range(file, start + 24 + optional_size, count * _PE_SECTION.size))
    resources = next(
        (read_range(file, offset, min(size, 1 << 20)) for name, size, offset in sections if name[:5] == b".rsrc"),
        b"",
    )
    match = _PRODUCT_VERSION.search(resources.decode("utf-16-le", errors="replace"))
    build_id = f"v{match[1]}" if match else None
    return WindowsBinary(source=source, machine=_PE_MACHINES.get(machine), build_id=build_id)


def _cut_off(noun: str, size: int, expected: int | None) -> str:
    if expected is None:
        return f"{noun} that is cut off in its header, after {text.size(size)}"
    return f"{noun} that is cut off: it lacks the last {text.size(expected - size)} of {text.size(expected)}"


def _identify_other(source: Source, head: bytes) -> FileArtifact:
    if not head:
        return Broken(source, Flaw.EMPTY, "an empty file")
    if head.startswith((b"PK\3\4", b"PK\5\6")):
        return Archive(source=source)
    start = storage.decode(head)
    if pointer := _LFS_POINTER.match(start):
        size = f"{text.size(int(pointer[1]))} " if pointer[1] else ""
        return Broken(source, Flaw.LFS_POINTER, f"a Git LFS pointer, not the {size}file itself")
    if _WEB_PAGE.match(start):
        return Broken(source, Flaw.WEB_PAGE, "a saved web page, not the file that it offers")
    if source.size <= MOST_TEXT_BYTES and ("This is the CMakeCache file" in start or _CMAKE_ENTRY.search(start)):
        entries = _CMAKE_ENTRY.findall(storage.decode(source.head(MOST_TEXT_BYTES)).replace("\r", "\n"))
        return CMakeCache(source=source, options={name: value.strip() for name, _, value in entries})
    return Unknown(source=source, looks_like=next((name for form, name in _OTHER_FORMATS if form.match(head)), None))
