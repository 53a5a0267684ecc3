"""Runs a setup once with its runtime's profiling turned on."""

from dataclasses import dataclass, replace

from workbench.bench.workload import STANDARD_PROMPT
from workbench.device.protocol import Device
from workbench.errors import BadInput
from workbench.findings import Finding
from workbench.job import Job
from workbench.profile.profile import Profile, parse
from workbench.running.generate import generate_staged
from workbench.running.prompts import check_prompt
from workbench.running.stage import in_use
from workbench.runtimes.base import Sampling
from workbench.runtimes.events import Event, LogLine
from workbench.setups.setup import Setup
from workbench.text import sanitize

_TOKENS = 16
"""Each token logs every op of the model again, and a few are enough for a steady mean."""
_PROFILE_MARKS = ("profile-op ", "## SPLIT", "node #", "reserving a graph", "eval time")


@dataclass(frozen=True)
class ProfiledRun:
    profile: Profile | None
    """None if the run failed."""
    findings: tuple[Finding, ...]
    log: bytes = b""
    """Only the lines that a profile is read from. The rest of a verbose log quotes the prompt."""


def refuse_simulated(simulated: bool) -> None:
    if simulated:
        raise BadInput("A simulated device has no times to profile", "Use a real one, or read a saved log.")


def measure(
    device: Device, setup: Setup, job: Job, prompt: str | None = None, max_tokens: int | None = None
) -> ProfiledRun:
    """Stage a setup and profile one answer. Logging slows the run, so its speed is not kept in the history."""
    refuse_simulated(device.simulated)
    prompt = STANDARD_PROMPT if prompt is None else prompt
    check_prompt(prompt)
    lines: list[str] = []

    def keep(event: Event) -> None:
        if isinstance(event, LogLine) and any(mark in event.text for mark in _PROFILE_MARKS):
            lines.append(event.text)

    with in_use(device, setup, job, purpose="profile") as ready:
        staged = ready.with_sampling(Sampling(max_tokens=max_tokens or _TOKENS))
        if not staged.staged:
            return ProfiledRun(None, staged.findings)
        if not (launcher := staged.launcher.profiling()):
            raise BadInput(
                "This runtime does not report the time of its ops", "`workbench bench` measures it as a whole."
            )
        outcome = generate_staged(device, replace(staged, launcher=launcher), prompt, job, keep)
    if not outcome.ok:
        return ProfiledRun(None, outcome.findings)
    log = "".join(f"{line}\n" for line in lines).encode()
    return ProfiledRun(parse([log], sanitize(f"{setup.label} on {outcome.plan.backend.place}")), outcome.findings, log)
