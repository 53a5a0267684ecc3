"""Which backends a llama.cpp package holds, which of them to use, and what each would leave on the CPU."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from workbench.artifacts.kinds import Elf, Gguf, Mark, Role
from workbench.findings import Finding, Severity, could_not_check
from workbench.inventory.facts import Facts
from workbench.inventory.verdicts import Status, Verdict, qnn_verdict
from workbench.planning.inputs import obstacle
from workbench.planning.wording import listed
from workbench.runtimes.llamacpp import kernels
from workbench.runtimes.llamacpp.verdicts import judge
from workbench.setups.setup import Backend

NAMES = {Backend.NPU: "the NPU", Backend.OPENCL: "OpenCL", Backend.VULKAN: "Vulkan", Backend.CPU: "the CPU"}

_SIGNS = {
    # A backend's library, or in a static build, its strings.
    "qnn": Mark.OPENS_QNN,
    "hexagon": Mark.GGML_HEXAGON,
    "opencl": Mark.GGML_OPENCL,
    "vulkan": Mark.GGML_VULKAN,
}
_MOST_LEFT_UNSAID = 0.2
"""A Q4_0 file keeps a few tensors in other types, and is no worse for it."""

_DEVICE_NAMES = {"hexagon": "HTP", "opencl": "OpenCL", "vulkan": "Vulkan", "qnn": "qnn-"}
_SESSION_VARIABLES = {"GGML_HEXAGON_NDEV", "GGML_HEXAGON_DEVICES"}
_SWITCHED_OFF = {
    # Older builds read NDEV. Newer ones raise 0 to 1, but take an empty list. Below v75, all insist on one session.
    "hexagon": {"GGML_HEXAGON_NDEV": "0", "GGML_HEXAGON_DEVICES": ",", "GGML_HEXAGON_ARCH": "75"},
    "vulkan": {"GGML_DISABLE_VULKAN": "1"},
    # OpenCL has no such switch. A driver that fails is dropped, and the run goes on.
}


@dataclass(frozen=True)
class Package:
    """A llama.cpp build, with only the libraries for its programs' machine."""

    files: Sequence[Elf]
    facts: Facts
    is_opaque: bool = False
    """It is started by scripts, which may reach backends that its files do not show."""
    forced_arch: str | None = None
    """GGML_HEXAGON_ARCH, such as "73" or "v73", which it believes in place of the chip."""

    def has(self, part: str) -> bool:
        return bool(self.holders_of(part))

    def holders_of(self, part: str) -> list[Elf]:
        """The files that hold a backend: its own library, or in a static build, the programs."""
        arm_side = (elf for elf in self.files if elf.machine != "hexagon")
        return [elf for elf in arm_side if _SIGNS[part] in elf.marks or elf.name.startswith(f"libggml-{part}.so")]

    @property
    def is_qnn_fork(self) -> bool:
        return self.has("qnn") and not any(elf.role is Role.GGML_SKEL for elf in self.files)

    @property
    def skel_name(self) -> str | None:
        arch = f"v{self.forced_arch.removeprefix('v')}" if self.forced_arch else self.facts.htp_arch.value
        return arch and f"libggml-htp-{arch}.so"

    def part_for(self, backend: Backend) -> str:
        return backend.value if backend is not Backend.NPU else "qnn" if self.is_qnn_fork else "hexagon"

    def verdict(self, backend: Backend) -> Verdict:
        part = self.part_for(backend)
        return qnn_verdict(self.facts) if part == "qnn" else judge(self.facts)[part]

    def driver_for(self, backend: Backend) -> Elf | None:
        """Find a GPU driver or loader in the package. It would hide the system's, on which the verdict rests."""
        name = {Backend.OPENCL: "libOpenCL.so", Backend.VULKAN: "libvulkan.so"}.get(backend)
        return next((elf for elf in self.files if name and elf.name.startswith(name)), None)

    def left_on_cpu(self, backend: Backend, model: Gguf | None) -> tuple[float | None, list[str]]:
        """The share of the layers' weights that the backend has no kernels for, and their types.

        The share is None if the build does not show what it has. The types are then the doubtful ones.
        """
        part = self.part_for(backend)
        if not model or part not in ("hexagon", "opencl"):
            return 0, []
        sizes: Counter[str] = Counter()
        for tensor in model.tensors:
            if len(tensor.shape) > 1 and tensor.name.startswith("blk."):
                sizes[tensor.type] += tensor.size

        def share(kinds: list[str]) -> float:
            return sum(sizes[kind] for kind in kinds) / (sizes.total() or 1)

        doubtful = [kind for kind, _ in sizes.most_common() if kind not in kernels.ALWAYS_SUPPORTED]
        if share(doubtful) <= _MOST_LEFT_UNSAID:
            return 0, []
        skels = [elf for elf in self.files if elf.role is Role.GGML_SKEL]
        libraries = skels if part == "hexagon" else self.holders_of(part)
        library = max(libraries, key=lambda elf: elf.name == self.skel_name, default=None)
        left = kernels.unsupported(doubtful, part, library.source) if library else None
        return (None, doubtful) if left is None else (share(left), left)


def choose(package: Package, model: Gguf | None, has_qnn_set: bool) -> tuple[Backend, str]:
    """Choose the fastest backend with no known obstacle, and give a sentence on why."""
    objections: dict[str, list[str]] = {}
    chosen = Backend.CPU
    for backend in (Backend.NPU, Backend.OPENCL, Backend.VULKAN):
        if not package.has(package.part_for(backend)):
            continue
        if objection := _objection(package, backend, model, has_qnn_set):
            objections.setdefault(objection, []).append(NAMES[backend])
        else:
            chosen = backend
            break
    passed = [f"It does not use {' or '.join(names)}, because {why}." for why, names in objections.items()]
    if chosen is not Backend.CPU:
        return chosen, " ".join(["This build and this device both support it.", *passed])
    return chosen, " ".join(passed) or "This build has no code for the NPU or GPU."


def _objection(package: Package, backend: Backend, model: Gguf | None, has_qnn_set: bool) -> str | None:
    verdict, part = package.verdict(backend), package.part_for(backend)
    if part == "hexagon" and package.facts.has_htp and all(e.name != package.skel_name for e in package.files):
        return f"the package has no {package.skel_name}"
    if part == "qnn" and package.facts.has_htp and not has_qnn_set:
        return "no QNN libraries were given"
    # A GPU's caveats are reports of gibberish and crashes. The NPU's are about files, which can be checked.
    doubted = verdict.status is Status.CAVEATS and backend is not Backend.NPU
    if doubted or verdict.status in (Status.UNKNOWN, Status.WILL_NOT):
        why = re.sub(r"^(?:No|The|This|There|It|With)\b", lambda first: first[0].lower(), verdict.reason.rstrip("."))
        return f"{why} (see `workbench devices`)" if verdict.status is Status.UNKNOWN else why
    if driver := package.driver_for(backend):
        return f"the package's own {driver.source.name} hides the system's driver"
    share, kinds = package.left_on_cpu(backend, model)
    return f"this build cannot run {listed(kinds)} weights there" if share and share > 0.5 else None


def check(package: Package, backend: Backend, model: Gguf | None) -> list[Finding]:
    if backend is Backend.CPU:
        return []
    part, name = package.part_for(backend), NAMES[backend]
    findings = obstacle(package.verdict(backend), "vulkan-driver-fault" if part == "vulkan" else "soc-unsupported")
    if not package.has(part) and not package.is_opaque:
        title = f"This llama.cpp was built without a backend for {name}"
        evidence = (f"it has no libggml-{part}.so, and its programs do not hold that backend",)
        fix = f"Build it with -DGGML_{part.upper()}=ON, or use another backend."
        return [*findings, Finding("cpu-fallback", Severity.ERROR, title, evidence, fix)]
    if driver := package.driver_for(backend):
        findings = [replace(finding, severity=Severity.WARNING) for finding in findings]
        findings.append(_own_driver(driver, backend))
    for issue in package.verdict(backend).issues if backend is not Backend.NPU else ():
        if issue.effect == "caveat" and issue.cause:
            findings.append(Finding(issue.cause, Severity.NOTE, issue.summary, (issue.source,), issue.advice))
    share, kinds = package.left_on_cpu(backend, model)
    if share is None:
        what, unread = f"that {name} can run {listed(kinds)} weights", "this build's kernels have no readable names"
        findings.append(could_not_check("cpu-fallback", what, (unread,), "The run will say where the model ran."))
    elif share > _MOST_LEFT_UNSAID:
        findings.append(
            Finding(
                "cpu-fallback",
                Severity.WARNING,
                f"{share:.0%} of the layers' weights would stay on the CPU",
                (f"this build has no kernels for {listed(kinds)} on {name}",),
                "Use a Q4_0 or Q8_0 file of the model, or a newer llama.cpp.",
            )
        )
    return findings


def _own_driver(driver: Elf, backend: Backend) -> Finding:
    name, where = driver.source.name, str(driver.source)
    if Mark.CLVK in driver.marks:
        title = f"The package's {name} is clvk, which hides the system's driver"
        evidence = (where, "on Turnip, clvk is reported to lack cl_khr_subgroups, so llama.cpp drops the GPU")
        return Finding("opencl-missing-subgroups", Severity.WARNING, title, evidence, "Take it out of the package.")
    cause = "opencl-not-found" if backend is Backend.OPENCL else "vulkan-driver-fault"
    title = f"The package's own {name} is loaded in place of the system's"
    fix = "If llama.cpp then finds no GPU, take it out of the package."
    return Finding(cause, Severity.NOTE, title, (where,), fix)


def unused_parts(package: Package, backend: Backend, own_arguments: Sequence[str]) -> list[str]:
    """The package's backends that neither the plan nor the user's own arguments, such as -ot, ask for.

    llama.cpp starts every backend that it has, whatever --device says. In many builds, a DSP that cannot open a session
    then aborts a run on the CPU, and an OpenCL driver first compiles kernels that the run will never call.
    """
    return [
        part
        for part, device in _DEVICE_NAMES.items()
        if package.has(part)
        and part != package.part_for(backend)
        and not any(device in argument for argument in own_arguments)
    ]


def switched_off(parts: Collection[str]) -> dict[str, str]:
    """The variables that keep these backends from starting, where they are linked in and cannot be left out."""
    return {name: value for part in parts for name, value in _SWITCHED_OFF.get(part, {}).items()}


def one_session(package: Package, given: Collection[str]) -> dict[str, str]:
    """Return the variable that asks a recent build for one NPU session, which is enough for any model there.

    A second is reported to fail on some devices. `given` is the names of the user's own variables.
    """
    is_recent = any(Mark.GGML_HEXAGON_DEVICES in elf.marks for elf in package.files)
    return {"GGML_HEXAGON_DEVICES": "1"} if is_recent and _SESSION_VARIABLES.isdisjoint(given) else {}
