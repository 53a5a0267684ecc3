"""Any other FastRPC program. What it opens at run time is told by the library names among its strings."""

import re
from collections.abc import Iterable
from dataclasses import replace

from workbench.artifacts.identify import identify
from workbench.artifacts.kinds import QNN_CHAIN, Broken, Elf, Mark, Role, contexts_in
from workbench.artifacts.source import DeviceFile, Source
from workbench.findings import Finding
from workbench.planning.audit.by_hand import check_script, likely_env, stated_launch
from workbench.planning.builder import PlanBuilder
from workbench.planning.inputs import PlanInputs
from workbench.planning.library_index import SearchScope
from workbench.planning.loadcheck.check import LoadCheck, check_loading
from workbench.planning.loadcheck.loaders import LaunchSpec
from workbench.planning.models import check_contexts, not_the_model
from workbench.planning.named_files import NamedFiles
from workbench.planning.plan import Plan
from workbench.planning.qnn_set import BACKEND, PREPARE, SYSTEM, Part, core_parts
from workbench.setups.setup import Backend

_LIBRARY_NAME = re.compile(rb"lib[\w+.-]{1,80}?\.so(?:\.\d+)*")
_SKEL_URI = re.compile(rb"file:///(lib[\w+.-]{1,80}\.so)\?")
_MOST_SEARCHED = 64 << 20
_MOST_MODELS = 64
_QNN_EXTRAS = (PREPARE, "libQnnHtpNetRunExtensions.so")


def lay_out(inputs: PlanInputs, program: Source, named: NamedFiles, runtime_plan: Plan | None = None) -> Plan:
    """Place a program with the libraries and skels that it names, and the files that its arguments name.

    A program that is no ELF file is a script, and one that names no skel gets each that fits. If it is part of a
    runtime, `runtime_plan` is what `run` would stage, and it gets that plan's code and environment too.
    """
    main = next((elf for elf in inputs.elves if elf.source == program), None)
    strings = program.head(_MOST_SEARCHED)
    mentioned = _names(_LIBRARY_NAME, strings)
    builder = PlanBuilder(inputs, inputs.target.running(main) if main else inputs.target)
    path = builder.add(f"bin/{program.name}", program, executable=True)
    if main:
        builder.add_elf(f"bin/{program.name}", main)
    if runtime_plan:
        _add_code_of(builder, runtime_plan)
    builder.add_arm_needs("lib", mentioned)
    uses_qnn = _add_qnn(builder, program.name.startswith(("qnn-", "genie-")) or BACKEND in named.libraries)
    # After the QNN set, so that a library of QNN's comes from the same SDK, and a file that is named itself wins.
    opened = _add_named(builder, named)
    # A stub, which names its skel, may be a library of its own.
    stubs = [elf.source.head(_MOST_SEARCHED) for elf in builder.elves if elf.role is Role.LIBRARY]
    skels = _skels_named_in(b"\0".join([strings, *stubs]), builder)
    for name in [
        *skels,
        *(name for name in (*mentioned, *named.libraries) if not name.startswith(("libQnn", "libc.", "libc++"))),
    ]:
        builder.add_skel("dsp", name)
    start = LaunchSpec(
        programs=(path,) if main else (),
        cwd=builder.folder,
        env=builder.environment(["lib"], "dsp") | dict(runtime_plan.env if runtime_plan else {}),
        opens=tuple(dict.fromkeys([*([BACKEND] if uses_qnn else []), *opened])),
        skels=tuple(skels),
    )
    plan = _plan(inputs, start, builder.check_loading(start))
    return replace(
        plan,
        files=builder.files,
        dsp_folder=builder.path("dsp"),
        programs={program.name: path},
        findings=(*plan.findings, *builder.findings),
    )


def audit(inputs: PlanInputs) -> Plan:
    """Check a folder that holds no known runtime: its programs, QNN libraries, skels and models."""
    target = inputs.target
    programs = [elf for elf in inputs.elves if elf.role is Role.PROGRAM and elf.machine != "hexagon"]
    names = {elf.source.name for elf in inputs.elves}
    has_qnn = any(elf.role in QNN_CHAIN for elf in inputs.elves)
    stated = stated_launch(inputs, programs)
    start = LaunchSpec(
        programs=tuple(elf.source.path for elf in programs),
        cwd=stated.cwd or inputs.folder.path,
        env=likely_env(inputs, stated),
        opens=(BACKEND, *(name for name in (SYSTEM, PREPARE) if name in names)) if has_qnn else (),
        skels=target.skels_to_open(_other_skels(inputs.package)),
    )
    target = target.running(programs[0]) if programs and not has_qnn else target
    load_check = check_loading(start, target, inputs.view, inputs.library_index)
    plan = _plan(inputs, start, load_check)
    assumed = check_script(inputs, stated, start, target, load_check)
    findings = (*plan.findings, *_check_models(inputs, load_check.qnn_backend), *assumed)
    return replace(plan, folder=inputs.folder.path, findings=findings)


def _add_code_of(builder: PlanBuilder, plan: Plan) -> None:
    at_hand = {found.source: found for found in builder.inputs.library_index.given}
    for file in plan.files:
        if isinstance(file.content, Source):
            found = at_hand.get(file.content) or identify(file.content)
            if isinstance(found, Elf):
                builder.add_elf(file.destination.removeprefix(f"{plan.folder}/"), found)


def _add_named(builder: PlanBuilder, named: NamedFiles) -> list[str]:
    """Place what the arguments name, and return the CPU's libraries among it.

    A name that matches no file is no fault: it may be of a library that the device has, or that the program writes.
    """
    for path, file in named.data.items():
        builder.add(path, file, writable=True)
    opened = []
    for name, given in named.libraries.items():
        if given and isinstance(found := identify(given), Elf):
            builder.add_elf(f"lib/{name}", found)
            opened += [name] if found.machine != "hexagon" else []
        elif given:
            builder.add(f"lib/{name}", given)
        elif name != BACKEND and builder.add_library("lib", name):
            opened.append(name)
    builder.add_arm_needs("lib")
    return opened


def _add_qnn(builder: PlanBuilder, asked: bool) -> bool:
    """Place a QNN set, and say whether that was done.

    Many programs can use QNN without having to, so it counts only when there is an SDK to take it from.
    """
    inputs, arch = builder.inputs, builder.target.arch
    can = asked or any(Mark.OPENS_QNN in elf.marks for elf in builder.elves)
    if not (can and arch and inputs.facts.has_htp and inputs.library_index.within(SearchScope.USUAL, BACKEND)):
        return False
    builder.target = inputs.target
    parts = [replace(part, required=part.name != SYSTEM) for part in core_parts(arch)]
    parts += [Part(name, "ARM", False) for name in _QNN_EXTRAS if builder.fitting(name, "ARM", SearchScope.GIVEN)]
    builder.add_qnn(parts, "lib", "dsp")
    builder.add_arm_needs("lib")
    return True


def _skels_named_in(strings: bytes, builder: PlanBuilder) -> list[str]:
    """Find the skels that a program opens. A stub holds its skel's URI, or if old, its interface's name."""
    at_hand = [elf.source.name for elf in _other_skels(builder.inputs.library_index.given)]
    named = _names(_SKEL_URI, strings)
    named += [name for name in at_hand if f"\0{name[3:].removesuffix('_skel.so')}\0".encode() in strings]
    names = list(dict.fromkeys(named or at_hand))
    # Of several it may open just one, as when there is one for each arch.
    return [name for name in names if builder.fitting(name, "DSP", SearchScope.GIVEN)] or names


def _check_models(inputs: PlanInputs, backend: Elf | None) -> list[Finding]:
    files = [file for path, file in inputs.folder.files(depth=4).items() if path.endswith((".bin", ".pte", ".gguf"))]
    DeviceFile.prefetch(files[:_MOST_MODELS])
    models = [identify(file) for file in files[:_MOST_MODELS]]
    contexts = [context for model in models for context in contexts_in(model)]
    broken = [not_the_model(model, "") for model in models if isinstance(model, Broken) and model.source.size]
    return [*broken, *check_contexts(contexts, (), inputs.facts, backend, None)]


def _plan(inputs: PlanInputs, start: LaunchSpec, load_check: LoadCheck) -> Plan:
    notes = inputs.unknown_arch("the skels were not checked against it") if start.skels or start.opens else []
    return Plan(
        setup=inputs.setup,
        facts=inputs.facts,
        backend=Backend.NPU,
        uses_qnn=BACKEND in start.opens,
        folder=start.cwd,
        env=start.env,
        tree=load_check.tree,
        findings=(*load_check.findings, *notes),
    )


def _other_skels(files: Iterable[object]) -> list[Elf]:
    """The skels that are not QNN's."""
    return [elf for elf in files if isinstance(elf, Elf) and elf.role is Role.SKEL and not elf.is_part_of_qnn]


def _names(pattern: re.Pattern[bytes], data: bytes) -> list[str]:
    return [name.decode() for name in dict.fromkeys(pattern.findall(data))]
