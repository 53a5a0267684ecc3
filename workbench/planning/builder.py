"""Collects the files and the environment of a plan. Each runtime's layout fills one, and has its loading checked."""

import hashlib
import posixpath
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from workbench.artifacts.kinds import Elf, Role
from workbench.artifacts.source import DeviceFile, Source
from workbench.findings import Finding, Severity
from workbench.planning.dsp_needs import choose_needs
from workbench.planning.inputs import PlanInputs
from workbench.planning.library_index import SearchScope, closeness
from workbench.planning.loadcheck.check import LoadCheck, check_loading
from workbench.planning.loadcheck.loaders import (
    ADSP_PATH,
    DSP_PATH,
    LD_PATH,
    ArmLoader,
    DspLoader,
    LaunchSpec,
    vendor_dsp_folders,
)
from workbench.planning.loadcheck.target import Target, arch_number
from workbench.planning.plan import DevicePath, Placement, Side
from workbench.planning.qnn_set import Part, choose_set
from workbench.planning.wording import listed
from workbench.setups.setup import Setup

FASTRPC = "libcdsprpc.so"
_SYSTEMS_OWN = re.compile(
    r"(lib(c|m|dl|rt|pthread|log|z|android|vulkan|OpenCL|EGL|GLESv\d|[a-z]dsprpc)|ld-linux.*)\.so"
)
"""SDKs hold stubs of these to link against, which must not hide the real ones."""


def folder_name(text: str) -> str:
    """Make text safe in a search path, whose separators are ':' and ';', and for PowerServe, which splits at '+'."""
    return re.sub(r"[^\w.-]+", "-", text, flags=re.ASCII).strip("-.")[:64]


def setup_folder(setup: Setup, root: str) -> str:
    """Where a setup is staged: under its name if that is safe, or else under a label and a hash of what it is.

    Threads, sampling and the like only tune a launch, so they do not make it another setup.
    """
    name = folder_name(setup.label or (setup.runtime.name if setup.runtime else ""))
    if name != setup.name:
        # Spelt as the first release spelt them, so that a staged setup keeps its folder.
        runtime, draft_model = Path(str(setup.runtime or "")), setup.draft_model and str(setup.draft_model)
        identity = (setup.name, runtime, str(setup.model or ""), draft_model, setup.libs, setup.backend)
        identity_text = ascii((*identity, setup.htp_arch, sorted(setup.env.items())))
        name = f"{name or 'setup'}-{hashlib.sha256(identity_text.encode()).hexdigest()[:8]}"
    return f"{root}/setups/{name}"


class PlanBuilder:
    """Decides which file goes where in a setup's folder. The paths that it takes are relative to that folder."""

    def __init__(self, inputs: PlanInputs, target: Target) -> None:
        self.inputs = inputs
        self.target = target
        self.folder = setup_folder(inputs.setup, inputs.root)
        self.findings: list[Finding] = []
        self._files: dict[str, Placement] = {}
        self._elves: dict[str, Elf] = {}

    @property
    def files(self) -> tuple[Placement, ...]:
        return tuple(self._files.values())

    @property
    def elves(self) -> list[Elf]:
        return list(self._elves.values())

    def path(self, relative: str) -> str:
        return f"{self.folder}/{relative}"

    def add(self, relative: str, content: Source | bytes, executable: bool = False, writable: bool = False) -> str:
        """Place a file, and return its path. One on the device is linked to, unless it needs an execute bit."""
        destination = self.path(relative)
        link = DevicePath(content.path) if isinstance(content, DeviceFile) and not executable else None
        self._files[destination] = Placement(destination, link or content, executable, writable)
        return destination

    def add_elf(self, relative: str, elf: Elf) -> str:
        destination = self.add(relative, elf.source, executable=elf.role is Role.PROGRAM)
        self._elves[destination] = elf
        return destination

    def add_arm_needs(self, folder: str, opened: Sequence[str] = ()) -> None:
        """Add the libraries that the files so far need, and those of the `opened` names that the setup has."""
        self._link_fastrpc(folder)
        system = ArmLoader(self.inputs.view, self.target, self.folder, {})
        placed = {path: elf for path, elf in self._elves.items() if self.target.takes(elf, "ARM")}
        settled = set(map(posixpath.basename, placed))
        queue: list[tuple[str, Elf | None]] = [(name, elf) for elf in placed.values() for name in elf.needs]
        queue += [(name, None) for name in opened]
        for name, needer in queue:
            if name in settled or "/" in name or _SYSTEMS_OWN.match(name):
                continue
            settled.add(name)
            files = self.fitting(name, "ARM", SearchScope.GIVEN)
            if needer and not files and not system.find(name).usable:
                files = self.fitting(name, "ARM", SearchScope.USUAL)
            if files:
                elf = max(files, key=lambda each: closeness(each, needer or each))
                self.add_elf(f"{folder}/{name}", elf)
                queue += [(need, elf) for need in elf.needs]

    def _link_fastrpc(self, folder: str) -> None:
        """Link libcdsprpc.so, which QNN and llama.cpp ask for, on a board that has only libcdsprpc.so.1."""
        installed = self.inputs.facts.fastrpc_library.value
        if not installed or self.target.os != "linux" or self.inputs.facts.has_htp is False:
            return
        system = ArmLoader(self.inputs.view, self.target, self.folder, {})
        if not system.find(FASTRPC).usable and (path := system.find(f"{FASTRPC}.1").path):
            library = self.inputs.view.at(path)
            if isinstance(library, Elf):
                self.add_elf(f"{folder}/{FASTRPC}", library)

    def add_library(self, folder: str, name: str) -> bool:
        """Place a CPU library that is opened by name, from as near to the others as can be. Says if one was found."""
        if _SYSTEMS_OWN.match(name):
            return False
        files = self.fitting(name, "ARM", SearchScope.GIVEN) or self.fitting(name, "ARM", SearchScope.USUAL)
        if files:
            nearest = max(files, key=lambda each: sorted((closeness(each, elf) for elf in self.elves), reverse=True))
            self.add_elf(f"{folder}/{name}", nearest)
        return bool(files)

    def add_skel(self, folder: str, name: str, skel: Elf | None = None) -> None:
        """Add a skel and what it needs. With no `skel`, take the one of that name for the newest arch that fits."""
        files = [skel] if skel else self.fitting(name, "DSP", SearchScope.GIVEN)
        if not files:
            return
        skel = max(files, key=lambda elf: arch_number(elf.arch))
        self.add_elf(f"{folder}/{name}", skel)
        vendor = DspLoader(self.inputs.view.after_staging(self.folder, {}), self.target, self.folder, {})
        for need, elf in choose_needs(skel, self.inputs.library_index, vendor).items():
            self.add_elf(f"{folder}/{posixpath.basename(need)}", elf)

    def add_qnn(self, parts: Sequence[Part], arm_folder: str, dsp_folder: str, least_minor: int = 0) -> None:
        """Add these parts of one QNN build, of version 2.`least_minor` or later where there is one."""
        chosen = choose_set(parts, self.inputs.library_index, self.target, least_minor)
        for part, elf in chosen.items():
            if elf.role is Role.QNN_SKEL:
                self.add_skel(dsp_folder, part.name, elf)
            else:
                self.add_elf(f"{arm_folder if part.side == 'ARM' else dsp_folder}/{part.name}", elf)
        absent = [part for part in parts if part not in chosen]
        if absent and not any(part.required for part in absent):
            title = f"This QNN build lacks {listed(part.name for part in absent)}"
            evidence = ("the runtime may open it, but no header says that it must",)
            self.findings.append(Finding("skel-not-found", Severity.NOTE, title, evidence, "A whole SDK has it."))

    def fitting(self, name: str, side: Side, scope: SearchScope) -> list[Elf]:
        return self.inputs.library_index.fitting(name, side, self.target, scope)

    def environment(
        self, arm_folders: Iterable[str], dsp_folder: str | None, overwrites_adsp: bool = False
    ) -> dict[str, str]:
        """Return the search paths for these folders, overridden by the setup's own variables."""
        given = self.inputs.setup.env
        env = {LD_PATH: ":".join(posixpath.join(self.folder, folder) for folder in arm_folders)}
        if dsp_folder:
            # Old FastRPC knows only ADSP_LIBRARY_PATH, and adds no defaults to it.
            path = ";".join([self.path(dsp_folder), *vendor_dsp_folders(self.target)])
            env[ADSP_PATH] = path
            env[DSP_PATH] = path if overwrites_adsp else given.get(ADSP_PATH, path)
            if (self.inputs.facts.soc.value or "").startswith("SA"):
                # Qualcomm's scripts for automotive guests set these too.
                env["CDSP_LIBRARY_PATH"] = env["CDSP1_LIBRARY_PATH"] = env[DSP_PATH]
        return env | dict(given)

    def check_loading(self, start: LaunchSpec) -> LoadCheck:
        view = self.inputs.view.after_staging(self.folder, self._elves)
        return check_loading(start, self.target, view, self.inputs.library_index)
