"""Find the imported symbols that no library has. A library that cannot be read is assumed to have them all."""

import re
from collections.abc import Sequence, Set

from workbench.artifacts.cache import remembered
from workbench.artifacts.kinds import Elf, Role
from workbench.planning.loadcheck.loaders import ArmLoader, DspLoader, Lookup
from workbench.planning.loadcheck.target import Target

_SHELLS = ("fastrpc_shell_unsigned_3", "fastrpc_shell_3")
_FROM_LIBCXX = re.compile(r"_Z|__cxa_(?!finalize|atexit|thread_atexit)|__gxx_personality|__dynamic_cast")
_DRIVERS = {
    # Every version opens, calls and closes a skel, so a program that does no more needs no check.
    "libcdsprpc.so": re.compile(r"remote_(?!handle(64)?_(open|invoke|close)$)|rpcmem_|fastrpc_|dspqueue_|HAP_"),
    "libOpenCL.so": re.compile(r"cl[A-Z]"),
    "libvulkan.so": re.compile(r"vk[A-Z]"),
}
"""The system's libraries that differ most between devices, and how their symbols begin."""
_FAMILY = re.compile(r"(?:_ZN?K?\d+)?([a-z]{3,})_|_Z.*?(__ndk1)")


def lacking_on_dsp(skel: Elf, libraries: Sequence[Elf], loader: DspLoader) -> tuple[str, ...]:
    """Return the skel's imports that neither its `libraries` nor the firmware's fastrpc_shell has."""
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


def note_lacking_on_arm(process: Sequence[Lookup], loader: ArmLoader) -> bool:
    """Fill in `lacking` for a process's own files. Return whether the system's libraries were consulted.

    Those are read only for imports that are known to go missing: a driver's, one that is named after one of the
    process's own libraries (as `ggml_new_op` is), and any at all of a file that was built for a newer Android.
    """
    own = [(lookup, lookup.elf) for lookup in process if lookup.elf]
    files = [elf for _, elf in own]
    families = {word for lookup, _ in own for word in re.findall("[a-z]+", lookup.name.removeprefix("lib"))}
    if any(lookup.name == "libc++_shared.so" for lookup, _ in own):
        families.add("__ndk1")
    system = [lookup for lookup in process if lookup.path and not lookup.elf]
    try:
        imports = _unresolved(files, files)
        of_drivers = {symbol for symbol in imports if driver_of(symbol, process)}
        others = imports - of_drivers
        if not built_for_newer_android(process, loader.target):
            others = frozenset(symbol for symbol in others if _family(symbol) in families)
        drivers = [lookup for lookup in system if lookup.name.startswith(tuple(_DRIVERS))]
        not_in_system = _not_provided(others, system, files, loader)
        lacking = {*(_not_provided(of_drivers, drivers, files, loader) or ()), *(not_in_system or ())}
        for lookup, elf in own if lacking else ():
            lookup.lacking = tuple(sorted(lacking & elf.symbols().imports))
    except OSError:
        return False
    return bool(others) and not_in_system is not None


def built_for_newer_android(process: Sequence[Lookup], target: Target) -> list[Elf]:
    """Return the process's files that were built for a higher API level than the device has."""
    level = target.facts.api_level.value
    return [each.elf for each in process if level and each.elf and (each.elf.android_api or 0) > level]


def driver_of(symbol: str, process: Sequence[Lookup]) -> Lookup | None:
    """Return the driver, among a process's libraries, that such a symbol belongs to."""
    name = next((name for name, pattern in _DRIVERS.items() if pattern.match(symbol)), None)
    return next((lookup for lookup in process if name and lookup.name.startswith(name)), None)


def _not_provided(
    symbols: Set[str], libraries: Sequence[Lookup], users: list[Elf], loader: ArmLoader
) -> Set[str] | None:
    """Return the symbols that neither these system libraries nor what they need have, or None if one is unreadable."""
    seen = {lookup.name for lookup in libraries}
    while symbols and libraries:
        paths = {lookup.path for lookup in libraries if lookup.path}
        providers = [found for found in loader.view.read(sorted(paths)).values() if isinstance(found, Elf)]
        if len(providers) < len(paths) or any(lookup.hidden for lookup in libraries):
            return None
        symbols = symbols & _unresolved(users, providers)
        needs = sorted({name for provider in providers for name in provider.needs} - seen) if symbols else []
        seen.update(needs)
        # A need that is not found is in one of Android's private folders, whose symbols a program does not see.
        libraries = [loader.find(name) for name in needs]
    return symbols


def _unresolved(users: Sequence[Elf], providers: Sequence[Elf]) -> frozenset[str]:
    """Return the users' imports that no provider exports.

    The answer is cached: llama.cpp has 100,000 symbols, and a device's files would cross the cable each time.
    """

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
