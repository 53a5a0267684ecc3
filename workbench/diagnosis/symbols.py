"""Function names and source lines from the user's own copy of a skel."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

from elftools.dwarf.compileunit import CompileUnit
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

from workbench.errors import BadInput
from workbench.text import size

SIZE_LIMIT = 1_000_000_000


class Skel:
    """A skel's symbols and debug data. Addresses are offsets from where the library was loaded."""

    def __init__(self, path: Path) -> None:
        self.name = path.name
        if path.stat().st_size > SIZE_LIMIT:
            raise BadInput(f"{path} is larger than {size(SIZE_LIMIT)}, the limit for a skel")
        data = io.BytesIO(path.read_bytes())
        with self._reading():
            elf = ELFFile(data)
            if elf["e_machine"] != "EM_QDSP6":
                raise BadInput(
                    f"{path} is not a Hexagon library", "Give the skel, which runs on the DSP, not the stub."
                )
            self._functions = {
                symbol.name: range(symbol["st_value"], symbol["st_value"] + symbol["st_size"])
                for section in elf.iter_sections()
                if isinstance(section, SymbolTableSection)
                for symbol in section.iter_symbols()
                if symbol["st_info"]["type"] == "STT_FUNC" and symbol["st_shndx"] != "SHN_UNDEF"
            }
            self.has_lines = elf.has_section(".debug_line")
            self._dwarf = elf.get_dwarf_info(relocate_dwarf_sections=False, follow_links=False)

    def address_of(self, function: str) -> int | None:
        return self._functions[function].start if function in self._functions else None

    def function_at(self, address: int) -> tuple[str, int] | None:
        """The name of the function at an address, and how far into it the address is."""
        inside = ((name, address - span.start) for name, span in self._functions.items() if address in span)
        return next(inside, None)

    def source_line(self, address: int) -> str | None:
        with self._reading():
            units = self._dwarf.iter_CUs() if self.has_lines else ()
            return next(filter(None, (self._line_in(unit, address) for unit in units)), None)

    def _line_in(self, unit: CompileUnit, address: int) -> str | None:
        program = self._dwarf.line_program_for_CU(unit)
        if program is None:
            return None
        states = [entry.state for entry in program.get_entries() if entry.state]
        for state, following in pairwise(states):
            if not state.end_sequence and state.address <= address < following.address and state.line:
                # DWARF numbers files from 1, and from 0 since version 5.
                file = program["file_entry"][state.file - (program["version"] < 5)]
                return f"{file.name.decode(errors='replace')}:{state.line}"
        return None

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except BadInput:
            raise
        except Exception as error:  # pyelftools raises whatever a damaged field happens to cause.
            raise BadInput(f"{self.name} is not a whole ELF file", "Give the skel as the linker wrote it.") from error
