"""Will each of llama.cpp's backends work on this device? A pure function of its facts."""

import re

from workbench.inventory import opencl
from workbench.inventory.boards import how_to_install
from workbench.inventory.facts import UNKNOWN, Fact, Facts
from workbench.inventory.verdicts import Status, Verdict, is_32_bit, npu_obstacle, with_issues

_VERIFIED_FOR_OPENCL = ("750", "810", "830", "840", "X1-85", "X2-90")
"""By llama.cpp's docs/backend/OPENCL.md."""
_NEWEST_FOR_LLAMA = 85
_USE_ANOTHER = "Use another backend."


def judge(facts: Facts) -> dict[str, Verdict]:
    checks = {
        "cpu": ("CPU", _cpu),
        "opencl": ("OpenCL", _opencl),
        "vulkan": ("Vulkan", _vulkan),
        "hexagon": ("NPU", _hexagon),
    }
    return {key: with_issues(check(facts), key, f"llama.cpp {name}", facts) for key, (name, check) in checks.items()}


def _cpu(facts: Facts) -> Verdict:
    abi, features = facts.abi.value, facts.cpu_features.value
    if abi is None:
        return Verdict(Status.UNKNOWN, f"The CPU's architecture is unknown: {facts.abi.source}")
    if is_32_bit(facts):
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
    if facts.opencl_library.value == () and not is_32_bit(facts):
        advice = how_to_install("OpenCL", facts) if facts.os.value == "linux" else _USE_ANOTHER
        return Verdict(Status.WILL_NOT, "The device has no OpenCL driver (libOpenCL.so)", advice, "opencl-not-found")
    if facts.opencl_library.value and facts.os.value == "android" and gpu[7:] in _VERIFIED_FOR_OPENCL:
        return Verdict(Status.WORKS, f"llama.cpp lists the {gpu} as verified, but this driver has not been checked")
    return _undescribed("OpenCL", facts.opencl, "clinfo")


def _undescribed(api: str, fact: Fact[object], tool: str) -> Verdict:
    if fact == UNKNOWN:
        advice = "Run `workbench devices`, or press k on the device in the app."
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


def _hexagon(facts: Facts) -> Verdict:
    if obstacle := npu_obstacle(facts):
        return obstacle
    arch = facts.htp_arch.value
    if (facts.arch_number or 0) > _NEWEST_FOR_LLAMA:
        return Verdict(Status.UNKNOWN, f"{arch} is newer than any known llama.cpp build", "Try the newest.")
    return Verdict(Status.WORKS, f"It needs a build for this NPU, one with libggml-htp-{arch}.so")
