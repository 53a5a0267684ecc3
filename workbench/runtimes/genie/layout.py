"""Genie on a device: its program in bin/, the CPU's libraries in lib/, the DSP's in dsp/, and the bundle/."""

import copy
import json
import posixpath
from collections.abc import Iterator
from dataclasses import replace

from workbench.artifacts.kinds import Elf
from workbench.artifacts.source import Source
from workbench.findings import Finding, Remedy, Severity, could_not_check
from workbench.inventory.facts import Facts
from workbench.inventory.verdicts import qnn_verdict
from workbench.planning.builder import PlanBuilder
from workbench.planning.inputs import PlanInputs, obstacle
from workbench.planning.library_index import SearchScope, closeness, folder_of
from workbench.planning.loadcheck.loaders import LaunchSpec
from workbench.planning.loadcheck.target import describe
from workbench.planning.models import check_contexts, check_memory, least_minor, not_the_model
from workbench.planning.plan import Plan
from workbench.planning.qnn_set import BACKEND, SYSTEM, Part, core_parts
from workbench.planning.wording import LIBS
from workbench.runtimes import fastrpc
from workbench.runtimes.genie import GENIE, getting
from workbench.runtimes.genie import config as configs
from workbench.runtimes.genie.bundle import GenieBundle, devices_in, read_bundle
from workbench.runtimes.genie.config import HTP, Fault, Json, section
from workbench.setups.location import OnDevice
from workbench.setups.setup import Backend, Setup

PROGRAM = GENIE.program_names[0]
BUNDLE = "bundle"
_LIBRARY, _EXTENSIONS = "libGenie.so", "libQnnHtpNetRunExtensions.so"


def lay_out(inputs: PlanInputs) -> Plan:
    facts, setup = inputs.facts, inputs.setup
    bundle = inputs.model if isinstance(inputs.model, GenieBundle) else None
    contexts = bundle.contexts if bundle else ()
    # On an unknown chip, the model's own arch is the only one that could work.
    arch = inputs.target.arch or next((context.hexagon_arch for context in contexts), None)
    builder = PlanBuilder(inputs, replace(inputs.target, arch=arch))
    opens = [_LIBRARY, BACKEND, SYSTEM, *([_EXTENSIONS] if bundle and bundle.backend_settings else [])]
    loads_qnn = bool(arch) and facts.has_htp is not False
    if arch and loads_qnn:
        parts = [*core_parts(arch), *(Part(name, "ARM") for name in opens if name not in (BACKEND, SYSTEM))]
        builder.add_qnn(parts, "lib", "dsp", least_minor(contexts))
    program = _choose_program(builder)
    programs = {PROGRAM: builder.add_elf(f"bin/{PROGRAM}", program)} if program else {}
    builder.add_arm_needs("lib")
    opens = [name for name in opens if not (program and name in program.needs)]
    start = LaunchSpec(
        programs=tuple(programs.values()),
        cwd=builder.path(BUNDLE),
        env=builder.environment(["lib"], "dsp"),
        opens=tuple(opens) if loads_qnn else (),
    )
    load_check = builder.check_loading(start)
    backend = load_check.qnn_backend

    findings = obstacle(qnn_verdict(facts)) or inputs.unknown_arch(arch and f"the model's own, {arch}, is assumed")
    findings += [] if program else [_no_program(inputs)]
    findings += [*load_check.findings, *builder.findings, *_check_setup(setup, bundle)]
    if bundle:
        findings += check_contexts(contexts, (), facts, backend, getting.bundle_command(facts))
        settings, faults = _check_on_device(bundle, facts)
        findings += (_finding(fault, bundle, setup, backend) for fault in faults)
        if backend and not configs.takes_token_limit(bundle.corrected, backend.sdk):
            title = "This Genie may be too old for a token limit, so answers run until the model ends them"
            findings.append(Finding("genie-tuning", Severity.NOTE, title, (), "Use QAIRT 2.40 or later."))
        findings += check_memory(bundle.size, 0, facts)
        for path, content in _contents(bundle, settings, setup.fix_config).items():
            builder.add(f"{BUNDLE}/{path}", content)
    elif inputs.model:
        findings.append(not_the_model(inputs.model, "Genie takes a bundle: the folder that has genie_config.json"))
    return Plan(
        setup=setup,
        facts=facts,
        runtime=GENIE,
        backend=Backend.NPU,
        why="A bundle is compiled for it.",
        uses_qnn=True,
        qnn_sdk=backend.sdk if backend else None,
        folder=builder.folder,
        dsp_folder=builder.path("dsp"),
        files=builder.files,
        env=start.env,
        programs=programs,
        model=builder.path(BUNDLE),
        artifact=bundle,
        model_bytes=sum(context.source.size for context in contexts),
        tree=load_check.tree,
        findings=tuple(findings),
    )


def audit(inputs: PlanInputs) -> Plan:
    """Check a folder that was staged by hand, with the bundle that is in it or that the setup names."""
    plan = replace(fastrpc.audit(inputs), runtime=GENIE)
    below = sorted({posixpath.dirname(path) for path in inputs.folder.files(depth=2) if path.endswith(".json")})
    folders = [inputs.model.folder] if isinstance(inputs.model, GenieBundle) else map(inputs.folder.child, below)
    if not (bundle := next(filter(None, (read_bundle(folder, in_place=True) for folder in folders)), None)):
        return plan
    setup = replace(inputs.setup, model=inputs.setup.model or OnDevice(bundle.folder.path), fix_config=False)
    backend = next((elf for elf in inputs.elves if elf.name == BACKEND), None)
    findings = check_in_place(bundle, inputs.facts, setup, backend)
    return replace(plan, setup=setup, artifact=bundle, findings=(*plan.findings, *findings))


def check_in_place(bundle: GenieBundle, facts: Facts, setup: Setup, qnn: Elf | None) -> list[Finding]:
    """Find the faults of a bundle that is run where it lies, so that nothing in it is corrected."""
    return [_finding(fault, bundle, setup, qnn) for fault in _check_on_device(bundle, facts)[1]]


def _choose_program(builder: PlanBuilder) -> Elf | None:
    """Choose genie-t2t-run: the runtime folder's, or else the SDK's for the same system as its libGenie.so."""
    if own := builder.inputs.programs((elf.source.name, elf) for elf in builder.inputs.elves).get(PROGRAM):
        return own
    library = next((elf for elf in builder.elves if elf.name == _LIBRARY), None)

    def merit(program: Elf) -> tuple[object, ...]:
        beside = library or program
        return closeness(program, beside), _last_folder(program) == _last_folder(beside)

    found = builder.fitting(PROGRAM, "ARM", SearchScope.GIVEN) or builder.fitting(PROGRAM, "ARM", SearchScope.USUAL)
    return max(found, key=merit, default=None)


def _last_folder(elf: Elf) -> str:
    """Name the folder that a file is in. In the SDK, that names its system, under both bin/ and lib/."""
    return posixpath.basename(folder_of(elf).replace("\\", "/").rstrip("/"))


def _no_program(inputs: PlanInputs) -> Finding:
    others = inputs.library_index.at(SearchScope.GIVEN, PROGRAM)
    return Finding(
        "no-runtime",
        Severity.ERROR,
        f"There is no {PROGRAM} for {inputs.target.wants('ARM')}",
        tuple(f"{found.source} is {describe(found)}" for found in others[:2]),
        f"It is in the QAIRT SDK's bin/. Add the SDK's whole folder, or its zip, to {LIBS}. {getting.WHERE_SDK_IS}",
    )


def _check_setup(setup: Setup, bundle: GenieBundle | None) -> Iterator[Finding]:
    if setup.backend not in (Backend.AUTO, Backend.NPU):
        title, remedy = f"Genie runs a bundle on the NPU, not on {setup.backend}", replace(setup, backend=Backend.NPU)
        fix = "For the CPU or GPU, use llama.cpp with a GGUF file."
        yield Finding("genie-backend", Severity.ERROR, title, (), fix, remedy=Remedy("Use the NPU", remedy))
    if bundle and (name := configs.backend_of(bundle.corrected)) != HTP:
        title = f"The bundle is for Genie's {name} backend, and Workbench stages only {HTP}, the NPU"
        yield Finding("genie-backend", Severity.ERROR, title, (), "Use `workbench exec`, or a bundle for the NPU.")
    if setup.draft_model:
        title, fix = "Genie takes no draft model from the setup", "Leave it out. A bundle's config chooses that."
        yield Finding("runtime-arguments", Severity.ERROR, title, (), fix)
    if setup.context:
        title = "A bundle's context length is fixed when it is exported, so the setup's is unused"
        yield Finding("genie-config", Severity.NOTE, title)
    if bundle and configs.has_several_engines(bundle.corrected):
        yield could_not_check("genie-config", "the config of a dialog that has several engines", (bundle.config_name,))
    if bundle and bundle.config and not bundle.template:
        title = "The bundle has no chat template, so questions are sent as they are"
        fix = "For an instruct model, put its tokenizer_config.json, from its Hugging Face page, in the bundle."
        yield Finding("no-chat-template", Severity.NOTE, title, (), fix)


def _check_on_device(bundle: GenieBundle, facts: Facts) -> tuple[dict[str, Json], list[Fault]]:
    """Return the bundle's QNN settings files as they should be for this device, and all its faults there."""
    # The chip's values are right only if the parts are for it. If they are not, that is the fault to report.
    parts_arch = next((context.hexagon_arch for context in bundle.contexts if context.hexagon_arch), None)
    arch, number = facts.htp_arch.value or parts_arch, facts.soc_model.value
    if not number or parts_arch not in (None, arch):
        arch, number = parts_arch or arch, next((context.soc_model for context in bundle.contexts), None)
    chip = {key: value for key, value in (("soc_model", number), ("dsp_arch", arch)) if value}
    spelt = ", ".join(f"{key} {json.dumps(value)}" for key, value in chip.items())

    settings, faults = {}, list(bundle.faults)
    for path, original in bundle.backend_settings.items():
        if original is None:
            settings[path] = {"devices": [chip], "memory": {"mem_type": "shared_buffer"}}
            what, fix = "it names a QNN settings file that the bundle lacks", f"Write {path}, with {spelt}."
            faults.append(Fault(bundle.config_name, what, fix, correction=f"{path} is written, with {spelt}"))
            continue
        settings[path] = copy.deepcopy(original)
        placeholder = next((fault for fault in faults if fault.file == path and fault.correction), None)
        for device in devices_in(settings[path]):
            wrong = {key: device[key] for key, value in chip.items() if device.get(key, value) != value}
            device |= {key: chip[key] for key in wrong}
            if wrong and not placeholder:
                written = ", ".join(f"{key} {json.dumps(value)[:40]}" for key, value in wrong.items())
                what, fix = f"it has {written}, where {spelt} is right", "Correct them."
                faults.append(Fault(path, what, fix, severity=Severity.WARNING, correction=f"it has {spelt}"))
        if placeholder:
            cured = replace(placeholder, fix=f"Write {spelt}.", correction=f"it has {spelt}")
            faults[faults.index(placeholder)] = cured if len(chip) == 2 else replace(placeholder, correction=None)
    return settings, list(dict.fromkeys([*faults, *_notes(bundle, facts)]))


def _notes(bundle: GenieBundle, facts: Facts) -> Iterator[Fault]:
    """Note the settings that do not stop a run, but explain busy cores or a hot phone."""

    def note(file: str, what: str, fix: str) -> Fault:
        return Fault(file, what, fix, cause="genie-tuning", severity=Severity.NOTE)

    htp = section(bundle.corrected, "dialog", "engine", "backend", HTP)
    if htp.get("poll") is True:
        what = "poll is true, so CPU cores stay busy while the NPU works"
        yield note(bundle.config_name, what, "That is no fallback to the CPU. Set it to false to save power.")
    cores = sum(len(cluster.cores) for cluster in facts.cpu_clusters.value or ())
    mask = str(htp.get("cpu-mask", "")).lower().removeprefix("0x")
    if cores and mask and set(mask) <= set("0123456789abcdef") and int(mask, 16) >> cores:
        what = f"cpu-mask 0x{mask[:20]} names cores beyond this device's {cores}"
        yield note(bundle.config_name, what, "Give the setup a CPU mask (--cpu-mask).")
    for path, settings in bundle.backend_settings.items():
        if any(value == "burst" for _, value in configs.walk(settings)):
            what = "perf_profile is burst, the fastest, which can overheat a phone in a long run"
            yield note(path, what, "For long runs, Qualcomm's own scripts use power_saver.")


def _finding(fault: Fault, bundle: GenieBundle, setup: Setup, qnn: Elf | None) -> Finding:
    where = (posixpath.join(bundle.folder.path, fault.file),)
    if fault.correction and setup.fix_config:
        evidence = (f"in the staged copy, {fault.correction}", "your own file is unchanged")
        return Finding("config-corrected", Severity.NOTE, f"Corrected {fault}", evidence)
    is_lenient = qnn and qnn.sdk and qnn.sdk[1] < fault.since_sdk
    finding = Finding(fault.cause, Severity.WARNING if is_lenient else fault.severity, str(fault), where, fault.fix)
    if not fault.correction:
        return finding
    remedy = Remedy("Stage a corrected config (--fix-config)", replace(setup, fix_config=True))
    return replace(finding, fix=f"{fault.fix} With --fix-config, Workbench corrects the staged copy.", remedy=remedy)


def _contents(bundle: GenieBundle, settings: dict[str, Json], corrected: bool) -> dict[str, Source | bytes]:
    """Return the files of the staged bundle/, by path: the user's own, except for corrected configs."""
    contents: dict[str, Source | bytes] = {**bundle.files, **bundle.recoded}
    if corrected:
        changed = {path: each for path, each in settings.items() if each != bundle.backend_settings[path]}
        if bundle.corrected != bundle.config:
            changed[bundle.config_name] = bundle.corrected
        contents |= {path: configs.encode(document) for path, document in changed.items()}
    return contents
