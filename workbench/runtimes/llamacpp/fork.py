"""The QNN fork of llama.cpp, which looks in /data/local/tmp first and overwrites ADSP_LIBRARY_PATH."""

from dataclasses import replace

from workbench.artifacts.kinds import Elf, Role
from workbench.findings import Finding, Severity
from workbench.planning.builder import PlanBuilder
from workbench.planning.loadcheck.check import LoadCheck
from workbench.planning.loadcheck.device_view import DeviceView
from workbench.planning.loadcheck.loaders import LaunchSpec, vendor_dsp_folders
from workbench.planning.loadcheck.target import Target, describe
from workbench.planning.qnn_set import BACKEND, PREPARE, SYSTEM, Part, core_parts
from workbench.text import counted

FIXED_FOLDER = "/data/local/tmp"


def add_libraries(builder: PlanBuilder) -> None:
    """Place the QNN libraries, with the prepare library, since the fork compiles its graphs on the device."""
    arch = builder.target.arch
    if arch and builder.inputs.facts.has_htp:
        builder.add_qnn([*core_parts(arch), Part(PREPARE, "ARM")], "lib", "dsp")
    for elf in builder.inputs.elves:
        if elf.role is Role.SKEL and elf.arch == arch:
            builder.add_skel("dsp", elf.source.name, elf)


def start(plain: LaunchSpec, target: Target) -> LaunchSpec:
    return replace(
        plain,
        opens=(*plain.opens, SYSTEM, BACKEND, PREPARE),
        opens_first_in=FIXED_FOLDER,
        own_adsp_path=";".join([FIXED_FOLDER, *vendor_dsp_folders(target)]),
    )


def strays(view: DeviceView, load_check: LoadCheck, cwd: str) -> list[Finding]:
    names = [name for name in view.names(FIXED_FOLDER) if name.startswith("libQnn") and name.endswith(".so")]
    if not names or cwd == FIXED_FOLDER:
        return []
    files = view.read(f"{FIXED_FOLDER}/{name}" for name in names)
    builds = {path: found.build_id for path, found in files.items() if isinstance(found, Elf) and found.build_id}
    ours = load_check.qnn_backend and load_check.qnn_backend.build_id
    is_told = any(finding.cause == "stub-skel-mismatch" for finding in load_check.findings)
    is_mixed = any(build != ours for build in builds.values())
    move = f"cd {FIXED_FOLDER} && mkdir -p qnn-set-aside && mv libQnn*.so qnn-set-aside/"
    return [
        Finding(
            "stub-skel-mismatch",
            Severity.WARNING if is_mixed and not is_told else Severity.NOTE,
            f"{FIXED_FOLDER} holds {counted(len(names), 'QNN file')}, and this llama.cpp looks there first",
            tuple(f"{builds.get(path) or describe(found)}  {path}" for path, found in files.items()),
            "Move them aside, unless another program needs them. Workbench does not touch them.",
            view.shell_command(move),
        )
    ]
