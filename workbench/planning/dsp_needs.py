"""Choosing what a skel needs on the DSP: as a rule, Hexagon's libc++ and libc++abi."""

import posixpath
import re
from collections.abc import Iterator

from workbench.artifacts.kinds import Elf, version_of
from workbench.planning.library_index import LibraryIndex, SearchScope, folder_of
from workbench.planning.loadcheck.loaders import DSP_BUILT_IN, DspLoader, firmware_folders
from workbench.planning.loadcheck.symbols import lacking_on_dsp
from workbench.planning.loadcheck.target import arch_number

LIBCXX = ("libc++.so.1", "libc++abi.so.1")


def choose_needs(skel: Elf, library_index: LibraryIndex, vendor: DspLoader) -> dict[str, Elf]:
    """Choose the libraries to put beside the skel, by name. `vendor` sees only the device's own folders."""
    direct = [name for name in skel.needs if name not in DSP_BUILT_IN]
    best: dict[str, Elf] = {}
    least_faults: tuple[int, int] | None = None
    for lead in (candidate for name in direct for candidate in _candidates(name, library_index, vendor)):
        chosen, missing = _closure(skel, lead, library_index, vendor)
        faults = (missing, 0 if missing else len(lacking_on_dsp(skel, list(chosen.values()), vendor)))
        if least_faults is None or faults < least_faults:
            best, least_faults = chosen, faults
        if not any(faults):
            break
    doubtful = any(least_faults or ()) or any(elf.arch != vendor.target.arch for elf in best.values())
    if doubtful and any(map(vendor.view.is_hidden, firmware_folders(vendor.target))):
        # A staged copy would hide the firmware's own, which is the better bet.
        best = {name: elf for name, elf in best.items() if name not in LIBCXX}
    return {name: elf for name, elf in best.items() if elf != _in_firmware(name, vendor)}


def _closure(skel: Elf, lead: Elf, library_index: LibraryIndex, vendor: DspLoader) -> tuple[dict[str, Elf], int]:
    """Return all that the skel needs, from the folder of `lead` where possible, and how many are nowhere."""
    chosen: dict[str, Elf | None] = {}
    queue = [skel]
    for elf in queue:
        for name in elf.needs:
            if name not in chosen and name not in DSP_BUILT_IN:
                beside = (
                    each for each in _candidates(name, library_index, vendor) if folder_of(each) == folder_of(lead)
                )
                chosen[name] = found = next(beside, None) or next(_candidates(name, library_index, vendor), None)
                queue += [found] if found else []
    return {name: elf for name, elf in chosen.items() if elf}, list(chosen.values()).count(None)


def _candidates(name: str, library_index: LibraryIndex, vendor: DspLoader) -> Iterator[Elf]:
    """Yield the usable files of that name, best first. It is lazy, since a wider scope takes a scan."""
    if name in LIBCXX and (own := vendor.find(name).elf):
        yield own
    older: list[Elf] = []
    for scope in SearchScope:
        elves = (found for found in library_index.at(scope, name) if isinstance(found, Elf))
        files = [elf for elf in elves if vendor.target.takes(elf, "DSP", name)]
        for elf in sorted(files, key=_merit, reverse=True):
            if name in LIBCXX and elf.arch != vendor.target.arch:
                older.append(elf)
            else:
                yield elf
    yield from older


def _merit(elf: Elf) -> tuple[int, bool, tuple[int, ...]]:
    """Rank a copy of a library. Of Hexagon Tools' several for each arch, G0/pic is the one for FastRPC."""
    path = elf.source.path.replace("\\", "/")
    tools = re.search(r"([\d.]+)/Tools/", path)
    return arch_number(elf.arch), "/G0/pic/" in path, version_of(tools and tools[1]) or ()


def _in_firmware(name: str, vendor: DspLoader) -> Elf | None:
    lookup = vendor.find(name)
    return lookup.elf if posixpath.dirname(lookup.path or "") in firmware_folders(vendor.target) else None
