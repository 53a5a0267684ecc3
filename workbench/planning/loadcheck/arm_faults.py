"""Findings for the files that the system's dynamic linker would not find, or would refuse."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from workbench.artifacts.kinds import Broken, Elf, Flaw, WindowsBinary
from workbench.findings import Finding, Severity, could_not_check
from workbench.inventory.boards import how_to_install
from workbench.planning.library_index import LibraryIndex, SearchScope, folder_of
from workbench.planning.loadcheck.loaders import LD_PATH, LaunchSpec, Lookup
from workbench.planning.loadcheck.target import Target, describe
from workbench.planning.qnn_set import BACKEND
from workbench.planning.wording import (
    LIBS,
    is_available,
    listed,
    names_are,
    namesakes,
    not_readable,
    unreadable,
    what_became_of,
)

_WHERE_TO_GET = {
    "libc++_shared.so": "It is in the NDK, under toolchains/llvm/prebuilt/*/sysroot/usr/lib/aarch64-linux-android.",
    "libomp.so": "It is in the NDK, under toolchains/llvm/prebuilt. Or build with -DGGML_OPENMP=OFF.",
    "libcdsprpc.so": "It comes with the device's system image. Without it no program can reach the NPU.",
    "libOpenCL.so": "It is the GPU's driver, and this device has none. Build with -DGGML_OPENCL=OFF.",
}


def findings(
    lookups: Sequence[Lookup], severity: Severity, target: Target, library_index: LibraryIndex, start: LaunchSpec
) -> Iterator[Finding]:
    """Yield one finding for each kind of fault among a process's lookups."""
    failed = [lookup for lookup in lookups if not lookup.usable]
    if unknown := [lookup for lookup in failed if lookup.hidden]:
        what = f"that the device has {listed(lookup.name for lookup in unknown)}"
        yield could_not_check("host-library-missing", what, (unreadable(unknown),))
    programs = [each for each in failed if each.path in start.programs and isinstance(each.found, Elf)]
    if programs:
        yield _wrong_program(programs[0], severity, target, start)
    failed = [lookup for lookup in failed if not lookup.hidden and lookup not in programs]
    foreign = _built_for_another_system(failed, lookups, target, library_index)
    if foreign:
        yield _wrong_abi(foreign, severity, target, library_index)
    if denied := [lookup for lookup in failed if lookup.denied and lookup not in foreign]:
        yield not_readable(denied, "host-library-missing", severity)
    if missing := [lookup for lookup in failed if lookup not in foreign and not lookup.denied]:
        yield _missing(missing, severity, target, library_index, start)


def _built_for_another_system(
    failed: Sequence[Lookup], process: Sequence[Lookup], target: Target, library_index: LibraryIndex
) -> list[Lookup]:
    """Return the failed lookups for which the user gave a file that is built for something else.

    An SDK always holds files of the same name for x86 and the DSP. They count only in the right one's place.
    """
    in_use = {folder_of(lookup.elf) for lookup in process if lookup.elf}
    any_chip = replace(target, arch=None)
    with_namesakes, mistaken = [], False
    for lookup in failed:
        files = [lookup.found] if lookup.found else library_index.at(SearchScope.GIVEN, lookup.name)
        others = [found for found in files if isinstance(found, Elf | WindowsBinary)]
        if others and not any(any_chip.takes(found, "ARM") for found in others):
            with_namesakes.append(lookup)
            mistaken |= bool(lookup.found) or lookup.name == BACKEND
            mistaken |= any(folder_of(found) in in_use or found.machine in ("aarch64", "arm") for found in others)
    return with_namesakes if mistaken else []


def _wrong_program(program: Lookup, severity: Severity, target: Target, start: LaunchSpec) -> Finding:
    assert isinstance(program.found, Elf)
    evidence = [f"{program.found.source} is {describe(program.found)}"]
    if target.can_run(program.found.machine) and program.found.machine != target.machine:
        evidence.append("the device can run it, but QNN's libraries exist only for 64-bit programs")
    return Finding(
        "wrong-abi",
        severity,
        f"{program.name} is {describe(program.found)}; this needs {target.wants('ARM')}",
        tuple(evidence),
        f"Build it for {target.wants('ARM')}, in a fresh build folder.",
        start.rebuild,
    )


def _wrong_abi(lookups: Sequence[Lookup], severity: Severity, target: Target, library_index: LibraryIndex) -> Finding:
    first = lookups[0]
    found = first.found or namesakes(first.name, library_index)[0]
    if first.name.startswith("libQnn"):
        fix = f"Use the copy in the QAIRT SDK's {_sdk_folder(target)}."
        if isinstance(found, Elf) and found.machine == "hexagon":
            fix += " The hexagon-* folders have a file of the same name, which overwrites it in a flat copy."
    else:
        fix = f"Use copies that are built for {target.wants('ARM')}."
    return Finding(
        "wrong-abi",
        severity,
        f"{first.name} is {describe(found)}; this needs {target.wants('ARM')}",
        tuple(line for lookup in lookups for line in what_became_of(lookup, target, library_index)),
        fix,
    )


def _missing(
    lookups: Sequence[Lookup], severity: Severity, target: Target, library_index: LibraryIndex, start: LaunchSpec
) -> Finding:
    evidence = [line for lookup in lookups for line in what_became_of(lookup, target, library_index)]
    fixes = []
    for lookup in lookups:
        if broken := _damaged_copy(lookup, library_index):
            fixes.append(broken.fix)
        elif is_available(lookup, target, library_index):
            evidence.append(f"{LD_PATH}={start.env.get(LD_PATH, '')}")
            fixes.append(f"Add its folder to {LD_PATH}, with ':' between folders, or let Workbench set that.")
        elif lookup.name.startswith(("libQnn", "libGenie")):
            fixes.append(f"Add the QAIRT (QNN) SDK to {LIBS}. Its {_sdk_folder(target)} has this file.")
        else:
            fixes.append(_where_to_get(lookup.name, target))
    if absent := [lookup for lookup in lookups if not (lookup.found or _damaged_copy(lookup, library_index))]:
        evidence.append(f"searched for {absent[0].name}: {' '.join(absent[0].searched)}")
    is_damaged = all(_damaged_copy(lookup, library_index) for lookup in lookups)
    return Finding(
        "library-damaged" if is_damaged else _cause_of_missing(lookups),
        severity,
        f"{names_are(lookups)} {'damaged' if is_damaged else 'missing'}",
        tuple(dict.fromkeys(evidence)),
        " ".join(dict.fromkeys(fixes)),
    )


def _cause_of_missing(lookups: Sequence[Lookup]) -> str:
    """Return the id that `diagnose` gives to the log of a run that lacks these libraries."""
    if all(lookup.name.startswith(("libQnn", "libcdsprpc")) for lookup in lookups):
        return "stub-load-failed"
    if all(lookup.name.startswith("libOpenCL") for lookup in lookups):
        return "opencl-not-found"
    return "host-library-missing"


def _damaged_copy(lookup: Lookup, library_index: LibraryIndex) -> Broken | None:
    """Return the damaged file that the loader finds, or that was not staged and is the setup's only copy."""
    files = [lookup.found] if lookup.found else namesakes(lookup.name, library_index)
    damaged = [found for found in files if isinstance(found, Broken) and found.flaw is not Flaw.UNREADABLE]
    return damaged[0] if damaged and damaged == files else None


def _where_to_get(name: str, target: Target) -> str:
    if target.os == "linux" and name.startswith("libcdsprpc.so"):
        if versioned := target.facts.fastrpc_library.value:
            link = f"ln -s {versioned[0]} {name}"
            return f"The board has it under a longer name. Run `{link}` in a folder on {LD_PATH}."
        return how_to_install("library", target.facts)
    if target.os == "linux" and name.startswith("libOpenCL.so"):
        return how_to_install("OpenCL", target.facts)
    return _WHERE_TO_GET.get(name, f"Add it to the package, or its folder to {LIBS}.")


def _sdk_folder(target: Target) -> str:
    return "lib/aarch64-oe-linux-*" if target.os == "linux" else "lib/aarch64-android"
