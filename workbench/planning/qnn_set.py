"""Choosing QNN's libraries: one build, for this chip and this OS, new enough for the model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import msgspec

from workbench.artifacts.kinds import Elf, dotted
from workbench.findings import Finding, Severity
from workbench.inventory.facts import Facts
from workbench.planning.library_index import LibraryIndex, SearchScope, closeness
from workbench.planning.loadcheck.target import Target
from workbench.planning.plan import Side
from workbench.storage import asset

BACKEND, SYSTEM, PREPARE = "libQnnHtp.so", "libQnnSystem.so", "libQnnHtpPrepare.so"


def stub_name(arch: str) -> str:
    return f"libQnnHtp{arch.upper()}Stub.so"


def skel_name(arch: str) -> str:
    return f"libQnnHtp{arch.upper()}Skel.so"


@dataclass(frozen=True)
class Part:
    """One library of a QNN set."""

    name: str
    side: Side
    required: bool = True


def core_parts(arch: str) -> list[Part]:
    return [Part(BACKEND, "ARM"), Part(SYSTEM, "ARM"), Part(stub_name(arch), "ARM"), Part(skel_name(arch), "DSP")]


def choose_set(
    parts: Sequence[Part], library_index: LibraryIndex, target: Target, least_minor: int = 0
) -> dict[Part, Elf]:
    """Choose the newest whole set in the narrowest scope that has one.

    Failing that, put together the best partial one, so that the load check can say just what is wrong with it.
    """
    required = {part for part in parts if part.required}
    for scope in SearchScope:
        fitting = {part: _fitting(part, library_index, scope, target) for part in parts}
        builds = [_build_of(lead, fitting) for lead in fitting[parts[0]]]

        def merit(build: dict[Part, Elf]) -> tuple[bool, int, tuple[int, ...], str]:
            lead = build[parts[0]]
            new_enough = not lead.sdk or lead.sdk[1] >= least_minor
            return new_enough, len(required & build.keys()), lead.sdk or (), lead.build_id or ""

        best = max(builds, key=merit, default={})
        if best and merit(best)[:2] == (True, len(required)):
            return best
    for part in parts:
        if part.required and part not in best and (others := _nearest(part, library_index, target)):
            best[part] = max(others, key=lambda elf: elf.sdk or ())
    return best


class _MeasuredBuild(msgspec.Struct):
    """An entry of assets/qnn-builds.toml."""

    os: str
    sdk: tuple[int, int]
    refused: list[int]
    unknown: list[int]


@cache
def _measured_builds() -> list[_MeasuredBuild]:
    return msgspec.toml.decode(asset("qnn-builds.toml").read_bytes(), type=dict[str, list[_MeasuredBuild]])["build"]


def check_chip(backend: Elf | None, facts: Facts) -> Iterator[Finding]:
    """Warn if this QNN build was seen to refuse the chip, or lies between two builds that were."""
    if not (backend and backend.sdk and facts.soc_id.value):
        return
    sdk, soc_id = backend.sdk[:2], facts.soc_id.value
    builds = [build for build in _measured_builds() if build.os == backend.os]
    refusing = [build.sdk for build in builds if soc_id in (*build.refused, *build.unknown)]
    too_old = any(soc_id in build.unknown and sdk <= build.sdk for build in builds)
    if not (too_old or (refusing and min(refusing) <= sdk <= max(refusing))):
        return
    system = "Linux" if backend.os == "linux" else "Android"
    taking = [dotted(build.sdk) for build in builds if build.sdk not in refusing]
    yield Finding(
        "soc-unsupported",
        Severity.WARNING,
        f"QNN {dotted(sdk)} for {system} probably refuses the {facts.soc.value or 'chip'}, despite having its arch",
        (f"in an emulator, QNN {' and '.join(map(dotted, refusing))} for {system} refused soc_id {soc_id}",),
        f"Use QNN {taking[0]}, which accepted it."
        if taking
        else "Use the QNN libraries that come with the device's system, or a runtime that does without QNN.",
    )


def _fitting(part: Part, library_index: LibraryIndex, scope: SearchScope, target: Target) -> list[Elf]:
    files = library_index.fitting(part.name, part.side, target, scope)
    return [elf for elf in files if elf.arch in (None, target.arch)]


def _nearest(part: Part, library_index: LibraryIndex, target: Target) -> list[Elf]:
    """Find a part outside the chosen build: on this computer, or failing that, a skel of the device's vendor."""
    on_host = _fitting(part, library_index, SearchScope.USUAL, target)
    return on_host or (_fitting(part, library_index, SearchScope.DEVICE, target) if part.side == "DSP" else [])


def _build_of(lead: Elf, fitting: dict[Part, list[Elf]]) -> dict[Part, Elf]:
    """Collect the parts with the build id of `lead`. libQnnSystem.so has none, so the nearest copy is taken."""
    build = {}
    for part, files in fitting.items():
        if same := [elf for elf in files if elf.build_id in (None, lead.build_id)]:
            build[part] = max(same, key=lambda elf: (elf == lead, elf.build_id is not None, closeness(elf, lead)))
    return build
