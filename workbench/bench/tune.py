"""Find a setup's fastest backend and cores among those that answer correctly."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from workbench.bench.figures import can_pin, cores_used, name_of, sets_own_cores
from workbench.bench.measure import Measurement, Workload, measure, step
from workbench.device.protocol import Device
from workbench.device.telemetry import sample
from workbench.doctor.check import check
from workbench.findings import Finding, Severity
from workbench.inventory.facts import Facts
from workbench.job import Job
from workbench.planning.builder import folder_name
from workbench.running.generate import known_answer_check
from workbench.running.stage import stage
from workbench.runtimes.cores import Cores
from workbench.setups.setup import Backend, Setup

BACKENDS = (Backend.NPU, Backend.OPENCL, Backend.VULKAN, Backend.CPU)
WORKLOAD = Workload(repeats=2, tokens=64)
_DISQUALIFYING = ("garbled-output", "cpu-fallback")
_WARMER_DEGREES = 10
_LONGEST_COOLING_SECONDS = 30


@dataclass(frozen=True)
class Trial:
    backend: Backend
    cores: Cores
    measurement: Measurement | None = None
    rejection: Finding | None = None

    @property
    def decode_tps(self) -> float | None:
        """None unless it can win."""
        decode = self.measurement and not self.rejection and self.measurement.decode
        return decode.median if decode else None

    def applied_to(self, setup: Setup) -> Setup:
        return replace(setup, backend=self.backend, threads=self.cores.threads, cpu_mask=self.cores.mask)


def fastest(trials: Sequence[Trial]) -> Trial | None:
    return max((trial for trial in trials if trial.decode_tps), key=lambda t: t.decode_tps or 0, default=None)


def tune(
    device: Device,
    setup: Setup,
    job: Job,
    workload: Workload = WORKLOAD,
    backends: Sequence[Backend] = BACKENDS,
    on_trial: Callable[[Trial], object] = lambda trial: None,
) -> list[Trial]:
    """Each backend with its usual cores, then other cores for the CPU and for the fastest. Leaves that staged."""
    # Without a name, each backend would get a folder, and a copy of the runtime, of its own.
    setup = replace(setup, name=setup.name or folder_name(setup.label) or "tuned")
    cool = sample(device).temperature
    trials: list[Trial] = []

    def run(trial: Trial, first: bool) -> None:
        if not trial.rejection:
            with step(job, name_of(trial.backend, trial.cores)) as part:
                _cool_down(device, cool, part)
                trial = _measured(device, setup, trial, replace(workload, warm_up=first), part)
        trials.append(trial)
        on_trial(trial)

    for backend in backends:
        job.report(f"Checking {name_of(backend)}")
        plan = check(device, Trial(backend, Cores()).applied_to(setup), job)
        error = next((finding for finding in plan.findings if finding.severity is Severity.ERROR), None)
        run(Trial(backend, Cores() if error else cores_used(plan), rejection=error), first=True)

    best = fastest(trials)
    choices = [] if sets_own_cores(setup) else [c for c in core_choices(plan.facts) if can_pin(plan) or not c.mask]
    for usual in [trial for trial in trials if trial.decode_tps and (trial is best or trial.backend is Backend.CPU)]:
        for cores in choices:
            if cores != usual.cores:
                run(Trial(usual.backend, cores), first=False)
    if best := fastest(trials):
        stage(device, best.applied_to(setup), job)
    return trials


def core_choices(facts: Facts) -> list[Cores]:
    """Thread counts left to the scheduler, then threads pinned to the fastest cluster, the two fastest..."""
    clusters = facts.cpu_clusters.value or ()
    count = sum(len(cluster.cores) for cluster in clusters)
    counts = {count, count * 3 // 4, count // 2} - {0} if count else {2, 4}
    choices = [Cores(threads) for threads in sorted(counts)]
    pinned: list[int] = []
    for cluster in reversed(clusters):
        pinned += cluster.cores
        if len(pinned) > 1:
            choices.append(Cores(len(pinned), hex(sum(1 << core for core in pinned))))
    return choices


def _measured(device: Device, setup: Setup, trial: Trial, workload: Workload, job: Job) -> Trial:
    candidate = trial.applied_to(setup)
    if workload.warm_up and trial.backend is not Backend.CPU:
        # Wrong arithmetic can read like language. This run also serves to warm up.
        errors = [f for f in known_answer_check(device, candidate, job) if f.severity is Severity.ERROR]
        if errors:
            return replace(trial, rejection=errors[0])
        workload = replace(workload, warm_up=False)
    measurement = measure(device, candidate, job, workload, kind="tune")
    foreseen = measurement.last.plan.findings
    faults = (
        finding
        for finding in measurement.findings
        if finding.severity is Severity.ERROR
        or (finding.severity is Severity.WARNING and finding.cause in _DISQUALIFYING and finding not in foreseen)
    )
    return replace(trial, measurement=measurement, rejection=next(faults, None))


def _cool_down(device: Device, cool: float | None, job: Job) -> None:
    """Or later trials would pay for the heat of earlier ones."""
    give_up = time.monotonic() + _LONGEST_COOLING_SECONDS
    while cool and not device.simulated and time.monotonic() < give_up:
        now = sample(device).temperature
        if now is None or now <= cool + _WARMER_DEGREES:
            return
        job.report(f"Cooling from {now:.0f} °C")
        job.sleep(2)
