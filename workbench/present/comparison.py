"""Which backends a setup can be compared with, and what a comparison shows."""

from collections.abc import Sequence
from dataclasses import replace

from workbench.device.protocol import Device
from workbench.doctor.check import check
from workbench.findings import has_error
from workbench.job import Job
from workbench.runtimes.events import Outcome
from workbench.setups.setup import Backend, Setup

BACKEND_NAMES = {Backend.NPU: "NPU", Backend.OPENCL: "GPU (OpenCL)", Backend.VULKAN: "GPU (Vulkan)", Backend.CPU: "CPU"}
_SAME_SPEED = 1.05


def other_backends(device: Device, setup: Setup, job: Job) -> dict[str, Setup]:
    """By name, the same setup on each other backend that passes its checks."""
    own = check(device, setup, job).backend
    others = {name: replace(setup, backend=backend) for backend, name in BACKEND_NAMES.items() if backend is not own}
    plans = {name: check(device, other, job) for name, other in others.items()}
    return {name: others[name] for name, plan in plans.items() if not has_error(plan.findings)}


def conclusion(names: Sequence[str], outcomes: Sequence[Outcome]) -> str:
    """One line for the room. It gives a ratio only between two sound measurements."""
    if any(outcome.simulated for outcome in outcomes):
        return "Simulated speeds are not compared."
    for name, outcome in zip(names, outcomes, strict=True):
        causes = {finding.cause for finding in outcome.findings}
        if not outcome.ok or not outcome.decode_tps:
            return f"{name} gave no speed to compare."
        if "garbled-output" in causes:
            return f"{name} did not give a sound answer, so its speed does not count."
        if outcome.fell_back:
            return f"{name} ran on the CPU instead, so the speeds are not compared."
        if "cpu-fallback" in causes:
            return f"It is not proved where {name} ran, so the speeds are not compared."
    (slow, _), (fast, winner) = sorted(zip((outcome.decode_tps or 0 for outcome in outcomes), names, strict=True))
    return "They are about as fast." if fast / slow < _SAME_SPEED else f"{winner} is {fast / slow:.1f}× as fast."
