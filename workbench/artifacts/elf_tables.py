"""An ELF file's tables, found as a loader finds them: through the program headers."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from itertools import islice
from typing import IO, Any

from workbench.artifacts.source import CutOff, Damaged, Source, read_range, string_at

DT_NEEDED, DT_HASH, DT_STRTAB, DT_SYMTAB, DT_STRSZ, DT_SONAME, DT_RPATH, DT_RUNPATH = 1, 4, 5, 6, 10, 14, 15, 29
DT_BIND_NOW, DT_FLAGS, DT_FLAGS_1 = 24, 30, 0x6FFFFFFB
# The hash, string, relocation and version tables, one of which follows the symbols.
_TABLE_TAGS = (DT_HASH, DT_STRTAB, 7, 17, 23, 0x6FFFFEF5, 0x6FFFFFF0, 0x6FFFFFFC, 0x6FFFFFFE)
_STB_LOCAL, _STB_WEAK = 0, 2
_SHF_ALLOC, _SHF_EXECINSTR = 2, 4
MOST_HEADERS = 1024
MOST_DYNAMIC_BYTES = 64 << 10


@dataclass(frozen=True)
class Symbols:
    exports: frozenset[str] = frozenset()
    imports: frozenset[str] = frozenset()
    """The strong ones, which a loader must resolve."""
    weak_imports: frozenset[str] = frozenset()


@lru_cache(maxsize=64)
def read_symbols(source: Source) -> Symbols:
    with source.open() as file:
        return ElfTables(file, source.size).symbols()


@cache
def _structs(bits: int, little_endian: bool) -> Any:
    # Imported here because a cached scan needs none of it. ELFFile would build these again for every file.
    from elftools.elf.structs import ELFStructs

    structs = ELFStructs(little_endian=little_endian, elfclass=bits)
    structs.create_basic_structs()
    structs.create_advanced_structs()
    return structs


class ElfTables:
    """Reads one file's tables on demand. Raises Damaged or CutOff."""

    def __init__(self, file: IO[bytes], size: int) -> None:
        self._file = file
        word_size, byte_order = read_range(file, 4, 2)
        if word_size not in (1, 2) or byte_order not in (1, 2):
            raise Damaged("its header names no word size or byte order")
        self.bits = 32 * word_size
        self.order = "<" if byte_order == 1 else ">"
        self._structs = _structs(self.bits, byte_order == 1)
        self.header = header = self._parse(self._structs.Elf_Ehdr, 0, 1)[0]
        self.sections_end = header.e_shoff + header.e_shnum * header.e_shentsize if header.e_shnum else 0
        self.is_cut_off = self.sections_end > size
        if self.is_cut_off and header.e_phoff + header.e_phnum * header.e_phentsize > size:
            raise CutOff(self.sections_end)
        self.segments = self._parse(self._structs.Elf_Phdr, header.e_phoff, header.e_phnum)
        end = max((part.p_offset + part.p_filesz for part in self.segments if part.p_filesz), default=0)
        if end > size:
            raise CutOff(max(end, self.sections_end))

    def _parse(self, layout: Any, offset: int, count: int) -> list[Any]:
        step = layout.sizeof()
        data = read_range(self._file, offset, count * step, MOST_HEADERS * step) if count else b""
        return [layout.parse(data[start : start + step]) for start in range(0, len(data), step)]

    @cached_property
    def _sections(self) -> list[Any]:
        count = 0 if self.is_cut_off else self.header.e_shnum
        return self._parse(self._structs.Elf_Shdr, self.header.e_shoff, count if count <= MOST_HEADERS else 0)

    def has_section(self, section_type: str) -> bool:
        """Whether the file has such a section. One with too many sections to read is taken to have it."""
        return self.header.e_shnum > MOST_HEADERS or any(each.sh_type == section_type for each in self._sections)

    def contents(self, segment_type: str, limit: int = 4096) -> Iterator[bytes]:
        """The start of each segment of a type."""
        for part in self.segments:
            if part.p_type == segment_type:
                yield read_range(self._file, part.p_offset, min(part.p_filesz, limit))

    def _at(self, address: int, count: int, may_overrun: bool = False) -> bytes:
        for part in self.segments:
            if part.p_type == "PT_LOAD" and 0 <= address - part.p_vaddr <= part.p_filesz - (
                1 if may_overrun else count
            ):
                return read_range(self._file, part.p_offset + address - part.p_vaddr, count)
        raise Damaged("a table lies outside what is loaded")

    @cached_property
    def _dynamic(self) -> list[tuple[int, int]]:
        entry = struct.Struct(self.order + ("II" if self.bits == 32 else "QQ"))
        data = next(self.contents("PT_DYNAMIC", MOST_DYNAMIC_BYTES), b"")
        entries = []
        for tag, value in entry.iter_unpack(data[: len(data) - len(data) % entry.size]):
            if not tag:
                break
            entries.append((tag, value))
        return entries

    @cached_property
    def tags(self) -> dict[int, int]:
        return dict(self._dynamic)

    @cached_property
    def names(self) -> bytes:
        """The dynamic string table."""
        return self._at(self.tags[DT_STRTAB], self.tags.get(DT_STRSZ, 0)) if DT_STRTAB in self.tags else b""

    def named(self, wanted: int) -> list[str]:
        return [string_at(self.names, value) for tag, value in self._dynamic if tag == wanted]

    def constant_ranges(self) -> list[tuple[int, int]]:
        """Where string constants can be, as (offset, size), without overlaps."""
        ranges = [
            (section.sh_offset, section.sh_size)
            for section in self._sections
            if section.sh_type == "SHT_PROGBITS" and section.sh_flags & (_SHF_ALLOC | _SHF_EXECINSTR) == _SHF_ALLOC
        ] or [(part.p_offset, part.p_filesz) for part in self.segments if part.p_type == "PT_LOAD"]
        apart, reached = [], 0
        for offset, size in sorted(ranges):
            start, reached = max(offset, reached), max(offset + size, reached)
            apart.append((start, reached - start))
        return apart

    def _symbol_count(self, entry_size: int) -> int:
        if DT_HASH in self.tags:
            return int(struct.unpack(self.order + "II", self._at(self.tags[DT_HASH], 8))[1])
        for section in self._sections:
            if section.sh_type == "SHT_DYNSYM":
                return int(section.sh_size // entry_size)
        start = self.tags[DT_SYMTAB]
        following = [self.tags[tag] for tag in _TABLE_TAGS if self.tags.get(tag, 0) > start]
        return (min(following, default=start) - start) // entry_size

    def _dynamic_symbols(self) -> bytes:
        size = self._structs.Elf_Sym.sizeof()
        return self._at(self.tags[DT_SYMTAB], self._symbol_count(size) * size) if DT_SYMTAB in self.tags else b""

    def function_starts(self, prefix: str, count: int, unexported: bool = False) -> dict[str, bytes]:
        """The first bytes of each function whose name has the prefix. For 64-bit files only.

        With `unexported`, look in the full symbol table, which a stripped file lacks.
        """
        full = next((section for section in self._sections if section.sh_type == "SHT_SYMTAB"), None)
        if unexported and full and full.sh_link < len(self._sections):
            strings = self._sections[full.sh_link]
            names = read_range(self._file, strings.sh_offset, strings.sh_size)
        else:
            names, full = self.names, None
        start = prefix.encode()
        if start not in names:
            return {}
        table = read_range(self._file, full.sh_offset, full.sh_size) if full else self._dynamic_symbols()
        entry = struct.Struct(self.order + "I2xHQ8x")
        entries = entry.iter_unpack(table[: len(table) - len(table) % entry.size])
        addresses = {
            string_at(names, name): at for name, section, at in entries if section and names.startswith(start, name)
        }
        return {
            name: self._at(address, count, may_overrun=True)
            for name, address in islice(addresses.items(), MOST_HEADERS)
        }

    def symbols(self) -> Symbols:
        """The dynamic symbols. Unpacked in bulk, since pyelftools takes a quarter of a second over one skel's."""
        entry = struct.Struct(self.order + ("I8xBxH" if self.bits == 32 else "IBxH16x"))
        table = self._dynamic_symbols()
        names = self.names
        exports: set[str] = set()
        imports: set[str] = set()
        weak_imports: set[str] = set()
        room = 16 * len(names) + (1 << 20)  # Names share their tails, so a small table can spell out a lot.
        for offset, info, section in entry.iter_unpack(table):
            binding = info >> 4
            if offset and binding != _STB_LOCAL:
                name = string_at(names, offset)
                (exports if section else weak_imports if binding == _STB_WEAK else imports).add(name)
                room -= len(name)
                if room < 0:
                    raise Damaged("its symbol names overlap without end")
        return Symbols(frozenset(exports), frozenset(imports), frozenset(weak_imports))
