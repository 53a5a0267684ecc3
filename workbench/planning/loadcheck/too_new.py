"""Findings for files that are found, but need more than the device has: a symbol, a newer system, a newer CPU."""

from collections.abc import Iterator, Sequence

from workbench.artifacts.cpu_features import required_features
from workbench.artifacts.kinds import Elf, dotted
from workbench.findings import Finding, Severity
from workbench.planning.loadcheck.device_view import DeviceView
from workbench.planning.loadcheck.loaders import ArmLoader, LaunchSpec, Lookup, walk
from workbench.planning.loadcheck.symbols import built_for_newer_android, driver_of, note_lacking_on_arm
from workbench.planning.loadcheck.target import Target
from workbench.planning.wording import listed
from workbench.text import counted

_WITHOUT_THE_DRIVER = {
    "libcdsprpc": ("stub-load-failed", "Update the device's system, or use an older QAIRT (QNN) SDK or runtime."),
    "libOpenCL": (
        "host-library-missing",
        "Use a build without OpenCL, or one for an older version of it (-DGGML_OPENCL_TARGET_VERSION=200).",
    ),
    "libvulkan": ("host-library-missing", "Use a build without Vulkan, or update the device's system."),
}
"""The cause and the fix, where a driver lacks a symbol."""
_MARCH_EXTENSIONS = ("fp16", "dotprod", "i8mm")


def findings(
    process: Sequence[Lookup], program: Lookup | None, loader: ArmLoader, start: LaunchSpec
) -> Iterator[Finding]:
    """Yield what a process's own files need and the device lacks. Fills in each lookup's `lacking`."""
    target = loader.target
    was_checked = all(lookup.usable for lookup in process) and note_lacking_on_arm(process, loader)
    newer = built_for_newer_android(process, target)
    if lacking := [lookup for lookup in process if lookup.lacking]:
        # glibc binds a function of the libraries that a program starts with only when it is called.
        at_start = walk([program]) if program and target.os == "linux" else []
        may_start = all(lookup in at_start and lookup.elf and lookup.elf.binds_lazily for lookup in lacking)
        yield _lacks_symbols(lacking, process, newer, target, Severity.WARNING if may_start else Severity.ERROR)
    elif newer:
        yield _newer_android(newer, target, was_checked)
    yield from _newer_glibc(process, loader.view)
    yield from _newer_cpu(process, target, start)


def _lacks_symbols(
    lookups: Sequence[Lookup], process: Sequence[Lookup], newer: Sequence[Elf], target: Target, severity: Severity
) -> Finding:
    first = lookups[0]
    needs = f"{first.name} needs {counted(len(first.lacking), 'symbol')}"
    evidence = [f"{lookup.name} imports {listed(lookup.lacking)}" for lookup in lookups]
    cause, title = "host-library-missing", f"{needs} that no library has"
    fix = "Take the program and its libraries from one build."
    driver = driver_of(first.lacking[0], process)
    if driver and all(driver_of(symbol, process) is driver for symbol in first.lacking):
        title = f"{needs} that {driver.name} lacks"
        evidence.append(f"not in {driver.found.source if driver.found else driver.path}")
        cause, fix = _WITHOUT_THE_DRIVER[driver.name.partition(".")[0]]
    elif first.elf and first.elf in newer:
        title, fix = _api_title(first.elf, target), _api_fix(target)
        evidence.append("the device's own libraries lack those symbols")
    if severity is Severity.WARNING:
        evidence.append("the program starts, and stops only if it calls one of them")
    return Finding(cause, severity, title, tuple(evidence), fix)


def _newer_android(newer: Sequence[Elf], target: Target, was_checked: bool) -> Finding:
    """Find files that were built for a newer Android. Its linker loads one, unless it lacks a symbol."""
    title = _api_title(max(newer, key=lambda elf: elf.android_api or 0), target)
    if was_checked:
        evidence = ("the device has every symbol that it imports, so it should load",)
        return Finding("host-library-missing", Severity.NOTE, title, evidence)
    evidence = ("it fails to start if it uses anything that the newer Android added, which could not be checked",)
    return Finding("host-library-missing", Severity.WARNING, title, evidence, _api_fix(target))


def _api_title(elf: Elf, target: Target) -> str:
    return (
        f"{elf.source.name} is built for Android API {elf.android_api}; the device has {target.facts.api_level.value}"
    )


def _api_fix(target: Target) -> str:
    return (
        f"Use a build for an older Android, or build it with -DANDROID_PLATFORM=android-{target.facts.api_level.value}."
    )


def _newer_glibc(process: Sequence[Lookup], view: DeviceView) -> Iterator[Finding]:
    """Find files that name a symbol version which the device's glibc lacks. Its loader refuses those."""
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


def _newer_cpu(process: Sequence[Lookup], target: Target, start: LaunchSpec) -> Iterator[Finding]:
    has = target.facts.cpu_features.value
    if not has or "neon" not in has:
        return
    for elf in (lookup.elf for lookup in process if lookup.elf):
        if absent := [feature for feature in required_features(elf) if feature not in has]:
            march = "+".join(["armv8.2-a", *(each for each in _MARCH_EXTENSIONS if each in has)])
            evidence = [
                f"{elf.source} says that it was compiled with {listed(absent)}",
                f"the CPU has {', '.join(has)}",
            ]
            if not start.uses_cpu_kernels:
                evidence.append('it dies of "Illegal instruction" once any of that work falls to the CPU')
            yield Finding(
                "illegal-instruction",
                Severity.ERROR if start.uses_cpu_kernels else Severity.WARNING,
                f"This build needs a newer CPU: it uses {listed(absent)} instructions, which this one lacks",
                tuple(evidence),
                "Use llama.cpp's plain arm64 release, which picks its code to suit the CPU. "
                f"Or build with -march={march if 'fp16' in has else 'armv8-a'}.",
            )
            return
