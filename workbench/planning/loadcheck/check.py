"""Will it load? Follows both loaders from a program to the last symbol, and says what stops them."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, replace

from workbench.artifacts.kinds import Elf, Role, dotted
from workbench.artifacts.source import DeviceFile
from workbench.findings import Finding, Severity
from workbench.planning.library_index import LibraryIndex, SearchScope
from workbench.planning.loadcheck import arm_faults, dsp_faults, too_new
from workbench.planning.loadcheck.device_view import DeviceView
from workbench.planning.loadcheck.loaders import (
    ADSP_PATH,
    DSP_BUILT_IN,
    DSP_PATH,
    ArmLoader,
    DspLoader,
    LaunchSpec,
    Lookup,
    walk,
)
from workbench.planning.loadcheck.symbols import lacking_on_dsp
from workbench.planning.loadcheck.target import Target, built_for
from workbench.planning.plan import Dependency
from workbench.planning.qnn_set import BACKEND, check_chip, skel_name, stub_name
from workbench.planning.wording import LIBS, is_available, namesakes
from workbench.setups.location import OnDevice
from workbench.text import counted

_ONE_BUILD = (Role.QNN_BACKEND, Role.QNN_STUB, Role.QNN_SKEL, Role.QNN_PREPARE)


@dataclass(frozen=True)
class LoadCheck:
    """What each loader would load, and what would stop it."""

    tree: tuple[Dependency, ...]
    findings: tuple[Finding, ...]
    qnn_backend: Elf | None


def check_loading(start: LaunchSpec, target: Target, view: DeviceView, library_index: LibraryIndex) -> LoadCheck:
    """Follow the dynamic linker and FastRPC through a launch, reading files and running none."""
    arm = ArmLoader(view, target, start.cwd, start.env)
    required = [arm.open(path) for path in start.programs[:1]]
    program = required[0] if required else None
    required += [arm.open(name, start.opens_first_in, program) for name in start.opens]
    skels = list(start.skels)
    backend = next((lookup for lookup in walk(required) if lookup.name == BACKEND), None)
    if backend and target.arch:
        required.append(arm.open(stub_name(target.arch), backend.path and posixpath.dirname(backend.path), backend))
        skels.append(skel_name(target.arch))
    optional = [arm.open(path) for path in start.programs[1:] if required[0].usable]

    env = {**start.env, ADSP_PATH: start.own_adsp_path} if start.own_adsp_path else start.env
    dsp = DspLoader(view, target, start.cwd, env)
    on_dsp = [_load_skel(name, DspLoader(view, target, start.cwd, env), library_index) for name in skels]

    on_arm = walk(required)
    no_skel = any(not skel.path and not library_index.within(SearchScope.USUAL, skel.name) for skel in on_dsp)
    if no_skel and target.arch and backend and backend.usable:
        # An SDK that does not know this arch has neither stub nor skel, which is one fault.
        on_arm = [lookup for lookup in on_arm if lookup.path or lookup.name != stub_name(target.arch)]
    findings = [
        *arm_faults.findings(on_arm, Severity.ERROR, target, library_index, start),
        *arm_faults.findings(walk(optional), Severity.WARNING, target, library_index, start),
        *too_new.findings(walk(required), program, arm, start),
        *dsp_faults.findings(on_dsp, dsp, env, library_index),
        *_mixed_builds(walk([*required, *on_dsp])),
        *check_chip(backend.elf if backend else None, target.facts),
    ]
    given, own = start.env.get(ADSP_PATH), start.own_adsp_path
    if given and own and given != start.env.get(DSP_PATH) and own not in given.split(";"):
        findings.append(dsp_faults.overwritten(given, own))
    groups = ((required, Severity.ERROR), (optional, Severity.WARNING), (on_dsp, Severity.ERROR))
    tree = [_branch(root, severity, target, library_index) for roots, severity in groups for root in roots]
    return LoadCheck(tuple(tree), tuple(findings), backend.elf if backend else None)


def _load_skel(name: str, loader: DspLoader, library_index: LibraryIndex) -> Lookup:
    skel = loader.load(loader.find(name))
    if not skel.usable:
        skel.hidden = ()  # Firmware may hide a libc++, but not the skel of the user's own build.
        # Look past this fault: would the setup's own copy find what it needs?
        good = library_index.fitting(name, "DSP", loader.target)
        wanted = [need for need in (good[0].needs if good else ()) if need not in DSP_BUILT_IN]
        absent = [need for need in wanted if not library_index.fitting(need, "DSP", loader.target)]
        skel.needs = [replace(loader.find(need), wanted_by=name) for need in absent]
    _, *needs = walk([skel])
    if skel.elf and all(need.elf for need in needs):
        skel.lacking = lacking_on_dsp(skel.elf, [need.elf for need in needs if need.elf], loader)
    return skel


def _mixed_builds(lookups: list[Lookup]) -> Iterator[Finding]:
    parts = [(each, each.elf) for each in lookups if each.elf and each.elf.role in _ONE_BUILD and each.elf.build_id]
    if not parts:
        return
    (first, build), *_ = parts
    odd = [(lookup, elf) for lookup, elf in parts if elf.build_id != build.build_id]
    if not odd:
        return
    for lookup, _ in odd:
        lookup.other_build = True
    stale = [str(lookup.path) for lookup, _ in odd if posixpath.dirname(lookup.path or "").endswith("/cdsp")]
    fix = f"Take {' and '.join(lookup.name for lookup, _ in odd)} from the SDK that {first.name} came from"
    fix += f", or put one whole SDK in {LIBS}."
    yield Finding(
        "stub-skel-mismatch",
        Severity.ERROR,
        f"{odd[0][0].name} is from another QNN build than {first.name}",
        tuple(f"{elf.build_id}  {elf.source}" for _, elf in parts),
        f"FastRPC looks in cdsp/ first, so {stale[0]} wins over any copy above it. {fix}" if stale else fix,
    )


def _branch(lookup: Lookup, severity: Severity, target: Target, library_index: LibraryIndex) -> Dependency:
    found, problem = lookup.found, None
    if lookup.lacking:
        detail, problem = f"lacks {counted(len(lookup.lacking), 'symbol')}", severity
    elif lookup.denied and not lookup.hidden:
        detail, problem = "not readable", severity
    elif lookup.hidden:
        detail, problem = "not readable", Severity.NOTE
    elif not lookup.usable:
        detail, problem = _in_its_place(lookup, target, library_index), severity
    elif isinstance(found, Elf):
        detail = dotted(found.sdk) if found.sdk else found.hexagon_arch or ""
        problem = severity if lookup.other_build else None
    else:
        detail = "system"
    on_device = lookup.path
    if found:
        on_device = found.source.path if isinstance(found.source, DeviceFile) else None
    origin = str(OnDevice(on_device)) if on_device else str(found.source) if found else ""
    is_system = lookup.usable and not found
    needs = tuple(_branch(need, severity, target, library_index) for need in lookup.needs)
    return Dependency(lookup.name, lookup.side, lookup.path, origin, detail, problem, needs, on_device, is_system)


def _in_its_place(lookup: Lookup, target: Target, library_index: LibraryIndex) -> str:
    """Name in a word or two what the loader finds, or else what the user gave under that name."""
    if not lookup.found and is_available(lookup, target, library_index):
        return "not on the path"
    match lookup.found or next(iter(namesakes(lookup.name, library_index)), None):
        case None:
            return "missing"
        case Elf() as elf:
            return f"really {elf.name}" if elf.poses_as(lookup.name) else built_for(elf)
        case other:
            return other.kind
