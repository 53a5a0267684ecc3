"""The dynamic linker, as a program started from adb's shell meets it. It has Android's words on the board too."""

import posixpath

from workbench.simulator.headers import Binary, Unreadable, read_elf
from workbench.simulator.process import Sandbox
from workbench.simulator.profile import LINUX_LIBRARIES


class LinkError(Exception):
    """A program cannot be linked. The message is the linker's own."""


class Linker:
    def __init__(self, sandbox: Sandbox, program: Binary) -> None:
        self.program = program
        self.loaded: dict[str, Binary] = {}
        """By file name."""
        self._sandbox = sandbox
        self._load_needs(program)

    def open(self, name: str, needed_by: Binary | None = None) -> Binary:
        """Load a library, by path or by name, and what it needs. The first file that is there is taken."""
        if library := self.loaded.get(name):
            return library
        files = self._sandbox.files
        places = [name] if "/" in name else [f"{folder}/{name}" for folder in self._search_path(needed_by)]
        path = next((path for path in map(self._sandbox.path, places) if files.kind(path) == "file"), None)
        if not path:
            by = needed_by and ("main executable" if needed_by is self.program else needed_by.path)
            raise LinkError(f'library "{name}" not found' + (f": needed by {by}" if by else ""))
        data = files.read(path)
        try:
            library = read_elf(path, data)
        except Unreadable as error:
            raise LinkError(f'"{path}" has bad ELF magic: {data[:4].hex()}') from error
        if library.bits != self.program.bits:
            raise LinkError(f'"{path}" is {library.bits}-bit instead of {self.program.bits}-bit')
        if library.machine != self.program.machine:
            raise LinkError(f'"{path}" has unexpected e_machine: {library.machine}')
        self.loaded[posixpath.basename(name)] = library
        self._load_needs(library)
        return library

    def _load_needs(self, binary: Binary) -> None:
        for name in binary.needs:
            self.open(name, binary)

    def _search_path(self, needed_by: Binary | None) -> list[str]:
        own = needed_by.runpath.replace("$ORIGIN", posixpath.dirname(needed_by.path)) if needed_by else ""
        lib = "lib64" if self.program.bits == 64 else "lib"
        system = LINUX_LIBRARIES if self._sandbox.board.profile.linux_board else f"/system/{lib}:/vendor/{lib}"
        listed = f"{self._sandbox.env.get('LD_LIBRARY_PATH', '')}:{own}:{system}"
        return list(filter(None, listed.split(":")))
