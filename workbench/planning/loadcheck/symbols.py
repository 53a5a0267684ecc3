"""Which strong imports would stay unresolved. Where a provider cannot be read, it may provide anything."""

import re
from collections.abc import Sequence

from workbench.artifacts.cache import remembered
from workbench.artifacts.kinds import Elf, Role
from workbench.planning.loadcheck.device_view import DeviceView
from workbench.planning.loadcheck.loaders import DspLoader, Lookup

_SHELLS = ("fastrpc_shell_unsigned_3", "fastrpc_shell_3")
_FROM_LIBCXX = re.compile(r"_Z|__cxa_(?!finalize|atexit|thread_atexit)|__gxx_personality|__dynamic_cast")
_FAMILY = re.compile(r"(?:_ZN?K?\d+)?([a-z]{3,})_|_Z.*?(__ndk1)")


def lacking_on_dsp(skel: Elf, libraries: Sequence[Elf], loader: DspLoader) -> tuple[str, ...]:
    """`libraries` are all that the skel needs. The rest comes from the firmware's FastRPC shell."""
    files = [skel, *libraries]
    uses_libcxx = any("libc++.so.1" in elf.needs for elf in files)
    try:
        # Only skels were measured against real firmware, so of their libraries only C++ imports count.
        of_libcxx = {symbol for symbol in _unresolved(files, files) if uses_libcxx and _FROM_LIBCXX.match(symbol)}
        suspects = of_libcxx | _unresolved([skel], files)
        shells = _firmware_shells(loader) if suspects else []
        return tuple(sorted(suspects & _unresolved(files, [*files, *shells]) if shells else of_libcxx))
    except OSError:
        return ()


def note_lacking_on_arm(process: Sequence[Lookup], view: DeviceView) -> None:
    """Fill in `lacking` for each of a process's own files.

    The system's libraries are pulled only to confirm a suspect: an import that is named after one of the
    process's own libraries, as `ggml_new_op` is when libllama and libggml are of different builds.
    """
    own = [(lookup, lookup.elf) for lookup in process if lookup.elf]
    files = [elf for _, elf in own]
    families = {word for lookup, _ in own for word in re.findall("[a-z]+", lookup.name.removeprefix("lib"))}
    if any(lookup.name == "libc++_shared.so" for lookup, _ in own):
        families.add("__ndk1")
    try:
        suspects = {symbol for symbol in _unresolved(files, files) if _family(symbol) in families}
        if not suspects:
            return
        system = [view.at(lookup.path) for lookup in process if lookup.path and not lookup.elf]
        readable = [library for library in system if isinstance(library, Elf)]
        if readable != system:
            return
        suspects &= _unresolved(files, [*files, *readable])
        for lookup, elf in own if suspects else ():
            lookup.lacking = tuple(sorted(suspects & elf.symbols().imports))
    except OSError:
        return


def _unresolved(users: Sequence[Elf], providers: Sequence[Elf]) -> frozenset[str]:
    """Kept on disk, since llama.cpp has 100,000 symbols, and a device's files would cross the cable each time."""

    def work_out() -> frozenset[str]:
        imports = frozenset[str]().union(*(elf.symbols().imports for elf in users))
        return imports.difference(*(elf.symbols().exports for elf in providers))

    sources = [elf.source for elf in (*users, *providers)]
    return remembered(f"unresolved in the first {len(users)}", sources, frozenset[str], work_out)


def _firmware_shells(loader: DspLoader) -> list[Elf]:
    found = (loader.find(name).elf for name in _SHELLS)
    return [shell for shell in found if shell and shell.role is Role.FASTRPC_SHELL]


def _family(symbol: str) -> str | None:
    match = _FAMILY.match(symbol)
    return match and (match[1] or match[2])
