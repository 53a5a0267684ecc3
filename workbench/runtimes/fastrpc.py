"""Any other FastRPC program. What it opens at run time is told by the library names among its strings."""

import re
from collections.abc import Iterable
from dataclasses import replace

from workbench.artifacts.identify import identify
from workbench.artifacts.kinds import Broken, ContextBinary, Elf, Mark, Role
from workbench.artifacts.source import DeviceFile, Source
from workbench.findings import Finding
from workbench.planning.audit.by_hand import doubts, likely_env, stated_launch
from workbench.planning.builder import Draft
from workbench.planning.inputs import Materials
from workbench.planning.library_index import Reach
from workbench.planning.loadcheck.check import Proof, prove
from workbench.planning.loadcheck.launch_spec import Start
from workbench.planning.models import check_contexts, not_the_model
from workbench.planning.plan import Plan
from workbench.planning.qnn_set import BACKEND, PREPARE, SYSTEM, Part, core_parts
from workbench.setups.setup import Backend

NAME = "program"

_LIBRARY_NAME = re.compile(rb"lib[\w+.-]{1,80}?\.so(?:\.\d+)*")
_SKEL_URI = re.compile(rb"file:///(lib[\w+.-]{1,80}\.so)\?")
_MOST_SEARCHED = 64 << 20
_MOST_MODELS = 64
_QNN_EXTRAS = (PREPARE, "libQnnHtpNetRunExtensions.so")


def lay_out(materials: Materials, program: Source) -> Plan:
    """A program that is no ELF file is a script. One that names no skel gets each that fits."""
    main = next((elf for elf in materials.elves if elf.source == program), None)
    strings = program.head(_MOST_SEARCHED)
    mentioned = _names(_LIBRARY_NAME, strings)
    draft = Draft(materials, materials.target.running(main) if main else materials.target)
    path = draft.add(f"bin/{program.name}", program, executable=True)
    if main:
        draft.add_elf(f"bin/{program.name}", main)
    draft.add_arm_needs("lib", mentioned)
    uses_qnn = _add_qnn(draft, program.name)
    # A stub, which names its skel, may be a library of its own.
    stubs = [elf.source.head(_MOST_SEARCHED) for elf in draft.elves if elf.role is Role.LIBRARY]
    skels = _skels_named_in(b"\0".join([strings, *stubs]), draft)
    for name in [*skels, *(name for name in mentioned if not name.startswith(("libQnn", "libc.", "libc++")))]:
        draft.add_skel("dsp", name)
    start = Start(
        programs=(path,) if main else (),
        cwd=draft.folder,
        env=draft.environment(["lib"], "dsp"),
        opens=(BACKEND,) if uses_qnn else (),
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
    """A folder with no runtime that Workbench knows: its programs, its QNN set, its skels and its models."""
    target = materials.target
    programs = [elf for elf in materials.elves if elf.role is Role.PROGRAM and elf.machine != "hexagon"]
    names = {elf.source.name for elf in materials.elves}
    has_qnn = any(elf.role in (Role.QNN_BACKEND, Role.QNN_STUB, Role.QNN_SKEL) for elf in materials.elves)
    skels = [elf for elf in _skels(materials.package) if not _is_qnns(elf)]
    fitting = [elf for elf in skels if target.takes(elf, "DSP")]
    stated = stated_launch(materials, programs)
    start = Start(
        programs=tuple(elf.source.path for elf in programs),
        cwd=stated.cwd or materials.folder.path,
        env=likely_env(materials, stated),
        opens=(BACKEND, *(name for name in (SYSTEM, PREPARE) if name in names)) if has_qnn else (),
        skels=tuple(dict.fromkeys(elf.source.name for elf in fitting or skels)),
    )
    target = target.running(programs[0]) if programs and not has_qnn else target
    proof = prove(start, target, materials.view, materials.shelf)
    plan = _plan(materials, start, proof)
    assumed = doubts(materials, stated, start, target, proof)
    findings = (*plan.findings, *_check_models(materials, proof.qnn_backend), *assumed)
    return replace(plan, folder=materials.folder.path, findings=findings)


def _add_qnn(draft: Draft, program_name: str) -> bool:
    """Many programs can use QNN without having to, so it counts only when there is an SDK to take it from."""
    materials, arch = draft.materials, draft.target.arch
    can = program_name.startswith(("qnn-", "genie-")) or any(Mark.OPENS_QNN in elf.marks for elf in draft.elves)
    if not (can and arch and materials.facts.has_htp and materials.shelf.within(Reach.USUAL, BACKEND)):
        return False
    draft.target = materials.target
    parts = [replace(part, required=part.name != SYSTEM) for part in core_parts(arch)]
    parts += [Part(name, "ARM", False) for name in _QNN_EXTRAS if draft.fitting(name, "ARM", Reach.GIVEN)]
    draft.add_qnn(parts, "lib", "dsp")
    draft.add_arm_needs("lib")
    return True


def _skels_named_in(strings: bytes, draft: Draft) -> list[str]:
    """A stub holds its skel's URI, or with an older kind of interface, only that interface's name."""
    at_hand = [elf.source.name for elf in _skels(draft.materials.shelf.given) if not _is_qnns(elf)]
    named = _names(_SKEL_URI, strings)
    named += [name for name in at_hand if f"\0{name[3:].removesuffix('_skel.so')}\0".encode() in strings]
    names = list(dict.fromkeys(named or at_hand))
    # Of several it may open just one, as when there is one for each arch.
    return [name for name in names if draft.fitting(name, "DSP", Reach.GIVEN)] or names


def _check_models(materials: Materials, backend: Elf | None) -> list[Finding]:
    files = [file for path, file in materials.folder.files(depth=4).items() if path.endswith((".bin", ".gguf"))]
    DeviceFile.prefetch(files[:_MOST_MODELS])
    models = [identify(file) for file in files[:_MOST_MODELS]]
    contexts = [model for model in models if isinstance(model, ContextBinary)]
    broken = [not_the_model(model, "") for model in models if isinstance(model, Broken) and model.source.size]
    return [*broken, *check_contexts(contexts, (), materials.facts, backend, None)]


def _is_qnns(skel: Elf) -> bool:
    return skel.name.startswith(("libQnn", "libCalculator"))


def _plan(materials: Materials, start: Start, proof: Proof) -> Plan:
    notes = materials.unknown_arch("the skels were not checked against it") if start.skels or start.opens else []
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
