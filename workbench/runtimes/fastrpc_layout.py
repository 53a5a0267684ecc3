"""Any other FastRPC program. What it opens at run time is told by the library names among its strings."""

import re
from collections.abc import Iterable
from dataclasses import replace

from workbench.artifacts.kinds import Elf, Role
from workbench.artifacts.source import Source
from workbench.setups.setup import Backend
from workbench.staging.by_hand import likely_env
from workbench.staging.draft import Draft
from workbench.staging.layout import Materials
from workbench.staging.plan import Plan
from workbench.staging.proof import Proof, prove
from workbench.staging.qnn_set import BACKEND, PREPARE, SYSTEM, Part, core_parts
from workbench.staging.shelf import Reach
from workbench.staging.start import Start

NAME = "program"

_LIBRARY_NAME = re.compile(rb"lib[\w+.-]{1,80}?\.so(?:\.\d+)*")
_SKEL_URI = re.compile(rb"file:///(lib[\w+.-]{1,80}\.so)\?")
_MOST_SEARCHED = 64 << 20
_QNN_EXTRAS = (PREPARE, "libQnnHtpNetRunExtensions.so")


def lay_out(materials: Materials, program: Source) -> Plan:
    """A program that is no ELF file is a script. One that names no skel gets each that fits."""
    main = next((elf for elf in materials.elves if elf.source == program), None)
    strings = program.head(_MOST_SEARCHED)
    mentioned = _names(_LIBRARY_NAME, strings)
    uses_qnn = BACKEND in mentioned or program.name.startswith(("qnn-", "genie-"))
    draft = Draft(materials, materials.target.running(main) if main and not uses_qnn else materials.target)
    path = draft.add(f"bin/{program.name}", program, executable=True)
    if main:
        draft.add_elf(f"bin/{program.name}", main)
    if uses_qnn and materials.facts.has_htp and (arch := draft.target.arch):
        extras = [Part(name, "ARM", False) for name in _QNN_EXTRAS if draft.fitting(name, "ARM", Reach.GIVEN)]
        parts = [replace(part, required=part.name != SYSTEM) for part in core_parts(arch)]
        draft.add_qnn([*parts, *extras], "lib", "dsp")
    draft.add_arm_needs("lib", mentioned)

    # The stub, which holds the skel's URI, may be a library of its own.
    stubs = [elf.source.head(_MOST_SEARCHED) for elf in draft.elves if elf.role is Role.LIBRARY]
    asked = [name for data in (strings, *stubs) for name in _names(_SKEL_URI, data)]
    skels = list(dict.fromkeys(asked or (elf.source.name for elf in _skels(materials.shelf.given))))
    for name in skels:
        draft.add_skel("dsp", name)
    if len(skels) > 1:
        # It may open only one of them, as when there is one for each arch.
        skels = [name for name in skels if draft.fitting(name, "DSP", Reach.GIVEN)] or skels

    start = Start(
        programs=(path,) if main else (),
        cwd=draft.folder,
        env=draft.environment(["lib"], "dsp"),
        opens=(BACKEND,) if uses_qnn and materials.facts.has_htp else (),
        skels=tuple(skels),
    )
    plan = _plan(materials, start, draft.prove(start))
    return replace(
        plan,
        files=draft.files,
        dsp_folder=draft.path("dsp"),
        programs={program.name: path},
        findings=(*plan.findings, *draft.findings),
    )


def audit(materials: Materials) -> Plan:
    """A folder with no runtime that Workbench knows: its programs, its QNN set and its skels."""
    target = materials.target
    programs = [elf for elf in materials.elves if elf.role is Role.PROGRAM and elf.machine != "hexagon"]
    names = {elf.source.name for elf in materials.elves}
    has_qnn = any(elf.role in (Role.QNN_BACKEND, Role.QNN_STUB, Role.QNN_SKEL) for elf in materials.elves)
    skels = [elf for elf in _skels(materials.package) if not elf.name.startswith(("libQnn", "libCalculator"))]
    start = Start(
        programs=tuple(elf.source.path for elf in programs),
        cwd=materials.folder.path,
        env=likely_env(materials),
        opens=(BACKEND, *(name for name in (SYSTEM, PREPARE) if name in names)) if has_qnn else (),
        skels=tuple({elf.source.name: None for elf in [e for e in skels if target.takes(e, "DSP")] or skels}),
    )
    target = target.running(programs[0]) if programs and not has_qnn else target
    return _plan(materials, start, prove(start, target, materials.view, materials.shelf))


def _plan(materials: Materials, start: Start, proof: Proof) -> Plan:
    notes = materials.unknown_arch("the skels were not checked against it") if start.skels else []
    return Plan(
        setup=materials.setup,
        facts=materials.facts,
        runtime=NAME,
        backend=Backend.NPU,
        uses_qnn=BACKEND in start.opens,
        folder=start.cwd,
        env=start.env,
        tree=proof.tree,
        findings=(*proof.findings, *notes),
    )


def _skels(files: Iterable[object]) -> list[Elf]:
    return [elf for elf in files if isinstance(elf, Elf) and elf.role is Role.SKEL]


def _names(pattern: re.Pattern[bytes], data: bytes) -> list[str]:
    return [name.decode() for name in dict.fromkeys(pattern.findall(data))]
