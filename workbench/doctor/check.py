"""Will it load? These checks only read the device, and run none of the user's programs."""

import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from workbench.artifacts.cache import Found
from workbench.artifacts.identify import identify, is_script
from workbench.artifacts.kinds import Broken, Elf, Flaw, Role, WindowsBinary
from workbench.artifacts.scan import host_file, identify_all
from workbench.artifacts.source import DeviceFile, HostFolder, Source
from workbench.device import linux
from workbench.device.channel import HOME_VARIABLE
from workbench.device.protocol import Device
from workbench.device.requests import Reason, Refused, Stat
from workbench.doctor.planner import Planner, is_named_as_program
from workbench.doctor.remedies import with_remedies
from workbench.errors import BadInput
from workbench.findings import Finding, Remedy, Severity, faults, worst_first
from workbench.job import Job
from workbench.planning.loadcheck.loaders import SEARCH_PATHS
from workbench.planning.loadcheck.target import describe
from workbench.planning.named_files import find_named_files
from workbench.planning.plan import DevicePath, Plan
from workbench.planning.wording import listed
from workbench.runtimes import fastrpc
from workbench.runtimes.registry import RUNTIMES, runtime_for
from workbench.setups.location import OnDevice
from workbench.setups.setup import Setup
from workbench.staging.transfer import check_free_space, pending


def check(device: Device, setup: Setup, job: Job) -> Plan:
    """Plan a setup, find all that is wrong with it, and offer fixes. Raises BadInput if it has no runtime."""
    planner = _planner(device, job)
    return _against_the_disk(device, with_remedies(planner.plan(setup), planner), job)


def check_places(device: Device, places: Sequence[Path], setup: Setup, job: Job) -> Plan:
    """Check a deployment on this computer, for any runtime, against a device."""
    from workbench.doctor.deployment import check_deployment

    return check_deployment(_planner(device, job), places, setup, job)


def check_program(
    device: Device,
    program: Path,
    libs: Iterable[Path],
    job: Job,
    env: Mapping[str, str] | None = None,
    htp_arch: str | None = None,
    args: Sequence[str] = (),
) -> Plan:
    """Plan and check any FastRPC program, with the libraries and skels in `libs` or beside it."""
    file = host_file(program)
    found = identify(file)
    if isinstance(found, Elf) and (found.role is not Role.PROGRAM or found.machine == "hexagon"):
        raise BadInput(f"{program} is a library, not a program", "Give the program, and its libraries with --libs.")
    if not isinstance(found, Elf) and not is_script(file):
        what = describe(found) if isinstance(found, Broken | WindowsBinary) else "not a program"
        raise BadInput(f"{program} is {what}", "Give a program for the device, or a script that starts with #!/bin/sh.")
    named = find_named_files(args, Path.cwd())
    setup = Setup(runtime=program.absolute(), libs=tuple(libs), env=env or {}, htp_arch=htp_arch, args=named.arguments)
    planner = _planner(device, job)
    folders = dict.fromkeys(Path(each.path).parent for each in (file, *named.libraries.values()) if each)
    beside = [each for folder in folders for each in HostFolder(folder).files().values() if ".so" in each.name]
    package, runtime_plan = identify_all([file, *beside], job), None
    # llama-quantize is as much a part of its package as llama-cli is.
    families = {name.partition("-")[0] for runtime in RUNTIMES for name in runtime.program_names}
    in_family = isinstance(found, Elf) and file.name.partition("-")[0] in families
    if in_family and (runtime := runtime_for(inputs := planner.gather(setup))):
        package, runtime_plan = [*package, *inputs.package], runtime.lay_out(inputs)
    plan = fastrpc.lay_out(planner.gather(setup, package), file, named, runtime_plan)
    plan = replace(plan, findings=(*_missing_interpreter(device, file), *plan.findings))
    return _against_the_disk(device, planner.finish(plan), job)


def audit(device: Device, folder: str, job: Job, **fields: Any) -> Plan:
    """Check a folder that someone staged by hand, where it lies. `fields` are Setup's, such as libs and env.

    Where a corrected copy would be free of a fault, its finding's remedy is the setup for that copy.
    """
    folder = posixpath.normpath(posixpath.join(posixpath.dirname(device.root), folder.removeprefix("device:")))
    setup = Setup(**{**fields, "runtime": OnDevice(folder)})
    planner = _planner(device, job)
    inputs = replace(planner.gather(replace(setup, libs=())), by_hand=True)
    if not inputs.package:
        raise BadInput(f"{folder} on the device holds no programs or libraries", "Give the folder that you staged.")
    runtime = runtime_for(inputs)
    plan = (runtime and runtime.audit(inputs)) or fastrpc.audit(inputs)
    findings = (*_not_executable(device, plan, inputs.elves), *_broken_programs(plan, inputs.package), *plan.findings)
    plan = planner.finish(replace(plan, findings=findings))
    if not (plan.runtime and plan.setup.model and faults(plan.findings)):
        return plan
    env = {name: value for name, value in setup.env.items() if name not in SEARCH_PATHS}
    corrected = replace(plan.setup, name=None, libs=setup.libs, env=env)
    left = {finding.cause for finding in faults(planner.plan(corrected).findings)}
    remedy = Remedy("Stage a corrected copy", corrected)
    cured = [finding for finding in faults(plan.findings) if finding.cause not in left]
    return replace(plan, findings=tuple(replace(f, remedy=remedy) if f in cured else f for f in plan.findings))


def _planner(device: Device, job: Job) -> Planner:
    job.report("Asking the device what it is")
    return Planner.for_device(device, job)


def _against_the_disk(device: Device, plan: Plan, job: Job) -> Plan:
    """Check that the files which the device lacks would fit on it, and could be run there."""
    linked = [file.content.path for file in plan.files if isinstance(file.content, DevicePath)]
    if isinstance(plan.setup.model, OnDevice):
        linked.append(plan.setup.model.path)
    if any(path.startswith(f"{plan.folder}/") for path in linked):
        raise BadInput(f"The setup takes files from {plan.folder}, which staging it replaces", "Give it another name.")
    plan = replace(plan, findings=(*_noexec(device, plan), *plan.findings))
    if sum(file.size for file in plan.files) <= (plan.facts.storage_free.value or 0):
        return plan
    job.report("Comparing with what is staged")
    findings = [*plan.findings, *check_free_space(pending(device, plan))]
    return replace(plan, findings=tuple(worst_first(findings)))


def _noexec(device: Device, plan: Plan) -> Iterator[Finding]:
    """Find a work folder from which nothing may be run, as some hardened Linux systems mount /home."""
    if plan.facts.os.value == "linux" and (mount := linux.noexec_mount(device)):
        yield Finding(
            "not-executable",
            Severity.ERROR,
            f"No program can be run from {device.root}",
            (f"{mount} is mounted noexec",),
            f"Set {HOME_VARIABLE} on this computer to a folder of yours on another of the device's file systems.",
        )


def _missing_interpreter(device: Device, program: Source) -> Iterator[Finding]:
    """Check a script's #! line. If that fails, the device says only that the script itself does not exist."""
    if not (line := re.match(rb"#![ \t]*(/[^\s\0]+)(\r)?", program.head(256))):
        return
    interpreter = Stat(line[1].decode(errors="replace"))
    if line[2]:
        title, fix = f"{program.name} has Windows line ends (CRLF)", "Save it with LF line ends."
        yield Finding("not-executable", Severity.ERROR, title, (str(program),), fix)
        return
    try:
        device.ask(interpreter).check()
    except Refused as refusal:
        if refusal.reason is Reason.MISSING:
            title = f"{program.name} is a script for {interpreter.path}, which the device lacks"
            yield Finding("not-executable", Severity.ERROR, title, (str(program),), "Write it for #!/bin/sh.")


def _not_executable(device: Device, plan: Plan, files: Iterable[Elf]) -> list[Finding]:
    started = {root.path for root in plan.tree}
    programs = [elf.source for elf in files if elf.role is Role.PROGRAM and elf.source.path in started]
    paths = [file.path for file in programs if isinstance(file, DeviceFile) and not file.entry.executable]
    if not paths:
        return []
    return [
        Finding(
            "not-executable",
            Severity.ERROR,
            f"The execute bit is not set on {listed(map(posixpath.basename, paths))}",
            tuple(paths),
            "A push from Windows, or a zip, loses it. Set it again.",
            device.wording.shell(shlex.join(["chmod", "+x", *paths])),
        )
    ]


def _broken_programs(plan: Plan, files: Iterable[Found]) -> Iterator[Finding]:
    """Find programs that an interrupted push cut short. Beside a good one it is a warning: it may never be run."""
    severity = Severity.WARNING if plan.programs else Severity.ERROR
    for found in files:
        name = found.source.name
        if is_named_as_program(name) and isinstance(found, Broken) and found.flaw is not Flaw.UNREADABLE:
            yield Finding("program-damaged", severity, f"{name} is {found.what}", (found.source.path,), found.fix)
