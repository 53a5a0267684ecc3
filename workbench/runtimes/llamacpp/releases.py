"""llama.cpp's own builds: which archive suits a device, and how to build the same from a checkout."""

from pathlib import Path

from workbench.command_line import command_line
from workbench.downloads.releases import Build, Publisher
from workbench.errors import BadInput
from workbench.inventory.facts import QUALCOMM, Facts
from workbench.runtimes.llamacpp.arguments import context_bytes
from workbench.setups.setup import Backend

_FIRST_NPU = 73
"""The oldest Hexagon arch that the archives have a DSP library for."""


def build_for(facts: Facts, backend: Backend) -> Build:
    """Choose the archive with the most backends that can start on the device."""
    has_npu = (facts.arch_number or 0) >= _FIRST_NPU
    match facts.os.value, facts.abi.value:
        case "android", "arm64-v8a":
            if obstacle := _android_obstacle(facts):
                note = _old_npu(facts) or f"The build for Snapdragon's NPU and GPU {obstacle}."
                return Build("android-arm64", "CPU", 70_000_000, note)
            runs_on = "GPU and CPU" if _old_npu(facts) else "NPU, GPU and CPU"
            return Build("android-arm64-snapdragon", runs_on, 60_000_000, _old_npu(facts))
        case "linux", "arm64-v8a" | "x86_64" as abi if backend is Backend.VULKAN:
            return Build(f"ubuntu-vulkan-{'x64' if abi == 'x86_64' else 'arm64'}", "GPU and CPU", 40_000_000)
        case "linux", "arm64-v8a" if has_npu or backend is Backend.OPENCL:
            runs_on = "NPU, GPU and CPU" if has_npu else "GPU and CPU"
            return Build("linux-arm64-snapdragon", runs_on, 20_000_000, _old_npu(facts))
        case "linux", "arm64-v8a":
            return Build("ubuntu-arm64", "CPU", 20_000_000, _old_npu(facts))
        case "linux", "x86_64":
            return Build("ubuntu-x64", "CPU", 20_000_000)
    system = " on ".join(filter(None, (facts.os.value, facts.abi.value))) or "this device's system"
    raise BadInput(f"llama.cpp publishes no build for {system}", "Build it yourself, and give its folder as --runtime.")


def _android_obstacle(facts: Facts) -> str | None:
    """Why the Snapdragon archive would not start. It is compiled for i8mm, and linked to the OpenCL driver."""
    features = facts.cpu_features.value
    if facts.soc_vendor.value not in (None, QUALCOMM) or facts.has_htp is False:
        return "is for chips with a Hexagon NPU, and this one has none"
    # Every chip with such an NPU has i8mm, except some automotive and IoT ones, whose features say so.
    if "i8mm" not in features if features and "neon" in features else (facts.arch_number or 0) < _FIRST_NPU:
        return "needs a CPU with i8mm instructions"
    if facts.opencl_library.value == ():
        return "needs libOpenCL.so, which this device lacks"
    return None


def _old_npu(facts: Facts) -> str:
    if not facts.has_htp or (facts.arch_number or 0) >= _FIRST_NPU:
        return ""
    return (
        f"This chip's NPU is {facts.htp_arch.value}, and llama.cpp can use only v{_FIRST_NPU} and later. "
        "Using it takes Qualcomm's QAIRT SDK and a model compiled for the chip: see `workbench bringup`."
    )


def build_instructions(checkout: Path, facts: Facts) -> str | None:
    """Say how to build a source checkout for the device. None if the folder is no checkout of llama.cpp."""
    if not (checkout / "include/llama.h").is_file() or not (checkout / "CMakeLists.txt").is_file():
        return None
    system = "linux" if facts.os.value == "linux" else "android"
    script = checkout / "scripts/snapdragon/build.py"
    update = "" if script.is_file() else "Update the checkout first: it is too old to have this. "
    return (
        f"{update}Its own script builds it in a container that has the compilers and SDKs. It needs only Docker:\n"
        f"    {command_line('python3', str(script), '--target', system)}\n"
        f"  Then give {command_line('--runtime', str(checkout / f'pkg-{system}' / 'llama.cpp'))}\n"
        "  For a ready build, give --runtime release:latest."
    )


PUBLISHER = Publisher(
    name="llama.cpp",
    repo="ggml-org/llama.cpp",
    licence="MIT",
    build_for=build_for,
    context_bytes=context_bytes,
    pointer="nightly-tag.txt",
)
