"""How a simulated device reads the files that it is given. It shares no code with Workbench's own checks."""

import io
import math
import re
import struct
from dataclasses import dataclass
from typing import BinaryIO

from workbench.simulator.builders import TENSOR_TYPES

AARCH64, ARM, HEXAGON = 183, 40, 164


class Unreadable(Exception):
    """A file cannot be read. The reason is in the words of the program that would have read the file."""


@dataclass(frozen=True)
class Binary:
    path: str
    data: bytes
    machine: int
    bits: int
    flags: int
    needs: tuple[str, ...]
    runpath: str
    interpreter: str
    exports: frozenset[str]
    imports: frozenset[str]
    """Without the weak ones."""

    @property
    def hexagon_arch(self) -> int:
        return int(f"{self.flags & 0xFF:x}") if self.flags & 0xF < 10 and self.flags & 0xFF < 0xA0 else 0

    @property
    def build_id(self) -> str:
        found = re.search(rb"v2\.\d+\.\d+\.\d{12}(_\d+)?", self.data)
        return found[0].decode() if found else ""

    def says(self, text: str) -> bool:
        return text.encode() in self.data


def read_elf(path: str, data: bytes) -> Binary:
    from elftools.common.exceptions import ELFError
    from elftools.elf.dynamic import DynamicSection
    from elftools.elf.elffile import ELFFile
    from elftools.elf.sections import SymbolTableSection

    try:
        file = ELFFile(io.BytesIO(data))
        sections = {section.name: section for section in file.iter_sections()}
        dynamic, table, interpreter = map(sections.get, (".dynamic", ".dynsym", ".interp"))
        tags = [vars(tag) for tag in dynamic.iter_tags()] if isinstance(dynamic, DynamicSection) else []
        symbols = list(table.iter_symbols())[1:] if isinstance(table, SymbolTableSection) else []
    except (ELFError, OverflowError, ValueError) as error:
        raise Unreadable("bad ELF magic") from error
    undefined = [symbol for symbol in symbols if symbol["st_shndx"] == "SHN_UNDEF"]
    return Binary(
        path=path,
        data=data,
        machine=int.from_bytes(data[18:20], "little"),
        bits=file.elfclass,
        flags=file["e_flags"],
        needs=tuple(tag["needed"] for tag in tags if "needed" in tag),
        runpath=next((tag["runpath"] for tag in tags if "runpath" in tag), ""),
        interpreter=interpreter.data().rstrip(b"\0").decode(errors="replace") if interpreter else "",
        exports=frozenset(symbol.name for symbol in symbols if symbol["st_shndx"] != "SHN_UNDEF"),
        imports=frozenset(symbol.name for symbol in undefined if symbol["st_info"]["bind"] != "STB_WEAK"),
    )


@dataclass(frozen=True)
class Context:
    sdk_minor: int
    arch: int
    """0 where the file does not say, as is `vtcm_bytes`."""
    vtcm_bytes: int


def read_context(file: BinaryIO) -> Context:
    """Read a context binary's header. Raises Unreadable, with QNN's error code."""
    head, size = file.read(40), file.seek(0, io.SEEK_END)
    if len(head) < 40 or struct.unpack_from(">2I", head) != (2, 3):
        raise Unreadable(30001)
    metadata_size, blob_offset, blob_size = struct.unpack_from("<3Q", head, 16)
    if blob_offset + blob_size != size or metadata_size > size:
        raise Unreadable(30010)
    file.seek(40)
    data = file.read(metadata_size)

    def number(at: int, kind: str = "I") -> int:
        return int(struct.unpack_from(f"<{kind}", data, at)[0])

    def follow(at: int) -> int:
        return at + number(at)

    def field(table: int, slot: int) -> int:
        return table + number(table - number(table, "i") + 4 + 2 * slot, "H")

    try:
        wrapper = follow(field(follow(0), 0))
        info = follow(field(wrapper, 2))
        sdk_minor = number(field(info, 3) + 4)
        if number(field(wrapper, 0)) != 3:
            return Context(sdk_minor, 0, 0)
        first_graph = follow(field(follow(follow(field(info, 10)) + 4), 2))
        arch, vtcm_bytes = number(follow(field(info, 15)) + 8), number(follow(field(first_graph, 2)) + 20)
    except struct.error as error:
        raise Unreadable(30010) from error
    return Context(sdk_minor, arch, vtcm_bytes)


@dataclass(frozen=True)
class Tensor:
    name: str
    kind: str
    size: int


_GGUF_SCALARS = dict(enumerate("BbHhIif?")) | {10: "Q", 11: "q", 12: "d"}
_GGUF_STRING = 8
_KINDS = {type_id: kind for kind, (type_id, *_) in TENSOR_TYPES.items()}


def read_gguf(file: BinaryIO) -> list[Tensor]:
    size = file.seek(0, io.SEEK_END)
    file.seek(0)

    def take(count: int) -> bytes:
        if file.tell() + count > size:
            raise Unreadable("failed to read key-value pairs")
        return file.read(count)

    def number(kind: str) -> int:
        return int.from_bytes(take(struct.calcsize(kind)), "little")

    def skip_value(kind: int) -> None:
        if kind in _GGUF_SCALARS:
            number(_GGUF_SCALARS[kind])
        elif kind == _GGUF_STRING:
            take(number("Q"))
        else:
            item, count = number("I"), number("Q")
            for _ in range(count):
                skip_value(item if item in _GGUF_SCALARS else _GGUF_STRING)

    if (magic := file.read(4)) != b"GGUF":
        raise Unreadable(f"invalid magic characters: '{magic.decode('ascii', 'replace')}', expected 'GGUF'")
    _, tensor_count, key_count = number("I"), number("Q"), number("Q")
    for _ in range(key_count):
        take(number("Q"))
        skip_value(number("I"))
    rows = []
    for _ in range(tensor_count):
        name = take(number("Q")).decode(errors="replace")
        weights = math.prod(number("Q") for _ in range(min(number("I"), 4)))
        kind = _KINDS.get(number("I"), "other")
        rows.append((number("Q"), name, kind, weights))
    rows.sort()
    data_size = size - file.tell() - -file.tell() % 32
    tensors = []
    for (offset, name, kind, weights), end in zip(rows, [*(row[0] for row in rows[1:]), data_size], strict=False):
        _, block, block_bytes, _ = TENSOR_TYPES.get(kind, (0, 1, 0, 0))
        if offset + weights // block * block_bytes > data_size:
            raise Unreadable(f"tensor '{name}' data is not within the file bounds, model is corrupted or incomplete")
        tensors.append(Tensor(name, kind, end - offset))
    return tensors
