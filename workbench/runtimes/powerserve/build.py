"""Was PowerServe built as this chip needs? Its options leave no trace in the program, only in CMakeCache.txt."""

from collections.abc import Iterator

from workbench.artifacts.identify import identify
from workbench.artifacts.kinds import CMakeCache, Elf, Mark
from workbench.findings import Finding, Severity, could_not_check
from workbench.inventory.facts import Facts
from workbench.planning.wording import listed

_CAUSE = "powerserve-build-options"
_POWER_OPTIONS = ("POWERSERVE_ENABLE_HTPRPCPOLL", "POWERSERVE_ENABLE_HMXPWRCFG")
OFF_ON_V68 = (*_POWER_OPTIONS, "POWERSERVE_USE_DUMMY")
"""By PowerServe's README. Later chips have all three on."""


def cmake_line(facts: Facts, with_qnn: bool = True) -> str:
    words = ["cmake -B build -DCMAKE_BUILD_TYPE=Release"]
    if facts.os.value != "linux":
        words.append("-DCMAKE_TOOLCHAIN_FILE=$NDK/build/cmake/android.toolchain.cmake -DANDROID_ABI=arm64-v8a")
        words.append(f"-DANDROID_PLATFORM=android-{min(facts.api_level.value or 35, 35)}")
    words.append("-DGGML_OPENMP=OFF")
    if with_qnn:
        state = "OFF" if facts.htp_arch.value == "v68" else "ON"
        words += ["-DPOWERSERVE_WITH_QNN=ON", *(f"-D{option}={state}" for option in OFF_ON_V68)]
    return " ".join([*words, "&& cmake --build build"])


def check_for_npu(program: Elf, facts: Facts) -> Iterator[Finding]:
    fix, command = "Build it again, in a fresh build folder.", cmake_line(facts)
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
    """The program is in the build folder's out/ or bin/."""
    folder = program.source.folder
    for place in (folder, folder.child("..")) if folder else ():
        if file := next((f for name, f in place.files().items() if name.lower() == "cmakecache.txt"), None):
            found = identify(file)
            if isinstance(found, CMakeCache) and any(name.startswith("POWERSERVE_") for name in found.options):
                return found
    return None
