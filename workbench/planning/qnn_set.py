"""Choosing QNN's libraries: one build, for this chip and this OS, new enough for the model."""

from collections.abc import Sequence
from dataclasses import dataclass

from workbench.artifacts.kinds import Elf
from workbench.planning.library_index import LibraryIndex, SearchScope, closeness
from workbench.planning.loadcheck.target import Target
from workbench.planning.plan import Side

BACKEND, SYSTEM, PREPARE = "libQnnHtp.so", "libQnnSystem.so", "libQnnHtpPrepare.so"


def stub_name(arch: str) -> str:
    return f"libQnnHtp{arch.upper()}Stub.so"


def skel_name(arch: str) -> str:
    return f"libQnnHtp{arch.upper()}Skel.so"


@dataclass(frozen=True)
class Part:
    name: str
    side: Side
    required: bool = True


def core_parts(arch: str) -> list[Part]:
    return [Part(BACKEND, "ARM"), Part(SYSTEM, "ARM"), Part(stub_name(arch), "ARM"), Part(skel_name(arch), "DSP")]


def choose_set(
    parts: Sequence[Part], library_index: LibraryIndex, target: Target, least_minor: int = 0
) -> dict[Part, Elf]:
    """The newest whole set within the nearest reach that has one.

    Failing that, the best that can be put together, so that the proof can say just what is wrong with it.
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


def _fitting(part: Part, library_index: LibraryIndex, scope: SearchScope, target: Target) -> list[Elf]:
    files = library_index.fitting(part.name, part.side, target, scope)
    return [elf for elf in files if elf.arch in (None, target.arch)]


def _nearest(part: Part, library_index: LibraryIndex, target: Target) -> list[Elf]:
    """The vendor's skel comes last: the DSP would find it anyway, and it needs its libc++ as any other does."""
    on_host = _fitting(part, library_index, SearchScope.USUAL, target)
    return on_host or (_fitting(part, library_index, SearchScope.DEVICE, target) if part.side == "DSP" else [])


def _build_of(lead: Elf, fitting: dict[Part, list[Elf]]) -> dict[Part, Elf]:
    """libQnnSystem.so holds no build id, so it goes by the company that it keeps."""
    build = {}
    for part, files in fitting.items():
        if same := [elf for elf in files if elf.build_id in (None, lead.build_id)]:
            build[part] = max(same, key=lambda elf: (elf == lead, elf.build_id is not None, closeness(elf, lead)))
    return build
