"""Each SDK that was found, against each Hexagon arch, and what it lacks for one device."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import get_args

from workbench.artifacts.cache import Found
from workbench.artifacts.kinds import QNN_CHAIN, Elf, Role, dotted, version_of
from workbench.artifacts.scan import scan_all, scan_device, usual_places
from workbench.device.protocol import Device
from workbench.downloads import archives
from workbench.errors import BadInput
from workbench.inventory.facts import Facts
from workbench.job import Job
from workbench.planning.dsp_needs import LIBCXX
from workbench.planning.library_index import folder_of
from workbench.planning.loadcheck.device_view import DeviceView
from workbench.planning.loadcheck.loaders import system_folders, vendor_dsp_folders
from workbench.planning.loadcheck.target import Target, arch_number, describe
from workbench.planning.plan import Plan, Side
from workbench.planning.qnn_set import SYSTEM, core_parts
from workbench.setups.location import OnDevice
from workbench.setups.setup import Setup

_VENDOR_DSP_NAMES = (SYSTEM, "libQnnHtpV*Skel.so", *LIBCXX)
_TOOLS = re.compile(r"(.*?([\d.]*))[/\\]Tools[/\\]target[/\\]hexagon[/\\]")


@dataclass(frozen=True)
class Collection:
    """Libraries that belong together: one QNN build, one release of libc++, or llama.cpp's skels."""

    title: str
    place: str
    files: tuple[Found, ...] = ()
    lacking: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """For each arch that it has anything for, the files that it lacks."""
    complete: bool | None = None
    """For this device. None if that cannot be told, or if it has nothing for this chip."""
    verdict: str = ""

    def used_by(self, plan: Plan) -> bool:
        origins = {each.origin for root in plan.tree for each in root.walk()}
        return any(str(found.source) in origins for found in self.files)


def survey(setup: Setup | None, device: Device | None, facts: Facts, job: Job) -> list[Collection]:
    """List the SDKs in the setup's folders, the usual places and the device's vendor folders, in that order."""
    target = Target.of(facts)
    given = setup.libs if setup else ()
    collections: list[Collection] = []
    seen: set[str] = set()
    runtime = [setup.runtime] if setup and isinstance(setup.runtime, Path | OnDevice) else []
    places: list[Path | OnDevice] = [*given, *runtime, *usual_places()]
    for place in dict.fromkeys(places):
        try:
            found = _scan(place, device, job)
        except BadInput as error:
            collections.append(Collection(place.name, str(place), complete=False, verdict=error.title))
            continue
        if isinstance(place, Path) and place in given and not any(_collect(found, target)):
            collections.append(_of_no_use(place, found))
        collections += _collect([each for each in found if each.source.path not in seen], target)
        seen.update(each.source.path for each in found)
    if device and facts.has_htp:
        on_device = scan_device(device, vendor_dsp_folders(target), job, _VENDOR_DSP_NAMES)
        # By exact name, since a search of /vendor/lib64 fills the log with denials.
        names = tuple(part.name for part in core_parts(target.arch or "") if part.side == "ARM")
        on_device += scan_device(device, system_folders(DeviceView(device, job), target), job, names, depth=1)
        collections += (replace(each, title=f"Device's {each.title}") for each in _collect(on_device, target))
    return [_judged(each, collections, facts) for each in collections]


def _scan(place: Path | OnDevice, device: Device | None, job: Job) -> list[Found]:
    if isinstance(place, OnDevice):
        return scan_device(device, [place.path], job, depth=4) if device else []
    return scan_all([archives.unpacked(place, job, archives.TAR_SUFFIXES)], job)


def archs_of(collections: Sequence[Collection], facts: Facts) -> list[str]:
    own = [facts.htp_arch.value] if facts.htp_arch.value else []
    return sorted({*own, *(arch for each in collections for arch in each.lacking)}, key=arch_number)


def _collect(found: Sequence[Found], target: Target) -> Iterator[Collection]:
    elves = [each for each in found if isinstance(each, Elf)]
    builds: dict[str, list[Elf]] = defaultdict(list)
    libcxx: dict[tuple[str, str], list[Elf]] = defaultdict(list)
    ggml: dict[str, list[Elf]] = defaultdict(list)
    for elf in elves:
        if elf.role in QNN_CHAIN:
            builds[elf.build_id or ""].append(elf)
        elif elf.role in (Role.LIBCXX, Role.LIBCXXABI) and elf.hexagon_arch:
            tools = _TOOLS.match(elf.source.path)
            libcxx[(tools[1], f"libc++ {tools[2]}".strip()) if tools else (folder_of(elf), "libc++")].append(elf)
        elif elf.role is Role.GGML_SKEL:
            ggml[folder_of(elf)].append(elf)

    for build_id in sorted(builds, key=lambda each: version_of(each) or (), reverse=True):
        # libQnnSystem.so holds no build id, so it goes with the backend beside it.
        folders = {folder_of(elf) for elf in builds[build_id] if elf.role is Role.QNN_BACKEND}
        files = builds[build_id] + [elf for elf in elves if elf.name == SYSTEM and folder_of(elf) in folders]
        lacking = {arch: _qnn_lacks(files, replace(target, arch=arch)) for arch in _archs(files)}
        yield Collection(f"QNN {dotted(version_of(build_id) or ())}".strip(), _place(files), tuple(files), lacking)
    for (_, title), files in libcxx.items():
        held = {(elf.arch, elf.name) for elf in files}
        lacking = {arch: tuple(name for name in LIBCXX if (arch, name) not in held) for arch in _archs(files)}
        yield Collection(title, _place(files), tuple(files), lacking)
    for files in ggml.values():
        yield Collection("llama.cpp NPU", _place(files), tuple(files), dict.fromkeys(_archs(files), ()))


def _archs(files: Sequence[Elf]) -> set[str]:
    return {elf.arch for elf in files if elf.arch}


def _place(files: Sequence[Elf]) -> str:
    shared = os.path.commonprefix([folder_of(elf) for elf in files])  # noqa: RUF071
    return re.sub(r"[/\\][^/\\]*$", "", shared)


def _qnn_lacks(files: Sequence[Elf], target: Target) -> tuple[str, ...]:
    # With no device, an SDK's x86 libraries must not stand in for the ARM ones.
    target = replace(target, machine=target.machine or "aarch64")
    fitting = {side: {elf.name for elf in files if target.takes(elf, side)} for side in get_args(Side)}
    lacking = [part for part in core_parts(target.arch or "") if part.name not in fitting[part.side]]
    if fitting["ARM"]:
        return tuple(part.name for part in lacking)
    return f"the {target.wants('ARM')} libraries", *(part.name for part in lacking if part.side == "DSP")


def _of_no_use(place: Path, found: Sequence[Found]) -> Collection:
    """Explain why a folder that the user gave holds nothing usable. The table would otherwise leave it out."""
    telling = [each for each in found if not isinstance(each, Elf) or each.name in LIBCXX]
    why = f"{telling[0].source.name} is {describe(telling[0])}" if telling else "nothing for the NPU"
    return Collection(place.name, str(place), tuple(found), complete=False if telling else None, verdict=why)


def _judged(collection: Collection, everything: Sequence[Collection], facts: Facts) -> Collection:
    arch = facts.htp_arch.value
    if collection.verdict or not arch:
        return collection
    if arch not in collection.lacking:
        return replace(collection, verdict=f"nothing for {arch}")
    if lacking := collection.lacking[arch]:
        return replace(collection, complete=False, verdict=f"lacks {', '.join(lacking)}")
    needs_libcxx = any(LIBCXX[0] in elf.needs for elf in _of_role(collection, Role.QNN_SKEL) if elf.arch == arch)
    if not needs_libcxx or any(each.lacking.get(arch) == () and _of_role(each, Role.LIBCXX) for each in everything):
        return replace(collection, complete=True, verdict="complete")
    if facts.hexagon_libcxx.value == ():
        return replace(collection, complete=False, verdict="needs Hexagon's libc++ too")
    return replace(collection, verdict="complete, if the device has libc++")


def _of_role(collection: Collection, role: Role) -> list[Elf]:
    return [found for found in collection.files if isinstance(found, Elf) and found.role is role]
