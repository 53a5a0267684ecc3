"""Which strong imports would stay unresolved. Where a provider cannot be read, it may provide anything."""

import re
from collections.abc import Iterable, Sequence

from workbench.artifacts.kinds import Elf, Role
from workbench.staging.loaders import DspLoader, Lookup
from workbench.staging.view import View

_SHELLS = ("fastrpc_shell_unsigned_3", "fastrpc_shell_3")
_FROM_LIBCXX = re.compile(r"_Z|__cxa_(?!finalize|atexit|thread_atexit)|__gxx_personality|__dynamic_cast")
_FAMILY = re.compile(r"(?:_ZN?K?\d+)?([a-z]{3,})_|_Z.*?(__ndk1)")


def lacking_on_dsp(skel: Elf, libraries: Sequence[Elf], loader: DspLoader) -> tuple[str, ...]:
    """`libraries` are all that the skel needs. The rest comes from the firmware's FastRPC shell."""
    try:
        exports = _exports([skel, *libraries])
        wanted = skel.symbols().imports - exports
        # Only skels were measured against real firmware, so of their libraries only C++ imports count.
        imports = wanted.union(*(library.symbols().imports for library in libraries)) - exports
        has_libcxx = any(library.role is Role.LIBCXX for library in libraries)
        for_libcxx = {symbol for symbol in imports if has_libcxx and _FROM_LIBCXX.match(symbol)}
        lacking, shell_was_read = for_libcxx | wanted, False
        for name in _SHELLS:
            if lacking and (shell := loader.find(name).elf) and shell.role is Role.FASTRPC_SHELL:
                lacking, shell_was_read = lacking - shell.symbols().exports, True
    except OSError:
        return ()
    return tuple(sorted(lacking if shell_was_read else for_libcxx))


def note_lacking_on_arm(process: Sequence[Lookup], view: View) -> None:
    """Fill in `lacking` for each of a process's own files.

    The system's libraries are pulled only to confirm a suspect: an import that is named after one of the
    process's own libraries, as `ggml_new_op` is when libllama and libggml are of different builds.
    """
    own = [(lookup, lookup.elf) for lookup in process if lookup.elf]
    families = {word for lookup, _ in own for word in re.findall("[a-z]+", lookup.name.removeprefix("lib"))}
    families |= {"__ndk1"} if any(lookup.name == "libc++_shared.so" for lookup, _ in own) else set()
    try:
        imports = frozenset().union(*(elf.symbols().imports for _, elf in own))
        suspects = {symbol for symbol in imports - _exports(elf for _, elf in own) if _family(symbol) in families}
        if not suspects:
            return
        system = [view.at(lookup.path) for lookup in process if lookup.path and not lookup.elf]
        if not all(isinstance(library, Elf) for library in system):
            return
        suspects -= _exports(library for library in system if isinstance(library, Elf))
        for lookup, elf in own:
            lookup.lacking = tuple(sorted(suspects & elf.symbols().imports))
    except OSError:
        return


def _family(symbol: str) -> str | None:
    match = _FAMILY.match(symbol)
    return match and (match[1] or match[2])


def _exports(files: Iterable[Elf]) -> frozenset[str]:
    return frozenset().union(*(elf.symbols().exports for elf in files))
