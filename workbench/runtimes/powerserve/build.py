"""Was PowerServe built as this chip needs? Its options leave no trace in the program, only in CMakeCache.txt."""

from collections.abc import Iterator
from itertools import chain, count
from pathlib import Path

from workbench.artifacts.identify import identify
from workbench.artifacts.kinds import CMakeCache, Elf, Mark
from workbench.findings import Finding, Severity, could_not_check
from workbench.inventory.facts import Facts
from workbench.planning.wording import listed
from workbench.runtimes.runtime import Instructions

_CAUSE = "powerserve-build-options"
_NDK = "and the Android NDK, unpacked in NDK: https://developer.android.com/ndk/downloads, with no account"
_POWER_OPTIONS = ("POWERSERVE_ENABLE_HTPRPCPOLL", "POWERSERVE_ENABLE_HMXPWRCFG")
OFF_ON_V68 = (*_POWER_OPTIONS, "POWERSERVE_USE_DUMMY")
"""By PowerServe's README. Later chips have all three on."""


def from_nothing(facts: Facts) -> Instructions:
    """Give the steps that fetch PowerServe's source and build it for this device."""
    tools = "and a C++ compiler for the board" if facts.os.value == "linux" else _NDK
    text = (
        f"PowerServe's source is public, and needs no account. Building it takes CMake, {tools}. "
        "The unpacked QAIRT SDK must be in QNN_SDK_ROOT."
    )
    clone = "git clone --recurse-submodules https://github.com/powerserve-project/PowerServe && cd PowerServe"
    return Instructions(text, (clone, cmake_line(facts), f"workbench bringup --runtime {_fresh_folder(facts, None)}"))


def cmake_line(facts: Facts, with_qnn: bool = True, old_build: object = None) -> str:
    """The command that builds PowerServe in its source folder. CMake keeps old options, so it uses a new folder."""
    folder = _fresh_folder(facts, old_build)
    words = [f"cmake -B {folder} -DCMAKE_BUILD_TYPE=Release"]
    if facts.os.value != "linux":
        words.append('-DCMAKE_TOOLCHAIN_FILE="${NDK:?set it to the unpacked NDK}/build/cmake/android.toolchain.cmake"')
        words.append(f"-DANDROID_ABI=arm64-v8a -DANDROID_PLATFORM=android-{min(facts.api_level.value or 35, 35)}")
    words.append("-DGGML_OPENMP=OFF")
    if with_qnn:
        state = "OFF" if facts.htp_arch.value == "v68" else "ON"
        words += ["-DPOWERSERVE_WITH_QNN=ON", *(f"-D{option}={state}" for option in OFF_ON_V68)]
    return " ".join([*words, f"&& cmake --build {folder}"])


def _fresh_folder(facts: Facts, old_build: object) -> str:
    """Name a build folder that is not in or around the old build."""
    around = [old_build, *old_build.parents[:3]] if isinstance(old_build, Path) else []
    base = f"build-{facts.htp_arch.value or 'device'}"
    names = chain([base], (f"{base}-{number}" for number in count(2)))
    return next(name for name in names if not any((folder / name).exists() for folder in around))


def check_for_npu(program: Elf, facts: Facts) -> Iterator[Finding]:
    fix = "Build it again, in PowerServe's source folder, and then choose the new build folder as the runtime."
    command = cmake_line(facts, old_build=Path(program.source.path))
    if Mark.OPENS_QNN not in program.marks:
        title = "This PowerServe was built without QNN, so it cannot use the NPU"
        yield Finding(_CAUSE, Severity.ERROR, title, (f"{program.source} does not name libQnnHtp.so",), fix, command)
        return
    if facts.htp_arch.value != "v68":
        return
    cache = _cache_of(program)
    if not cache:
        what = "the three build options that must be off on v68"
        evidence = (f"no CMakeCache.txt is in or above the folder of {program.source}",)
        yield could_not_check(
            _CAUSE,
            what,
            evidence,
            "Make sure that HTPRPCPOLL, HMXPWRCFG and USE_DUMMY were off.",
            command,
        )
    elif on := [option for option in OFF_ON_V68 if cache.enabled(option)]:
        # v68 lacks the two power settings. What the dummy buffer does to it is not on record.
        severity = Severity.ERROR if set(on) & set(_POWER_OPTIONS) else Severity.WARNING
        names = listed(option.removeprefix("POWERSERVE_").removeprefix("ENABLE_") for option in on)
        evidence = (f"{cache.source} has {', '.join(f'{option}={cache.options[option]}' for option in on)}",)
        yield Finding(
            _CAUSE, severity, f"PowerServe was built with {names}, which must be off on v68", evidence, fix, command
        )
    elif all(cache.enabled(option) is None for option in OFF_ON_V68):
        title = "This PowerServe predates the three options that must be off on v68"
        evidence = (f"{cache.source} has none of them, and until March 2025 all three were always on",)
        yield Finding(_CAUSE, Severity.WARNING, title, evidence, "Update the source, and build it again.", command)


def _cache_of(program: Elf) -> CMakeCache | None:
    """Find the CMakeCache.txt of a program, which is in its build folder's out/ or bin/."""
    folder = program.source.folder
    for place in (folder, folder.child("..")) if folder else ():
        if file := next((f for name, f in place.files().items() if name.lower() == "cmakecache.txt"), None):
            found = identify(file)
            if isinstance(found, CMakeCache) and any(name.startswith("POWERSERVE_") for name in found.options):
                return found
    return None
