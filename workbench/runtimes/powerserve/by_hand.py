"""Which model and libraries PowerServe will take in a folder that someone staged by hand."""

import posixpath
from collections.abc import Mapping

from workbench.artifacts.kinds import Artifact, Elf
from workbench.findings import Finding, Severity
from workbench.planning.audit.by_hand import StatedLaunch
from workbench.planning.inputs import Absent, PlanInputs
from workbench.planning.qnn_set import BACKEND
from workbench.runtimes.powerserve.folders import WorkFolder, identify_folder
from workbench.staging.remote import inside


class LikelyLaunch:
    def __init__(self, inputs: PlanInputs, stated: StatedLaunch, programs: Mapping[str, Elf]) -> None:
        self.assumptions: list[Finding] = []
        """Flags that it needs, and that nothing shows it to be given."""
        self._inputs, self._stated, script = inputs, stated, stated.script
        server = programs.get("powerserve-server")
        # The server ignores -m and --no-qnn, and is told its model with each request.
        self._serves = bool(server and script and script.program == server.source.name)
        self._may_serve = self._serves or bool(server and not (script and script.program))
        self._spelt_out = bool(script and script.is_spelt_out)
        self.on_cpu = bool(script and "--no-qnn" in script.words and not self._serves)

    def model(self) -> Artifact | Absent | None:
        """Find the model that it will load: the user's, the script's, workspace.json's, or the folder's first."""
        folder = self._inputs.folder
        if self._inputs.model:
            return self._inputs.model
        if not self._serves and (named := self._stated.option("-m", "--model")):
            # It tries the work folder, then its own, and if neither has it, keeps workspace.json's without a word.
            for path in filter(None, (named, self._stated.path("-m", "--model"))):
                if found := identify_folder(folder.child(path), in_place=True):
                    return found
        work = identify_folder(folder, in_place=True)
        if isinstance(work, WorkFolder) and (work.main or work.problems or (self._spelt_out and not self._serves)):
            return work
        paths = (path for path in folder.files(depth=2) if path.endswith("/model.json"))
        first = next(filter(None, (identify_folder(folder.child(posixpath.dirname(p)), True) for p in paths)), None)
        if first and not self._may_serve:
            self._assume(Severity.NOTE, "powerserve-config", "workspace.json names no model", f"-m {first.folder.name}")
        return first or work

    def lib_folder(self, usual: str) -> str:
        if named := self._stated.path("--lib-folder"):
            return named
        backends = [posixpath.dirname(elf.source.path) for elf in self._inputs.elves if elf.source.name == BACKEND]
        if self._spelt_out or not backends or usual in backends:
            return usual
        # A second `adb push` of a folder puts it inside the first.
        severity = Severity.WARNING if inside(backends[0], usual) else Severity.NOTE
        self._assume(severity, "stub-load-failed", f"{BACKEND} is not in qnn_libs/", f"--lib-folder {backends[0]}")
        return backends[0]

    def _assume(self, severity: Severity, cause: str, fault: str, flag: str) -> None:
        title = f"{fault}, so PowerServe must be given {flag}"
        self.assumptions.append(Finding(cause, severity, title, ("the rest was checked with that flag",)))
