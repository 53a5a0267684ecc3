"""Will each backend work on this device? A pure function of its facts."""

import re
from dataclasses import dataclass, replace
from enum import StrEnum

from workbench.findings import Severity
from workbench.inventory import opencl
from workbench.inventory.boards import how_to_install, npu_problems
from workbench.inventory.facts import FIRST_HTP, QUALCOMM, UNKNOWN, Fact, Facts
from workbench.inventory.issues import KnownIssue, issues_for

BACKENDS = {
    "cpu": "llama.cpp CPU",
    "opencl": "llama.cpp OpenCL",
    "vulkan": "llama.cpp Vulkan",
    "hexagon": "llama.cpp Hexagon",
    "qnn": "QNN",
    "powerserve": "PowerServe",
}

_VERIFIED_FOR_OPENCL = ("750", "810", "830", "840", "X1-85", "X2-90")
"""By llama.cpp's docs/backend/OPENCL.md."""
_NEWEST_FOR_LLAMA = 85
_SKELS_WITHOUT_LIBCXX = 81
_USE_ANOTHER = "Use another backend."


class Status(StrEnum):
    WORKS = "should work"
    CAVEATS = "with caveats"
    UNKNOWN = "unknown"
    WILL_NOT = "will not work"

    @property
    def symbol(self) -> str:
        return "✓!?✗"[list(Status).index(self)]


@dataclass(frozen=True)
class Verdict:
    status: Status
    reason: str
    advice: str = ""
    cause: str | None = None
    """The catalogue's id for what stands, or may stand, in the way."""
    issues: tuple[KnownIssue, ...] = ()


def judge(facts: Facts) -> dict[str, Verdict]:
    """A verdict for each key of BACKENDS."""
    checks = (_cpu, _opencl, _vulkan, _hexagon, _qnn, _powerserve)
    return {
        backend: _with_issues(check(facts), issues_for(backend, facts))
        for backend, check in zip(BACKENDS, checks, strict=True)
    }


def qnn_verdict(facts: Facts) -> Verdict:
    return judge(facts)["qnn"]


def _with_issues(verdict: Verdict, issues: tuple[KnownIssue, ...]) -> Verdict:
    if blocker := next((issue for issue in issues if issue.effect == "blocks"), None):
        return Verdict(Status.WILL_NOT, blocker.summary, blocker.advice, blocker.cause, (blocker,))
    if verdict.status is Status.WILL_NOT:
        return verdict
    caveat = next((issue for issue in issues if issue.effect == "caveat"), None)
    if caveat and verdict.status is Status.WORKS:
        return Verdict(Status.CAVEATS, caveat.summary, caveat.advice, caveat.cause, issues)
    return replace(verdict, issues=issues)


def _cpu(facts: Facts) -> Verdict:
    abi, features = facts.abi.value, facts.cpu_features.value
    if abi is None:
        return Verdict(Status.UNKNOWN, f"The CPU's architecture is unknown: {facts.abi.source}")
    if _is_32_bit(facts):
        return Verdict(Status.CAVEATS, "The system is 32-bit", f"Build for {abi}, and use a model of under 2 GB.")
    return Verdict(Status.WORKS, f"The CPU is {abi}" + (f", with {', '.join(features)}" if features else ""))


def _opencl(facts: Facts) -> Verdict:
    device = facts.opencl.value
    if device is None:
        return _opencl_unmeasured(facts)
    if rejection := opencl.rejection(device):
        return Verdict(Status.WILL_NOT, rejection.reason, _USE_ANOTHER, rejection.cause)
    if not opencl.is_adreno(device):
        advice = "Build with -DGGML_OPENCL_USE_ADRENO_KERNELS=OFF."
        return Verdict(Status.CAVEATS, "llama.cpp's default build takes only Adreno GPUs", advice)
    if device.fp16 is None and not device.listed_by_llama:
        return Verdict(Status.UNKNOWN, "The driver did not say which features it has", "Try a small model.")
    return Verdict(Status.WORKS, "The driver passes llama.cpp's checks")


def _opencl_unmeasured(facts: Facts) -> Verdict:
    gpu = facts.gpu.value or ""
    if re.search(r"Mali|Immortalis|PowerVR|Xclipse", gpu):
        reason = f"llama.cpp takes only Adreno and Intel GPUs, and this is {gpu}"
        return Verdict(Status.WILL_NOT, reason, _USE_ANOTHER, "opencl-unsupported-device")
    if facts.opencl_library.value == () and not _is_32_bit(facts):
        advice = how_to_install("OpenCL", facts) if facts.os.value == "linux" else _USE_ANOTHER
        return Verdict(Status.WILL_NOT, "The device has no OpenCL driver (libOpenCL.so)", advice, "opencl-not-found")
    if facts.opencl_library.value and facts.os.value == "android" and gpu[7:] in _VERIFIED_FOR_OPENCL:
        return Verdict(Status.WORKS, f"llama.cpp lists the {gpu} as verified, but this driver has not been checked")
    return _undescribed("OpenCL", facts.opencl, "clinfo")


def _undescribed(api: str, fact: Fact[object], tool: str) -> Verdict:
    if fact == UNKNOWN:
        advice = "Run `workbench devices`, or press m on the device in the app."
        return Verdict(Status.UNKNOWN, f"The device's {api} support has not been checked yet", advice)
    advice = f"Install {tool} on the device, or stage a llama.cpp with {api}. Then run `workbench devices` again."
    return Verdict(Status.UNKNOWN, f"No {api} driver answered, so the device may have none", advice)


def _vulkan(facts: Facts) -> Verdict:
    device = facts.vulkan.value
    if device is None:
        return _undescribed("Vulkan", facts.vulkan, "vulkaninfo")
    if device.is_gpu is False:
        reason = f"llama.cpp takes only GPUs, and {device.device} is not one"
        return Verdict(Status.WILL_NOT, reason, "Install the GPU's Vulkan driver.")
    for part, version in (("loader", device.instance_version), ("driver", device.version)):
        if version and re.match(r"1\.[01]\b", version):
            reason = f"llama.cpp needs Vulkan 1.2, and this {part} has {version}"
            return Verdict(Status.WILL_NOT, reason, _USE_ANOTHER)
    if device.storage_16bit is False:
        return Verdict(Status.WILL_NOT, "The driver lacks 16-bit storage, which llama.cpp needs", _USE_ANOTHER)
    if device.version and device.storage_16bit:
        return Verdict(Status.WORKS, f"Vulkan {device.version} with 16-bit storage")
    if device.listed_by_llama:
        return Verdict(Status.WORKS, f"llama.cpp lists {device.device}")
    return Verdict(
        Status.UNKNOWN,
        "The driver did not say whether it has 16-bit storage, which llama.cpp needs",
        "Try a small model.",
    )


def _npu_obstacle(facts: Facts) -> Verdict | None:
    """What stands in the way of every use of the NPU."""

    def will_not(reason: str, advice: str, cause: str = "soc-unsupported") -> Verdict:
        return Verdict(Status.WILL_NOT, reason, advice, cause)

    arch, vendor, elsewhere = facts.htp_arch.value, facts.soc_vendor.value, "Use llama.cpp on the CPU or GPU."
    if facts.has_htp is False:
        if arch:
            return will_not(f"This chip has no NPU: its {arch} DSP predates the first, v{FIRST_HTP}", elsewhere)
        chip = f"this chip is by {vendor}" if vendor != QUALCOMM else f"{facts.soc.value or 'this chip'} has none"
        return will_not(f"It needs a Hexagon NPU, and {chip}", elsewhere)
    if facts.fastrpc.value == () and not vendor and not arch:
        return will_not("There is no sign of a Qualcomm chip or of its NPU driver (FastRPC)", elsewhere)
    if problem := next(npu_problems(facts), None):
        status = Status.WILL_NOT if problem.severity is Severity.ERROR else Status.CAVEATS
        advice = f"{problem.fix} The command: {problem.command}" if problem.command else problem.fix
        return Verdict(status, problem.title, advice, problem.cause)
    if facts.unsigned_pd.value is False:
        advice = "Only libraries signed for this device will load. Ask its maker."
        return will_not("The NPU refuses unsigned code, which all of these runtimes use", advice, "pd-signature")
    if _is_32_bit(facts):
        return will_not("The system is 32-bit, and the NPU's runtimes are 64-bit", elsewhere, "wrong-abi")
    if arch is None:
        return Verdict(
            Status.UNKNOWN, "The NPU's generation (arch) is unknown", "If you know it, give it, as in --htp-arch v73."
        )
    # The probe's answer shows that the way to the DSP is open, wherever its parts are kept.
    if facts.unsigned_pd.value is None and () in (facts.fastrpc.value, facts.fastrpc_library.value):
        missing = "driver (FastRPC)" if facts.fastrpc.value == () else "library (libcdsprpc.so)"
        advice = "Ask the maker of the system image. If Android runs in a virtual machine, that must be given the NPU."
        advice = how_to_install("library", facts) if facts.os.value == "linux" else advice
        return Verdict(
            Status.CAVEATS, f"The chip has an NPU, but the system lacks its {missing}", advice, "stub-load-failed"
        )
    return None


def _hexagon(facts: Facts) -> Verdict:
    if obstacle := _npu_obstacle(facts):
        return obstacle
    arch = facts.htp_arch.value
    if (facts.arch_number or 0) > _NEWEST_FOR_LLAMA:
        return Verdict(Status.UNKNOWN, f"{arch} is newer than any known llama.cpp build", "Try the newest.")
    return Verdict(Status.WORKS, f"It needs a build for this NPU, one with libggml-htp-{arch}.so")


def _qnn(facts: Facts) -> Verdict:
    if obstacle := _npu_obstacle(facts):
        return obstacle
    arch = facts.htp_arch.value
    if facts.hexagon_libcxx.value == () and (facts.arch_number or 0) < _SKELS_WITHOUT_LIBCXX:
        return Verdict(
            Status.CAVEATS,
            "The device lacks a library that QNN needs on the NPU: Hexagon's libc++",
            how_to_install("DSP files", facts)
            if facts.os.value == "linux"
            else "Give Qualcomm's Hexagon Tools as --libs, and Workbench stages it from there.",
            "dsp-dependency-missing",
        )
    return Verdict(Status.WORKS, f"It needs Qualcomm's QAIRT SDK, and a model that was compiled for {arch}")


def _powerserve(facts: Facts) -> Verdict:
    qnn = _qnn(facts)
    if qnn.status is Status.WILL_NOT:
        return replace(qnn, advice=f"{qnn.advice} A PowerServe built without QNN runs on the CPU.")
    if qnn.status is not Status.WORKS:
        return qnn
    return Verdict(Status.WORKS, f"It needs a model that was converted for {facts.soc.value}")


def _is_32_bit(facts: Facts) -> bool:
    return facts.abi.value in ("armeabi-v7a", "armeabi", "x86")
