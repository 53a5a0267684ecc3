"""Gathers what plans are made from: a device's facts and folders, and what a setup's files are."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Self

from workbench.artifacts.cache import Found
from workbench.artifacts.identify import identify
from workbench.artifacts.kinds import Archive, Artifact, Broken, Elf, ModelFolder, Role, Unknown, WindowsBinary
from workbench.artifacts.models import open_device_model, open_model
from workbench.artifacts.scan import host_file, scan_all, scan_device, usual_places
from workbench.artifacts.source import DeviceFolder, Folder, HostFolder
from workbench.device.protocol import Device
from workbench.device.requests import Find, Reason, Refused
from workbench.downloads import archives
from workbench.downloads.sites import sites
from workbench.errors import BadInput
from workbench.findings import Finding, Severity, faults, has_error, worst_first
from workbench.inventory.boards import npu_problems
from workbench.inventory.facts import Fact, Facts
from workbench.inventory.survey import read_facts
from workbench.job import Job
from workbench.planning.inputs import Absent, PlanInputs
from workbench.planning.library_index import LibraryIndex, closeness, folder_of
from workbench.planning.loadcheck.device_view import DeviceView
from workbench.planning.loadcheck.loaders import system_folders, vendor_dsp_folders
from workbench.planning.loadcheck.target import Target, describe
from workbench.planning.plan import Plan
from workbench.planning.qnn_set import core_parts
from workbench.runtimes.registry import RUNTIMES, publisher, read_model, runtime_for
from workbench.runtimes.runtime import Runtime
from workbench.setups.location import HubModel, ModelLocation, OnDevice, Release
from workbench.setups.setup import Backend, Setup

_MOST_BUILDS = 8
_DEVICE_CLOUD_LIBCXX = "/data/local/tmp/qxa.qa_adsplib"
"""Where the automotive boards of Qualcomm Device Cloud keep Hexagon's libc++."""
_DEEPEST_ON_DEVICE = 4


class Planner:
    """Makes plans for one device. Make one for each check.

    It remembers what it has read, so that trying a corrected setup costs little.
    """

    def __init__(self, device: Device, facts: Facts, job: Job) -> None:
        self.facts = facts
        self._device = device
        self._job = job
        self._view = DeviceView(device, job)
        self._scan: Callable[[Path | OnDevice], list[Found]] = cache(self._scan_place)
        self.open_model: Callable[[ModelLocation, Backend], Artifact | Absent] = cache(self._open_model)

    @classmethod
    def for_device(cls, device: Device, job: Job) -> Self:
        """Read a device's facts, and make a planner with them."""
        return cls(device, read_facts(device, job).facts, job)

    def plan(self, setup: Setup) -> Plan:
        """Have the setup's runtime make its plan. Raises BadInput if its folder holds no runtime."""
        inputs = self.gather(setup)
        runtime = self.runtime_of(inputs)
        if builds := _separate_builds(inputs, runtime):
            plans = {folder: runtime.lay_out(self.gather(setup, files)) for folder, files in builds.items()}
            return self.finish(_best_of(plans))
        return self.finish(runtime.lay_out(inputs))

    def gather(self, setup: Setup, package: list[Found] | None = None) -> PlanInputs:
        """Read the setup's files and the device's library folders. `package` replaces the runtime folder's files."""
        facts = with_setups_arch(self.facts, setup)
        runtime = self.runtime_place(setup)
        if package is None:
            package = self._package(runtime) if runtime else []
        model, draft_model = (
            self.open_model(location, setup.backend) if location else None
            for location in (setup.model, setup.draft_model)
        )
        given = [found for place in setup.libs for found in self._libraries(place)]
        given += package
        given += [elf for each in (model, draft_model) if isinstance(each, ModelFolder) for elf in each.libraries]

        target = Target.of(facts)
        dsp = [f"{base}{sub}" for base in vendor_dsp_folders(target) for sub in ("/cdsp", "")]
        dsp += [_DEVICE_CLOUD_LIBCXX, *map(posixpath.dirname, facts.hexagon_libcxx.value or ())]
        system = system_folders(self._view, target)
        device_folders = list(dict.fromkeys([*system, *dsp]))
        self._job.report("Following the device's loaders")
        self._view.look_into(device_folders, large=system, names=_likely_sought(given, target))
        self._view.remember(given)
        return PlanInputs(
            setup=setup,
            facts=facts,
            root=self._device.root,
            folder=self._folder(runtime or Path()),
            package=package,
            model=model,
            draft_model=draft_model,
            library_index=LibraryIndex(given, self._scan_usual_places, self._view, device_folders),
            view=self._view,
            open_model=lambda location: self.open_model(location, setup.backend),
        )

    def runtime_of(self, inputs: PlanInputs) -> Runtime:
        """The runtime that the setup's folder holds. Raises BadInput if it holds none."""
        runtime = runtime_for(inputs)
        if not runtime:
            raise _no_runtime(inputs)
        return runtime

    def runtime_place(self, setup: Setup) -> Path | OnDevice | None:
        """Where the runtime's files lie. An archive is unpacked, and a release must have been downloaded."""
        if isinstance(setup.runtime, Release):
            from workbench.downloads import releases

            build = publisher().build_for(with_setups_arch(self.facts, setup), setup.backend)
            return releases.open_release(publisher(), setup.runtime, build, sites(self._device.simulated))
        return archives.unpacked(setup.runtime, self._job) if isinstance(setup.runtime, Path) else setup.runtime

    def finish(self, plan: Plan) -> Plan:
        """Add the findings that concern any plan, drop repeats, and sort them."""
        of_board = list(npu_problems(plan.facts)) if any(root.side == "DSP" for root in plan.tree) else []
        told = {finding.title for finding in of_board}  # A backend's verdict repeats the first of these.
        findings = [*of_board, *dict.fromkeys(each for each in plan.findings if each.title not in told)]
        known, asked = self.facts.htp_arch, plan.setup.htp_arch
        if asked and known.value not in (None, asked):
            title = f"The setup says that the NPU is {asked}, but the device is known as {known.value}"
            fix = "Leave the setup's htp arch (--htp-arch) out, unless you know better."
            findings.insert(0, Finding("htp-arch-overridden", Severity.WARNING, title, (known.source,), fix))
        return replace(plan, findings=tuple(worst_first(findings)))

    def _package(self, runtime: Path | OnDevice) -> list[Found]:
        """Scan the runtime's folder. Given a program, or bin/, scan the package around it."""
        if isinstance(runtime, OnDevice):
            return self._scan(runtime)
        if runtime.is_file() and any(found.source.path == str(runtime) for found in self._scan(runtime)):
            runtime = runtime.parent
        sibling = runtime.parent / "lib"
        return self._scan(runtime) + (self._scan(sibling) if runtime.name == "bin" and sibling.is_dir() else [])

    def _libraries(self, place: Path) -> list[Found]:
        """Scan one of the setup's libs. Raises BadInput for a broken archive, which would pass for an empty SDK."""
        place = archives.unpacked(place, self._job, archives.TAR_SUFFIXES)  # A zip is read where it lies.
        found = self._scan(place)
        if place.is_file() and ".so" not in place.name and all(isinstance(each, Broken) for each in found):
            match next((each for each in found if each.source.path == str(place)), None) or identify(host_file(place)):
                case Broken() as broken:
                    raise BadInput(f"{place} is {broken.what}", broken.fix)
                case Unknown(looks_like=what):
                    raise BadInput(
                        f"{place} is {what or 'no library'}", "Give a folder, a .zip or .tar.gz, or a library."
                    )
        return found

    def _folder(self, place: Path | OnDevice) -> Folder:
        return DeviceFolder(self._device, place.path) if isinstance(place, OnDevice) else HostFolder(place)

    def _scan_place(self, place: Path | OnDevice) -> list[Found]:
        if isinstance(place, Path):
            return scan_all([place], self._job)
        path = place.path
        if found := scan_device(self._device, [path], self._job, depth=_DEEPEST_ON_DEVICE):
            return found
        try:
            self._device.ask(Find(path)).check()
        except Refused as refusal:
            if refusal.reason is Reason.FAILED:
                raise
            raise BadInput(f"Cannot open {path} on the device: {refusal.reason}", "Give a folder.") from refusal
        return []

    def _scan_usual_places(self) -> list[Found]:
        return [found for place in usual_places() for found in self._scan(place)]

    def _open_model(self, place: ModelLocation, backend: Backend) -> Artifact | Absent:
        self._job.report("Reading the model's headers")
        if isinstance(place, HubModel):
            from workbench.downloads import hub

            return hub.open_model(place, backend, sites(self._device.simulated), self._job)
        try:
            if isinstance(place, OnDevice):
                return open_device_model(self._device, place.path, read_model)
            return open_model(place, read_model)
        except BadInput as error:
            path = place.as_posix() if isinstance(place, Path) and not place.exists() else ""
            if path.startswith(("/data/local/", "/sdcard/", "/storage/")):
                return Absent(error.title, f"If it is on the device, give {OnDevice(path)}")
            return Absent(error.title, error.remedy)


def with_setups_arch(facts: Facts, setup: Setup) -> Facts:
    """Return the facts with the NPU's arch as the setup gives it, if it does."""
    if setup.htp_arch and setup.htp_arch != facts.htp_arch.value:
        return replace(facts, htp_arch=Fact(setup.htp_arch, "the setup"))
    return facts


def is_named_as_program(name: str) -> bool:
    """Whether a runtime has a program of this name. A file that is too broken to read is known only by that."""
    return any(name.removesuffix(".exe") in runtime.program_names for runtime in RUNTIMES)


def _likely_sought(given: Iterable[Found], target: Target) -> set[str]:
    """The library names that a sound plan looks up in the system's folders, so that one request can list them."""
    needs = {name for found in given if isinstance(found, Elf) for name in found.needs}
    qnn = [part.name for part in core_parts(target.arch)] if target.arch else []
    return {*needs, *qnn, "libcdsprpc.so"}


def _no_runtime(inputs: PlanInputs) -> BadInput:
    setup, package = inputs.setup, inputs.package
    if not setup.runtime and isinstance(inputs.model, Absent):
        return BadInput(inputs.model.why, inputs.model.fix)
    if not setup.runtime and isinstance(inputs.model, Archive):
        return BadInput(f"{inputs.model.source.name} is an archive", "Unpack it, and give the model in it.")
    if not setup.runtime:
        return BadInput("The setup lacks --runtime", f"Give the folder of the runtime that runs {setup.model_name}.")
    for runtime in RUNTIMES:
        if isinstance(setup.runtime, Path) and (steps := runtime.build_instructions(setup.runtime, inputs.facts)):
            return BadInput(f"{setup.runtime} is the source of {runtime.name}, and holds no build of it", steps)
    unusable = (found for found in package if isinstance(found, Broken | WindowsBinary))
    suspect = next((found for found in unusable if is_named_as_program(found.source.name)), None)
    programs = " or ".join(runtime.program_names[0] for runtime in RUNTIMES)
    return BadInput(
        f"{setup.runtime} holds no program of {' or '.join(map(str, RUNTIMES))}",
        f"{suspect.source.name} is {describe(suspect)}."
        if suspect
        else f"Give the folder that has {programs} in or below it. For others, use `workbench exec`.",
    )


def _separate_builds(inputs: PlanInputs, runtime: Runtime) -> dict[str, list[Found]]:
    """Split a runtime folder that holds several builds, as a checkout does, so that their files are never mixed.

    Returns each build's files by the folder of its programs, topmost first. Empty if there is only one.
    """
    by_folder: dict[str, list[Found]] = defaultdict(list)
    for elf in sorted(inputs.elves, key=lambda elf: len(folder_of(elf))):
        if elf.role is Role.PROGRAM and inputs.target.takes(elf, "ARM"):
            by_folder[folder_of(elf)].append(elf)
    if len(by_folder) < 2:  # Each look for programs lists the folder again.
        return {}
    mains: dict[str, Elf] = {}
    names: list[str] = []
    for folder, programs in by_folder.items():
        for name, program in runtime.find_programs(replace(inputs, package=programs)).items():
            if isinstance(program, Elf):
                mains.setdefault(folder, program)
                names.append(name)
    if len(names) == len(set(names)):
        return {}
    builds: dict[str, list[Found]] = {folder: [] for folder in list(mains)[:_MOST_BUILDS]}
    for found in inputs.package:
        nearest = max(closeness(found, main) for main in mains.values())
        for folder, files in builds.items():
            if closeness(found, mains[folder]) == nearest:
                files.append(found)
    return builds


def _best_of(plans: dict[str, Plan]) -> Plan:
    """Choose the build that will load, on the best backend, with the fewest faults, and note the choice."""

    def rank(folder: str) -> tuple[bool, int, int]:
        plan = plans[folder]
        return has_error(plan.findings), list(Backend).index(plan.backend), len(faults(plan.findings))

    chosen = min(plans, key=rank)
    evidence = tuple(f"{'taken' if folder == chosen else 'not taken'}: {folder}" for folder in plans)
    title = "The runtime's folder holds more than one build, and the one that suits best was taken"
    note = Finding("several-builds", Severity.NOTE, title, evidence, "For another, give its own folder as the runtime.")
    return replace(plans[chosen], findings=(*plans[chosen].findings, note))
