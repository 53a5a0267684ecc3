"""PowerServe's work folder: workspace.json, hparams.json, bin/, qnn_libs/ and a folder for each model.

PowerServe overwrites ADSP_LIBRARY_PATH with qnn_libs/, so the files of both sides have to share that folder.
"""

import json
import posixpath
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from workbench.artifacts.kinds import Elf, Mark, Role
from workbench.artifacts.source import HostFolder
from workbench.findings import Finding, Severity
from workbench.planning.audit.by_hand import check_script, stated_launch
from workbench.planning.builder import PlanBuilder, folder_name
from workbench.planning.inputs import PlanInputs, obstacle
from workbench.planning.loadcheck.check import LoadCheck, check_loading
from workbench.planning.loadcheck.loaders import LD_PATH, LaunchSpec
from workbench.planning.models import check_contexts, check_memory, least_minor, not_the_model
from workbench.planning.plan import Plan
from workbench.planning.qnn_set import BACKEND, SYSTEM, Part, core_parts
from workbench.runtimes.powerserve import POWERSERVE, build, conversion, hparams
from workbench.runtimes.powerserve import model as model_folder
from workbench.runtimes.powerserve.by_hand import LikelyLaunch
from workbench.runtimes.powerserve.folders import PowerServeModel, WorkFolder, identify_folder
from workbench.setups.location import OnDevice
from workbench.setups.setup import Backend, Setup

PROGRAMS = POWERSERVE.program_names
LIBS = "qnn_libs"

_OTHER_PROGRAMS = ("powerserve-perplexity-test", "powerserve-config-generator")
_FASTRPC = "/vendor/lib64/libcdsprpc.so"
_SYSTEM_PATH = ("/system/lib64", "/vendor/lib64")
"""In this order, by its README: libcdsprpc.so needs the system's libbinder.so, and not the vendor's."""
_CONFIG = "powerserve-config"


def find_programs(inputs: PlanInputs) -> dict[str, Elf]:
    """Find PowerServe's programs by their contents. A build's bin/ has them as `run` and `server`."""
    programs = [elf for elf in inputs.elves if elf.role is Role.PROGRAM and Mark.POWERSERVE in elf.marks]
    found = inputs.programs((f"powerserve-{e.source.name.removeprefix('powerserve-')}", e) for e in programs)
    if not found.keys() & PROGRAMS:
        renamed = (elf for name, elf in found.items() if name not in _OTHER_PROGRAMS)
        found = inputs.programs((_usual_name(elf), elf) for elf in renamed)
    return {name: found[name] for name in PROGRAMS if name in found}


def lay_out(inputs: PlanInputs) -> Plan:
    choices = _Choices(inputs)
    builder = PlanBuilder(inputs, choices.target)
    programs = {name: builder.add_elf(f"bin/{name}", elf) for name, elf in choices.programs.items()}
    if choices.loads_qnn and (arch := choices.target.arch):
        builder.add_qnn(_qnn_parts(arch), LIBS, LIBS, least_minor(choices.contexts))
    builder.add_arm_needs("lib")
    system = _SYSTEM_PATH if choices.on_npu and choices.target.os != "linux" else ()
    env = builder.environment(["lib", LIBS, *system], LIBS if choices.on_npu else None, overwrites_adsp=True)

    names = {role: _add_model(builder, role, model, choices.on_npu) for role, model in choices.models.items()}
    settings = hparams.merged(choices.folder.hparams if choices.folder else {}, inputs.setup)
    workspace = {"hparams_config": "hparams.json", "model_draft": ""} | names
    for name, contents in (("hparams.json", settings), ("workspace.json", workspace)):
        builder.add(name, f"{json.dumps(contents, indent=2)}\n".encode())

    start = choices.start(programs, builder.folder, builder.path(LIBS), env)
    plan = choices.plan(
        start,
        builder.check_loading(start),
        programs,
        [*builder.findings, *hparams.check(settings), *_ignored(inputs.setup)],
    )
    return replace(
        plan,
        files=builder.files,
        dsp_folder=builder.path(LIBS),
        model=builder.path(names.get("model_main", "model")),
        draft_model=builder.path(names["model_draft"]) if "model_draft" in names else None,
    )


def audit(inputs: PlanInputs) -> Plan:
    root, setup, found = inputs.folder.path, inputs.setup, find_programs(inputs)
    stated = stated_launch(inputs, found.values())
    launch = LikelyLaunch(inputs, stated, found)
    model = launch.model()
    if not setup.model and isinstance(model, PowerServeModel | WorkFolder):
        setup = replace(setup, model=OnDevice(model.folder.path))
    if launch.on_cpu and setup.backend is Backend.AUTO:
        setup = replace(setup, backend=Backend.CPU)
    choices = _Choices(replace(inputs, setup=setup, model=model))
    programs = {name: elf.source.path for name, elf in choices.programs.items()}
    libs = launch.lib_folder(f"{root}/{LIBS}") if choices.on_npu else f"{root}/{LIBS}"
    env = {LD_PATH: ":".join([f"{root}/lib", *_SYSTEM_PATH]), **stated.env}
    start = choices.start(programs, stated.cwd or posixpath.dirname(choices.main.source.path), libs, env)
    if choices.folder:
        findings = hparams.check(choices.folder.hparams)
    else:
        fix = "Make the work folder with `powerserve create`, or let Workbench stage it."
        findings = [Finding(_CONFIG, Severity.ERROR, "The folder has no workspace.json", (root,), fix)]
    load_check = check_loading(start, choices.target, inputs.view, inputs.library_index)
    findings += [*launch.assumptions, *check_script(inputs, stated, start, choices.target, load_check)]
    plan = choices.plan(start, load_check, programs, findings)
    return replace(plan, folder=root, dsp_folder=libs)


class _Choices:
    """The build, models and backend that were chosen for a setup."""

    def __init__(self, inputs: PlanInputs) -> None:
        self.inputs = inputs
        self.programs = find_programs(inputs)
        self.main = next(iter(self.programs.values()))
        given = inputs.model
        folder = given if isinstance(given, WorkFolder) else identify_folder(inputs.folder, inputs.by_hand)
        self.folder = folder if isinstance(folder, WorkFolder) else None
        main, builder = (given.main, given.draft) if isinstance(given, WorkFolder) else (given, None)
        self.named = {"model_main": main, "model_draft": inputs.draft_model or builder}
        self.models = {role: each for role, each in self.named.items() if isinstance(each, PowerServeModel)}
        self.backend, self.why = self._choose_backend()
        self.on_npu = self.backend is Backend.NPU
        if not self.on_npu and not inputs.draft_model:
            self.models.pop("model_draft", None)
        self.contexts = [context for model in self.models.values() for context in model.contexts]
        self.target = inputs.target if self.on_npu else inputs.target.running(self.main)
        if not self.target.arch and self.contexts:
            # On an unknown chip, the model's own arch is the only one that could work.
            self.target = replace(self.target, arch=self.contexts[0].hexagon_arch)
        self.loads_qnn = self.on_npu and bool(self.target.arch) and inputs.facts.has_htp is not False

    def _choose_backend(self) -> tuple[Backend, str]:
        if self.inputs.setup.backend is not Backend.AUTO:
            return self.inputs.setup.backend, "The setup asks for it."
        if Mark.OPENS_QNN not in self.main.marks:
            return Backend.CPU, "This PowerServe was built without QNN."
        if (model := self.models.get("model_main")) and not model.has_qnn and model.runs_on_cpu:
            return Backend.CPU, "The model was not converted for the NPU."
        # Even on a chip without one: its server loads QNN whatever it is told, so the CPU is no quiet way out.
        return Backend.NPU, "The build has QNN."

    def start(self, programs: Mapping[str, str], cwd: str, libs: str, env: Mapping[str, str]) -> LaunchSpec:
        return LaunchSpec(
            programs=tuple(programs.values()),
            cwd=cwd,
            env=env,
            opens=(f"{libs}/{BACKEND}", f"{libs}/{SYSTEM}", _FASTRPC) if self.loads_qnn else (),
            own_adsp_path=libs if self.on_npu else None,
            rebuild=build.cmake_line(self.inputs.facts, self.on_npu, self.inputs.setup.runtime),
        )

    def plan(
        self, start: LaunchSpec, load_check: LoadCheck, programs: Mapping[str, str], findings: list[Finding]
    ) -> Plan:
        facts = self.inputs.facts
        files = [model_folder.files_for(model, self.on_npu) for model in self.models.values()]
        weights = [sum(file.size for file in each.values()) for each in files]
        findings = [
            *self._check_backend(),
            *load_check.findings,
            *(build.check_for_npu(self.main, facts) if self.on_npu else ()),
            *findings,
            *self._check_models(load_check),
            *check_memory(sum(weights), 0, facts),
        ]
        return Plan(
            setup=self.inputs.setup,
            facts=facts,
            runtime=POWERSERVE,
            backend=self.backend,
            why=self.why,
            uses_qnn=self.on_npu,
            folder=start.cwd,
            env=start.env,
            programs=programs,
            artifact=self.models.get("model_main"),
            model_bytes=sum(weights[:1]),
            tree=load_check.tree,
            findings=tuple(findings),
        )

    def _check_backend(self) -> Iterator[Finding]:
        facts = self.inputs.facts
        if self.on_npu:
            ruled_out = obstacle(POWERSERVE.verdicts(facts)["powerserve"])
            assumed = self.target.arch and f"the model's own, {self.target.arch}, is assumed"
            yield from ruled_out or self.inputs.unknown_arch(assumed)
        elif self.backend is not Backend.CPU:
            title = f"PowerServe has no {self.backend} backend"
            yield Finding(_CONFIG, Severity.ERROR, title, (), "Use npu or cpu, or llama.cpp for the GPU.")

    def _check_models(self, load_check: LoadCheck) -> Iterator[Finding]:
        facts, given = self.inputs.facts, self.inputs.model
        for problem in self.folder.problems if self.folder else ():
            assert self.folder
            finding = model_folder.finding_for(problem, self.folder.folder.name, self.folder.folder.path)
            # With a model from elsewhere, staging loses only the work folder's settings.
            is_read = given is self.folder or (self.inputs.by_hand and problem.file.endswith(".json"))
            yield finding if is_read else replace(finding, severity=Severity.NOTE)
        if isinstance(given, WorkFolder) and not given.main and not given.problems:
            fix = "Set it to the model's folder, or give that folder as the model."
            yield Finding(_CONFIG, Severity.ERROR, "workspace.json names no model_main", (given.folder.path,), fix)
        for found in self.named.values():
            if found and not isinstance(found, PowerServeModel):
                wanted = "PowerServe takes a folder with model.json, vocab.gguf and ggml/"
                yield self._half_made(found) or not_the_model(found, wanted)
        for model in self.models.values():
            convert = conversion.command_for(model, facts)
            yield from model_folder.check(model, self.on_npu, convert)
            if self.loads_qnn:
                yield from check_contexts(model.contexts, model.hints, facts, load_check.qnn_backend, convert)
        yield from self._check_draft()

    def _half_made(self, found: object) -> Finding | None:
        """Recognise a folder that is on its way to being a model, and give the next command."""
        if isinstance(found, conversion.ConverterFolder):
            return conversion.next_step(found.folder, found, self.inputs.facts)
        path = self.inputs.setup.model
        if found is self.inputs.model and isinstance(path, Path):
            return conversion.next_step(HostFolder(path), None, self.inputs.facts)
        return None

    def _check_draft(self) -> Iterator[Finding]:
        main, draft = self.models.get("model_main"), self.models.get("model_draft")
        if draft and not self.on_npu:
            title = "PowerServe uses a draft model only on the NPU"
            yield Finding(_CONFIG, Severity.ERROR, title, (draft.folder.path,), "Leave the draft model out.")
        elif main and draft and main.model_id and main.model_id == draft.model_id:
            title = f"The model and its draft have the same model_id, {main.model_id}"
            evidence = ("PowerServe tells loaded models apart by that id",)
            yield Finding(_CONFIG, Severity.ERROR, title, evidence, "Change it in the model.json of one of them.")


def _ignored(setup: Setup) -> Iterator[Finding]:
    if setup.context:
        fix = "A model's context is in its model.json, or for the NPU, is fixed when it is converted."
        yield Finding(_CONFIG, Severity.NOTE, "PowerServe takes no context length, so the setup's is unused", (), fix)
    if setup.cpu_mask:
        yield Finding(_CONFIG, Severity.NOTE, "PowerServe takes no CPU mask, so the setup's is unused")


def _usual_name(program: Elf) -> str:
    """The usual name of a program that was renamed."""
    is_server = Mark.POWERSERVE_SERVER in program.marks or "server" in program.source.name.lower()
    return "powerserve-server" if is_server else "powerserve-run"


def _qnn_parts(arch: str) -> list[Part]:
    """The QNN files that `powerserve create` gathers. The last two are optional: no header names them."""
    extras = [f"libQnnHtp{arch.upper()}.so", *(["libQnnHexagonSkel_dspApp.so"] if arch == "v79" else [])]
    return [*core_parts(arch), *(Part(name, "DSP", required=False) for name in extras)]


def _add_model(builder: PlanBuilder, role: str, model: PowerServeModel, on_npu: bool) -> str:
    """Place a model's files in a folder of their own, and return that folder's name."""
    name = folder_name(model.folder.name) or "model"
    taken = {file.destination.removeprefix(f"{builder.folder}/").partition("/")[0] for file in builder.files}
    if name in taken | {"lib", LIBS}:
        name = f"{name}-{role.removeprefix('model_')}"
    for path, file in model_folder.files_for(model, on_npu).items():
        builder.add(f"{name}/{path}", model.recoded.get(path, file))
    return name
