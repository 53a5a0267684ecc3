"""llama.cpp on a device: programs in bin/, the CPU's libraries in lib/, the DSP's in dsp/, and models/."""

import posixpath
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import pairwise

from workbench.artifacts.identify import is_script
from workbench.artifacts.kinds import Artifact, Elf, Gguf, Role
from workbench.artifacts.models import identify_whole
from workbench.artifacts.source import DeviceFile, Source
from workbench.findings import Finding, Severity, could_not_check
from workbench.planning.audit.by_hand import StatedLaunch, check_script, likely_env, stated_launch
from workbench.planning.builder import PlanBuilder
from workbench.planning.inputs import Absent, PlanInputs
from workbench.planning.library_index import SearchScope, closeness
from workbench.planning.loadcheck.check import LoadCheck, check_loading
from workbench.planning.loadcheck.loaders import LD_PATH, LaunchSpec
from workbench.planning.loadcheck.target import Target
from workbench.planning.models import check_memory, not_the_model
from workbench.planning.plan import Plan
from workbench.planning.qnn_set import BACKEND
from workbench.planning.wording import listed
from workbench.runtimes.llamacpp import LLAMA_CPP, backends, fork
from workbench.runtimes.llamacpp.arguments import context_bytes
from workbench.runtimes.llamacpp.backends import Package
from workbench.runtimes.llamacpp.launcher import has_server
from workbench.setups.location import OnDevice
from workbench.setups.setup import Backend
from workbench.staging.remote import inside

PROGRAMS = LLAMA_CPP.program_names

_DEVICE_FLAGS = ("--device", "-dev")
_DEVICES = {"none": Backend.CPU, "HTP": Backend.NPU, "GPUOpenCL": Backend.OPENCL, "Vulkan": Backend.VULKAN}
_CHOSEN_APART = (Role.QNN_BACKEND, Role.QNN_SYSTEM, Role.QNN_STUB, Role.QNN_PREPARE, Role.FASTRPC)


def find_programs(inputs: PlanInputs) -> dict[str, Elf | Source]:
    """Find llama.cpp's programs by their names. A script may stand in a program's place."""
    elves = inputs.programs((elf.source.name, elf) for elf in inputs.elves if elf.role is Role.PROGRAM)
    others = (file for file in inputs.nearby_files if file.name in PROGRAMS and file.name not in elves)
    found: dict[str, Elf | Source] = {**elves, **{file.name: file for file in others if is_script(file)}}
    return {name: found[name] for name in PROGRAMS if name in found}


def lay_out(inputs: PlanInputs) -> Plan:
    build = _Build(inputs, inputs.model)
    builder = PlanBuilder(inputs, build.target)
    programs = {name: builder.add_elf(f"bin/{name}", elf) for name, elf in build.programs.items()}
    scripts = {name: builder.add(f"bin/{name}", file, executable=True) for name, file in build.scripts.items()}
    unused = backends.unused_parts(build.package, build.backend, inputs.setup.args)
    left_out = [name for name in build.plugins if name.removeprefix("libggml-").removesuffix(".so") in unused]
    # ggml looks for the backends that it opens by itself beside the program, and not on LD_LIBRARY_PATH.
    paths = {
        name: builder.add_elf(f"{'bin' if name in build.plugins else 'lib'}/{name}", elf)
        for name, elf in build.libraries.items()
        if name not in left_out
    }
    uses_hexagon = build.package.has("hexagon") and "hexagon" not in unused and not build.uses_qnn
    defaults = {}
    if build.uses_qnn:
        fork.add_libraries(builder)
    elif uses_hexagon:
        _add_skels(builder, build.package)
        defaults["GGML_HEXAGON_LIBHTP_DIR"] = builder.path("dsp")
        defaults |= backends.one_session(build.package, inputs.setup.env)
    if build.package.has("opencl") and "libggml-opencl.so" not in left_out:
        # By default, compiled kernels are kept outside Workbench's folder. Here all setups share them.
        defaults["GGML_OPENCL_KERNEL_CACHE_DIR"] = posixpath.normpath(builder.path("../../opencl-kernels"))
    builder.add_arm_needs("lib")
    env = defaults | builder.environment(["lib"], "dsp" if uses_hexagon or build.uses_qnn else None, build.uses_qnn)
    # These beat the setup's own variables, which were meant for a run on that backend.
    env |= backends.switched_off([part for part in unused if f"libggml-{part}.so" not in left_out])
    model = _add_model(builder, "models", inputs.model)
    draft_model = _add_model(builder, "models/draft", inputs.draft_model) if inputs.draft_model else None
    start = build.start(programs, paths, builder.folder, env)
    plan = build.plan(start, builder.check_loading(start), programs | scripts, builder.findings)
    return replace(plan, files=builder.files, dsp_folder=builder.path("dsp"), model=model, draft_model=draft_model)


def audit(inputs: PlanInputs) -> Plan:
    stated = stated_launch(inputs, find_programs(inputs).values())
    path = stated.path("-m", "--model")
    named = inputs.setup.model or (OnDevice(path) if path else None)
    models = [inputs.open_model(named)] if named else _models_in(inputs)
    build = _Build(inputs, next(iter(models), None), stated)
    programs = {name: elf.source.path for name, elf in build.programs.items()}
    paths = {name: elf.source.path for name, elf in build.libraries.items()}
    env = likely_env(inputs, stated, build.uses_qnn)
    start = build.start(programs, paths, stated.cwd or inputs.folder.path, env)
    # Beside a whole model, a broken one may never be opened.
    others = [replace(finding, severity=Severity.WARNING) for model in models[1:] for finding in _check_model(model)]
    load_check = check_loading(start, build.target, inputs.view, inputs.library_index)
    others += check_script(inputs, stated, start, build.target, load_check)
    plan = build.plan(start, load_check, programs, others)
    model = named or (OnDevice(build.gguf.source.path) if build.gguf else None)
    return replace(plan, folder=inputs.folder.path, setup=replace(inputs.setup, model=model))


class _Build:
    """A package, with the backend that it is to use."""

    def __init__(self, inputs: PlanInputs, model: Artifact | Absent | None, stated: StatedLaunch | None = None) -> None:
        self.inputs = inputs
        self.model = model
        self.gguf = model if isinstance(model, Gguf) else None
        found = find_programs(inputs)
        self.programs = {name: each for name, each in found.items() if isinstance(each, Elf)}
        self.scripts = {name: each for name, each in found.items() if isinstance(each, Source)}
        main = next(iter(self.programs.values()), None)
        self.libraries = _without_spares(_libraries_for(main, inputs), self.programs.values())
        arm_side = [*self.programs.values(), *self.libraries.values()]
        needed = {name for elf in arm_side for name in elf.needs}
        self.plugins = [
            name
            for name, elf in self.libraries.items()
            if name.startswith("libggml-") and name.endswith(".so") and not needed & {name, elf.name}
        ]
        skels = [found for found in inputs.library_index.given if isinstance(found, Elf) and found.machine == "hexagon"]
        self.package = Package(
            [*arm_side, *skels], inputs.facts, bool(self.scripts), inputs.setup.env.get("GGML_HEXAGON_ARCH")
        )
        self.backend, self.why = self._choose_backend(stated)
        self.on_npu = self.backend is Backend.NPU and self.package.has(self.package.part_for(Backend.NPU))
        self.uses_qnn = self.on_npu and self.package.is_qnn_fork
        self.target = inputs.target.running(main) if main and not self.uses_qnn else inputs.target

    def _choose_backend(self, stated: StatedLaunch | None) -> tuple[Backend, str]:
        inputs, package = self.inputs, self.package
        if inputs.setup.backend is not Backend.AUTO:
            return inputs.setup.backend, "The setup asks for it."
        typed = [value for flag, value in pairwise(inputs.setup.args) if flag in _DEVICE_FLAGS]
        device = typed[-1] if typed else stated and stated.option(*_DEVICE_FLAGS)
        for prefix, backend in _DEVICES.items():
            if device and device.startswith(prefix):
                return backend, "Its --device asks for it."
        if inputs.by_hand and package.has(package.part_for(Backend.NPU)):
            return Backend.NPU, "The folder holds an NPU backend."
        has_qnn_set = package.is_qnn_fork and bool(inputs.library_index.within(SearchScope.DEVICE, BACKEND))
        return backends.choose(package, self.gguf, has_qnn_set)

    def start(
        self, programs: Mapping[str, str], paths: Mapping[str, str], cwd: str, env: Mapping[str, str]
    ) -> LaunchSpec:
        prefixes = ("libggml-cpu", f"libggml-{self.package.part_for(self.backend)}")
        plugins = tuple(paths[name] for name in self.plugins if name.startswith(prefixes))
        is_quantised = not self.gguf or bool(self.gguf.tensor_types.keys() - {"F32", "F16", "BF16"})
        on_cpu = self.backend is Backend.CPU and is_quantised
        start = LaunchSpec(programs=tuple(programs.values()), cwd=cwd, env=env, opens=plugins, uses_cpu_kernels=on_cpu)
        if not (self.on_npu and self.inputs.facts.has_htp and self.package.skel_name):
            return start
        if self.uses_qnn:
            return fork.start(start, self.target)
        return replace(start, opens=(*plugins, "libcdsprpc.so"), skels=(self.package.skel_name,))

    def plan(
        self, start: LaunchSpec, load_check: LoadCheck, programs: Mapping[str, str], findings: list[Finding]
    ) -> Plan:
        inputs = self.inputs
        models = [model for model in (self.model, inputs.draft_model) if model]
        findings = [
            *backends.check(self.package, self.backend, self.gguf),
            *map(self._about_unused_driver, load_check.findings),
            *findings,
            *(finding for model in models for finding in _check_model(model)),
            *self._check_memory([model for model in models if isinstance(model, Gguf)]),
        ]
        if inputs.draft_model and not has_server(programs):
            title = "A draft model needs llama-server, which this build lacks"
            fix = "Build that target too, or leave the draft model out."
            findings.append(Finding("runtime-arguments", Severity.ERROR, title, (f"it has {listed(programs)}",), fix))
        if self.scripts:
            what = f"what is started by {listed(self.scripts)}"
            evidence = tuple(f"{file} is a script" for file in self.scripts.values())
            findings.append(could_not_check("host-library-missing", what, evidence))
        if self.on_npu:
            is_staged = not (self.uses_qnn or inputs.by_hand)
            findings += inputs.unknown_arch("every skel is staged, for llama.cpp to choose" if is_staged else None)
        if self.uses_qnn:
            findings += fork.strays(inputs.view, load_check, start.cwd)
        elif self.on_npu and "/vendor/lib64" in map(posixpath.normpath, start.env[LD_PATH].split(":")):
            title = f"With /vendor/lib64 on {LD_PATH}, the NPU session is reported not to open"
            evidence = (f"{LD_PATH}={start.env[LD_PATH]}", "llama.cpp issue 27677")
            fix = "Leave it off. The linker finds the vendor's libraries by itself."
            findings.append(Finding("skel-load-failed", Severity.WARNING, title, evidence, fix))
        return Plan(
            setup=inputs.setup,
            facts=inputs.facts,
            runtime=LLAMA_CPP,
            backend=self.backend,
            why=self.why,
            uses_qnn=self.uses_qnn,
            folder=start.cwd,
            env=start.env,
            programs=programs,
            artifact=self.gguf,
            draft_artifact=inputs.draft_model if isinstance(inputs.draft_model, Gguf) else None,
            model_bytes=self.gguf.size if self.gguf else 0,
            tree=load_check.tree,
            findings=tuple(findings),
        )

    def _about_unused_driver(self, finding: Finding) -> Finding:
        """Explain why the lack of OpenCL stops a run that does not use it, and offer a build that starts."""
        if finding.cause != "opencl-not-found" or self.backend is Backend.OPENCL:
            return finding
        fix = (
            f"This build is linked to its OpenCL backend, so it needs the GPU's driver even to run on "
            f"{self.backend.place}. Build it with -DGGML_OPENCL=OFF, or take a ready build that starts on this "
            "device: --runtime release:latest."
        )
        return replace(finding, fix=fix)

    def _check_memory(self, models: list[Gguf]) -> list[Finding]:
        cache = sum(context_bytes(model, self.inputs.setup) for model in models)
        return check_memory(sum(model.size for model in models), cache, self.inputs.facts)


def _libraries_for(main: Elf | None, inputs: PlanInputs) -> dict[str, Elf]:
    """The package's libraries for the program's machine. Of two with one name, the nearer one is taken."""
    target = Target(main.machine, main.os, None) if main else inputs.target
    nearest_last = sorted(inputs.elves, key=lambda elf: closeness(elf, main or elf))
    libraries = (elf for elf in nearest_last if elf.role not in (Role.PROGRAM, *_CHOSEN_APART))
    return {elf.source.name: elf for elf in libraries if target.takes(elf, "ARM")}


def _without_spares(libraries: dict[str, Elf], programs: Iterable[Elf]) -> dict[str, Elf]:
    """Leave out what no program will open: other names of one library, and the code of tools that are not staged.

    In recent builds each program is a small launcher, and its code is in lib<program>-impl.so.
    """
    reached: set[str] = set()
    queue = [name for program in programs for name in program.needs]
    for name in queue:
        if name in libraries and name not in reached:
            reached.add(name)
            queue += libraries[name].needs
    if not reached:
        return libraries

    def is_spare(name: str, elf: Elf) -> bool:
        return name not in reached and (name.endswith("-impl.so") or elf.name in reached)

    return {name: elf for name, elf in libraries.items() if not is_spare(name, elf)}


def _add_skels(builder: PlanBuilder, package: Package) -> None:
    """Add this chip's DSP library. If its arch is unknown, add all of them, for llama.cpp to choose from."""
    if package.facts.has_htp is not False:
        every_skel = [elf.name for elf in package.files if elf.role is Role.GGML_SKEL]
        for name in [package.skel_name] if package.skel_name else every_skel:
            builder.add_skel("dsp", name)


def _add_model(builder: PlanBuilder, folder: str, model: Artifact | Absent | None) -> str:
    """Place a model's files, even broken ones for --force, and return the path to load."""
    source = getattr(model, "source", None)
    if source is None:
        named = builder.inputs.setup.model
        return named.path if isinstance(named, OnDevice) else str(named or "")
    # One in Workbench's own folder is linked to, which keeps `clean` from taking it for unused.
    if isinstance(source, DeviceFile) and not inside(source.path, builder.inputs.root):
        return source.path
    parts = model.parts if isinstance(model, Gguf) else (source,)
    first, *_ = [builder.add(f"{folder}/{part.name}", part) for part in parts]
    return first


def _check_model(model: Artifact | Absent) -> Iterator[Finding]:
    if not isinstance(model, Gguf):
        yield not_the_model(model, "llama.cpp takes a GGUF file")
    elif not model.whole:
        title = f"The model has only {len(model.parts)} of its {model.split_count} parts"
        evidence = (f"not beside {model.source}: {listed(model.missing)}",)
        yield Finding("model-file-invalid", Severity.ERROR, title, evidence, "Put all of them in one folder.")
    elif not model.tensors:
        title = f"{model.source.name} holds no weights"
        yield Finding("model-file-invalid", Severity.ERROR, title, (str(model.source),), "Give the model itself.")


def _models_in(inputs: PlanInputs) -> list[Artifact | Absent]:
    """Find the GGUF models in a folder, usable ones first, without the "._name" files that macOS leaves."""
    everything = inputs.folder.files(depth=3).values()
    files = [file for file in everything if file.name.lower().endswith(".gguf") and not file.name.startswith("._")]
    DeviceFile.prefetch(files)
    models = {model.source: model for model in map(identify_whole, files)}.values()
    return sorted(models, key=lambda model: any(_check_model(model)))
