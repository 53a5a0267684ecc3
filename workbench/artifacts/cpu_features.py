"""Which optional ARM64 instructions a build of ggml, the engine of llama.cpp, was compiled to use.

No ELF header records this. But ggml declares it: each `ggml_cpu_has_*` function returns a constant that the
compiler's flags chose. So those few bytes are read, and nothing else of the code.
"""

import struct

from workbench.artifacts.cache import remembered
from workbench.artifacts.elf_tables import ElfTables
from workbench.artifacts.kinds import Elf, Role

_PREFIX = "ggml_cpu_has_"
_FEATURES = {"fp16_va": "fp16", "dotprod": "dotprod", "matmul_int8": "i8mm", "sve": "sve"}
_RETURN_ONE = struct.pack("<2I", 0x52800020, 0xD65F03C0)  # mov w0, #1; ret
_LANDING_PAD = struct.pack("<I", 0xD503245F)  # bti c, which a hardened build puts first


def required_features(elf: Elf) -> tuple[str, ...]:
    """Return the features, named as in `Facts.cpu_features`, that the file uses without asking the CPU first.

    Empty if the file does not say, as a stripped static program does not.
    """
    if elf.machine != "aarch64" or elf.role not in (Role.PROGRAM, Role.LIBRARY):
        return ()
    try:
        return remembered("CPU features", [elf.source], tuple[str, ...], lambda: _read(elf))
    except OSError:
        return ()


def _read(elf: Elf) -> tuple[str, ...]:
    with elf.source.open() as file:
        tables = ElfTables(file, elf.source.size)
        if tables.function_starts("ggml_backend_score", 0):
            return ()  # One of several variants, which ggml loads only on a CPU that suits it.
        is_static = elf.role is Role.PROGRAM and not any(name.startswith(("libggml", "libllama")) for name in elf.needs)
        code = tables.function_starts(_PREFIX, len(_LANDING_PAD + _RETURN_ONE), unexported=is_static)
    return tuple(
        feature
        for name, feature in _FEATURES.items()
        if code.get(_PREFIX + name, b"").removeprefix(_LANDING_PAD).startswith(_RETURN_ONE)
    )
