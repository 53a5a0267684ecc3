"""Keeping the accelerators that a run does not use out of it.

llama.cpp starts every backend that it has, whatever --device says. In many builds, a DSP that cannot open a session
then aborts a run on the CPU, and an OpenCL driver first compiles kernels that the run will never call.
"""

from collections.abc import Collection, Sequence

from workbench.artifacts.kinds import Mark
from workbench.runtimes.llamacpp.backends import Package
from workbench.setups.setup import Backend

_DEVICE_NAMES = {"hexagon": "HTP", "opencl": "OpenCL", "vulkan": "Vulkan", "qnn": "qnn-"}
_SESSION_VARIABLES = {"GGML_HEXAGON_NDEV", "GGML_HEXAGON_DEVICES"}
_SWITCHED_OFF = {
    # Older builds read NDEV. Newer ones raise 0 to 1, but take an empty list. Below v75, all insist on one session.
    "hexagon": {"GGML_HEXAGON_NDEV": "0", "GGML_HEXAGON_DEVICES": ",", "GGML_HEXAGON_ARCH": "75"},
    "vulkan": {"GGML_DISABLE_VULKAN": "1"},
    # OpenCL has no such switch. A driver that fails is dropped, and the run goes on.
}


def unused(package: Package, backend: Backend, own_arguments: Sequence[str]) -> list[str]:
    """The package's backends that neither the plan nor the user's own arguments, such as -ot, ask for."""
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
    """Recent builds map weights as they need them, so one NPU session is enough for any model.

    A second is reported to fail on some devices. `given` is the names of the user's own variables.
    """
    is_recent = any(Mark.GGML_HEXAGON_DEVICES in elf.marks for elf in package.files)
    return {"GGML_HEXAGON_DEVICES": "1"} if is_recent and _SESSION_VARIABLES.isdisjoint(given) else {}
