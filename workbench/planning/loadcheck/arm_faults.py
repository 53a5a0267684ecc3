"""Findings for what the system's dynamic linker would not load."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from workbench.artifacts.kinds import Broken, Elf, WindowsBinary, dotted
from workbench.findings import Finding, Severity, could_not_check
from workbench.planning.library_index import LibraryIndex, SearchScope, folder_of
from workbench.planning.loadcheck.device_view import DeviceView
from workbench.planning.loadcheck.launch_spec import LaunchSpec
from workbench.planning.loadcheck.loaders import LD_PATH, Lookup
from workbench.planning.loadcheck.target import Target, describe
from workbench.planning.qnn_set import BACKEND
from workbench.planning.wording import LIBS, is_at_hand, listed, names_are, namesakes, unreadable, what_became_of
from workbench.text import counted

_WHERE_TO_GET = {
    "libc++_shared.so": "It is in the NDK, under toolchains/llvm/prebuilt/*/sysroot/usr/lib/aarch64-linux-android.",
    "libomp.so": "It is in the NDK, under toolchains/llvm/prebuilt. Or build with -DGGML_OPENMP=OFF.",
    "libcdsprpc.so": "It comes with the device's system image. Without it no program can reach the NPU.",
    "libOpenCL.so": "It is the GPU's driver, and this device has none. Build with -DGGML_OPENCL=OFF.",
}


def findings(
    lookups: Sequence[Lookup], severity: Severity, target: Target, library_index: LibraryIndex, start: LaunchSpec
) -> Iterator[Finding]:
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
    if missing := [lookup for lookup in failed if lookup not in foreign]:
        yield _missing(missing, severity, target, library_index, start)
    if unresolved := [lookup for lookup in lookups if lookup.lacking]:
        yield Finding(
            "host-library-missing",
            severity,
            f"{unresolved[0].name} needs {counted(len(unresolved[0].lacking), 'symbol')} that no library has",
            tuple(f"{lookup.name} imports {listed(lookup.lacking)}" for lookup in unresolved),
            "Take the program and its libraries from one build.",
        )


def too_old_a_glibc(process: Sequence[Lookup], view: DeviceView) -> Iterator[Finding]:
    """A Linux board's loader refuses a file that names a symbol version which its glibc lacks."""
    own = [each.elf for each in process if each.elf and each.elf.glibc]
    paths = [each.path for each in process if each.path and each.name in ("libc.so.6", "libm.so.6")]
    system = [found.glibc if isinstance(found, Elf) else None for found in view.read(paths if own else ()).values()]
    if not system or None in system:
        return
    has = max(version for version in system if version)
    if newer := [(elf.glibc, elf) for elf in own if elf.glibc and elf.glibc > has]:
        yield Finding(
            "wrong-abi",
            Severity.ERROR,
            f"{newer[0][1].source.name} needs glibc {dotted(newer[0][0])}; the device has {dotted(has)}",
            tuple(f"GLIBC_{dotted(version)}  {elf.source}" for version, elf in newer),
            "Use builds that were made for this system, or for an older one.",
        )


def _built_for_another_system(
    failed: Sequence[Lookup], process: Sequence[Lookup], target: Target, library_index: LibraryIndex
) -> list[Lookup]:
    """An SDK always holds namesakes for x86 and the DSP. They count only if they stand in the right one's place."""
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
    evidence = [f"{program.found.source} is ELF{program.found.bits}, {program.found.machine}"]
    if program.found.machine in target.other_machines and program.found.machine != target.machine:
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
        if isinstance(lookup.found, Broken):
            fixes.append(lookup.found.fix)
        elif is_at_hand(lookup, target, library_index):
            evidence.append(f"{LD_PATH}={start.env.get(LD_PATH, '')}")
            fixes.append(f"Put its folder on {LD_PATH}, whose separator is ':', or let Workbench set that.")
        elif lookup.name.startswith("libQnn"):
            fixes.append(f"Add the QAIRT (QNN) SDK to {LIBS}. Its {_sdk_folder(target)} has the ARM side.")
        else:
            fixes.append(_WHERE_TO_GET.get(lookup.name, f"Add it to the package, or its folder to {LIBS}."))
    if absent := [lookup for lookup in lookups if not lookup.found]:
        evidence.append(f"searched for {absent[0].name}: {' '.join(absent[0].searched)}")
    is_damaged = all(isinstance(lookup.found, Broken) for lookup in lookups)
    return Finding(
        "host-library-missing",
        severity,
        f"{names_are(lookups)} {'damaged' if is_damaged else 'missing'}",
        tuple(dict.fromkeys(evidence)),
        " ".join(dict.fromkeys(fixes)),
    )


def _sdk_folder(target: Target) -> str:
    return "lib/aarch64-oe-linux-*" if target.os == "linux" else "lib/aarch64-android"
