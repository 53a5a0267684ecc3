"""Checks a folder or an APK on this computer that is meant for any runtime, such as ExecuTorch or ONNX Runtime.

Nothing in it is replaced by a better copy from elsewhere: the question is whether it would work as it is.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from workbench.artifacts.cache import Found
from workbench.artifacts.identify import identify
from workbench.artifacts.inspect import inspect
from workbench.artifacts.kinds import (
    QNN_CHAIN,
    Broken,
    Elf,
    ExecuTorchModel,
    Mark,
    ModelFolder,
    Role,
    WindowsBinary,
    contexts_in,
)
from workbench.artifacts.scan import scan
from workbench.artifacts.source import HostFile
from workbench.doctor.planner import Planner, is_named_as_program
from workbench.errors import BadInput
from workbench.findings import Finding, Severity, has_error
from workbench.job import Job
from workbench.planning.builder import PlanBuilder
from workbench.planning.library_index import LibraryIndex, closeness
from workbench.planning.loadcheck.check import check_loading
from workbench.planning.loadcheck.loaders import LaunchSpec
from workbench.planning.loadcheck.target import Target, arch_number
from workbench.planning.models import check_contexts, not_the_model
from workbench.planning.plan import Dependency, Plan, Side
from workbench.planning.qnn_set import BACKEND, SYSTEM
from workbench.runtimes.registry import RUNTIMES, read_model
from workbench.setups.setup import Backend, Setup
from workbench.text import counted

_FOLDERS: dict[Side, str] = {"ARM": "lib", "DSP": "dsp"}


def places_to_check(path: Path | None, setup: Setup) -> list[Path]:
    """The folders and files of a deployment. Empty if the setup is for one of Workbench's own runtimes."""
    places = [place for place in (path, setup.runtime, setup.model, *setup.libs) if isinstance(place, Path)]
    if path:
        return places
    if isinstance(setup.model, Path):
        return places if setup.model.is_file() and isinstance(identify(HostFile(setup.model)), ExecuTorchModel) else []
    if setup.model or not places:
        return []
    if not setup.runtime:
        return places
    elves = scan([setup.runtime], Job()) if isinstance(setup.runtime, Path) else []
    is_foreign = not any(is_named_as_program(elf.source.name) for elf in elves)
    return places if is_foreign and any(elf.role in QNN_CHAIN for elf in elves) else []


def check_deployment(planner: Planner, places: Sequence[Path], setup: Setup, job: Job) -> Plan:
    """Check that the backend, stub, skel, libc++ and models in `places` agree with each other and with the chip."""
    held = [found for place in places for found in inspect(place, job, read_model, open_models=True)]
    binaries = [found for found in held if isinstance(found, Elf | WindowsBinary | Broken)]
    contexts = [context for found in held for context in contexts_in(found)]
    broken = [not_the_model(found, "") for found in binaries if _is_broken_model(found)]
    inputs = planner.gather(replace(setup, runtime=None, model=None, libs=()), package=binaries)
    elves, target = inputs.elves, inputs.target
    has_qnn = any(elf.role in QNN_CHAIN for elf in elves)
    skels = target.skels_to_open(
        [elf for elf in elves if elf.role in (Role.SKEL, Role.GGML_SKEL) and not elf.is_part_of_qnn]
    )
    if not (has_qnn or skels or contexts or broken):
        raise BadInput(
            f"{places[0]} holds nothing for the NPU: no QNN library, skel or compiled model",
            "`workbench inspect` lists what it does hold.",
        )

    builder = PlanBuilder(inputs, target)
    placed = {builder.path(path): found for path, found in _arrange(inputs.package, target).items()}
    for_cpu = {path: found for path, found in placed.items() if path.startswith(builder.path("lib/"))}
    usable = {path: elf for path, elf in for_cpu.items() if isinstance(elf, Elf) and target.takes(elf, "ARM")}
    users = [path for path, elf in usable.items() if Mark.OPENS_QNN in elf.marks and elf.role is Role.LIBRARY]
    qnn = [BACKEND, *([SYSTEM] if builder.path(f"lib/{SYSTEM}") in placed else [])] if has_qnn else []
    spec = LaunchSpec(
        programs=tuple(path for path, elf in usable.items() if elf.role is Role.PROGRAM),
        cwd=builder.folder,
        env=builder.environment(["lib"], "dsp"),
        opens=(*qnn, *(path.rpartition("/")[2] for path in users)),
        skels=skels,
    )
    view = inputs.view.after_staging(builder.folder, placed)
    loading = check_loading(spec, target, view, LibraryIndex(inputs.package, list, view, ()))
    findings = [*broken, *loading.findings, *check_contexts(contexts, (), inputs.facts, loading.qnn_backend, None)]
    for model in (found for found in held if isinstance(found, ModelFolder)):
        as_it_is = replace(setup, model=Path(model.folder.path), fix_config=False)
        for runtime in (runtime for runtime in RUNTIMES if model.kind in runtime.model_kinds):
            findings += runtime.check_model(model, inputs.facts, as_it_is, loading.qnn_backend)
    findings += [] if has_error(loading.findings) else _absent_from_set(loading.tree)
    findings += inputs.unknown_arch("the skels and models were not checked against it")
    if inputs.facts.has_htp is False:
        title = f"{inputs.facts.soc.value or 'This chip'} has no NPU that QNN can use"
        findings = [Finding("soc-unsupported", Severity.ERROR, title, (inputs.facts.htp_arch.source,))]
    models = counted(len(contexts), "compiled model part") if contexts else "no .pte file or context binary"
    plan = Plan(
        setup=setup,
        facts=inputs.facts,
        runtime=None,
        backend=Backend.NPU,
        why=f"Checked as it is, with {models}.",
        uses_qnn=has_qnn,
        folder=", ".join(map(str, places)),
        tree=loading.tree,
        findings=tuple(findings),
    )
    return planner.finish(plan)


def _absent_from_set(tree: Sequence[Dependency]) -> list[Finding]:
    """Find QNN libraries that only a folder of the device's, which could not be read, might supply.

    The device's own would be of another build, so that is no reason for doubt.
    """
    fix = "Copy it from the SDK that the other QNN libraries came from."
    return [
        Finding("stub-load-failed", Severity.ERROR, f"{node.name} is missing", fix=fix)
        for node in tree
        if node.name.startswith("libQnn") and node.side == "ARM" and not node.path
    ]


def _is_broken_model(found: Found) -> bool:
    return isinstance(found, Broken) and found.source.size > 0 and found.source.name.endswith((".bin", ".pte"))


def _arrange(files: Sequence[Found], target: Target) -> dict[str, Found]:
    """Choose what each loader would find under each name, as Android chooses among an APK's ABIs.

    Where no file of a name fits either loader, both find the one that does not.
    """
    by_name: defaultdict[str, list[Found]] = defaultdict(list)
    for found in files:
        by_name[found.source.name].append(found)
    backends = [elf for elf in by_name.get(BACKEND, ()) if isinstance(elf, Elf) and target.takes(elf, "ARM")]
    backend = max(backends, key=lambda elf: elf.sdk or (), default=None)
    arranged: dict[str, Found] = {}
    for name, namesakes in by_name.items():
        for side, folder in _FOLDERS.items():
            fitting = [found for found in namesakes if target.takes(found, side, name)] or namesakes
            arranged[f"{folder}/{name}"] = max(fitting, key=lambda found: _likeness(found, backend or found))
    return arranged


def _likeness(found: Found, backend: Found) -> tuple[object, ...]:
    same_build = isinstance(found, Elf) and isinstance(backend, Elf) and found.build_id == backend.build_id
    return same_build, closeness(found, backend), arch_number(found.arch) if isinstance(found, Elf) else 0
