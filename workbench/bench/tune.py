"""Find the backend and cores that give a whole answer soonest, among those that answer correctly, and save them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from workbench.bench.measure import Batch, Bench, Measurement, step
from workbench.bench.records import Run, backend_text
from workbench.bench.workload import Workload
from workbench.device.protocol import Device
from workbench.doctor.check import check
from workbench.findings import Finding, Severity
from workbench.inventory.facts import Facts
from workbench.job import Job
from workbench.planning.plan import Plan
from workbench.running.generate import known_answer_check
from workbench.running.stage import stage
from workbench.runtimes.cores import Cores, cores_used
from workbench.setups.saved import SavedSetups
from workbench.setups.setup import Backend, Setup

BACKENDS = (Backend.NPU, Backend.OPENCL, Backend.VULKAN, Backend.CPU)
WORKLOAD = Workload(repeats=2, tokens=128, prompt_tokens=512)
_DISQUALIFYING = ("garbled-output", "cpu-fallback")
_LONGEST_ESTIMATE = 8192
"""Prefill slows as prompts grow, so its speed says little of prompts far longer than the one measured."""


@dataclass(frozen=True)
class Trial:
    backend: Backend
    cores: Cores
    measurement: Measurement | None = None
    refusal: Finding | None = None
    """Why it was not measured."""

    @property
    def name(self) -> str:
        return backend_text(self.backend, self.cores)

    @property
    def rejection(self) -> Finding | None:
        """Why it cannot win: it could not run, it failed, it wrote nonsense or it fell back to the CPU."""
        if not self.measurement or not self.measurement.outcomes:
            return self.refusal
        foreseen = self.measurement.outcomes[-1].plan.findings
        faults = (
            finding
            for finding in self.measurement.findings
            if finding.severity is Severity.ERROR
            or (finding.severity is Severity.WARNING and finding.cause in _DISQUALIFYING and finding not in foreseen)
        )
        return next(faults, None)

    @property
    def record(self) -> Run | None:
        """Its figures, if it has any and can win."""
        record = self.measurement.record if self.measurement and not self.measurement.failure else None
        return record if record and record.decode_tps and not self.rejection else None

    def seconds_for(self, prompt_tokens: int, answer_tokens: int) -> float | None:
        """The time to read a prompt and write an answer, at this trial's speeds."""
        if not (record := self.record) or not record.decode_tps:
            return None
        reading = prompt_tokens / record.prefill_tps if record.prefill_tps else record.first_token_seconds or 0
        return reading + answer_tokens / record.decode_tps

    def applied_to(self, setup: Setup) -> Setup:
        return replace(setup, backend=self.backend, threads=self.cores.threads, cpu_mask=self.cores.mask)


def fastest(trials: Sequence[Trial], prompt_tokens: int, answer_tokens: int) -> Trial | None:
    """Return the trial that would finish such a prompt and answer first."""
    timed = [(seconds, trial) for trial in trials if (seconds := trial.seconds_for(prompt_tokens, answer_tokens))]
    return min(timed, key=lambda pair: pair[0])[1] if timed else None


def winners(trials: Sequence[Trial], answer_tokens: int) -> list[tuple[int, Backend]]:
    """Estimate which backend wins from which length of prompt on, as if each kept its measured speeds."""
    lengths = [1, *range(8, _LONGEST_ESTIMATE + 1, 8)]
    # Each trial's time is a straight line in the prompt's length, so two points give all of it.
    lines = [
        (start, end - start, trial.backend)
        for trial in trials
        if (start := trial.seconds_for(0, answer_tokens)) and (end := trial.seconds_for(1, answer_tokens))
    ]
    found: list[tuple[int, Backend]] = []
    for length in lengths if lines else ():
        _, backend = min((start + slope * length, backend) for start, slope, backend in lines)
        if not found or found[-1][1] is not backend:
            found.append((length, backend))
    return found


class Tune:
    """A search on one device. Its trials stay here, however `run` ends."""

    def __init__(
        self,
        device: Device,
        setup: Setup,
        setups: SavedSetups,
        workload: Workload = WORKLOAD,
        backends: Sequence[Backend] = BACKENDS,
        batch: Batch | None = None,
    ) -> None:
        self.device, self.workload = device, workload
        self.trials: list[Trial] = []
        self.saved: Setup | None = None
        self._setups, self._backends, self._origin = setups, backends, setup.name
        self._batch = replace(batch or Batch(), kind="tune")
        self._setup = setups.named_for_tuning(setup)

    @property
    def prompt_tokens(self) -> int:
        """The length of the prompt that trials are ranked by."""
        measured = (trial.record.prompt_tokens for trial in self.trials if trial.record)
        return self.workload.prompt_tokens or next(filter(None, measured), 0)

    @property
    def best(self) -> Trial | None:
        return fastest(self.trials, self.prompt_tokens, self.workload.tokens)

    @property
    def findings(self) -> list[Finding]:
        """Why nothing works, if every trial was rejected."""
        rejections = [trial.rejection for trial in self.trials if trial.rejection]
        return list({each.title: each for each in rejections}.values()) if len(rejections) == len(self.trials) else []

    def answer_seconds(self, trial: Trial) -> float | None:
        """The figure that trials are ranked by."""
        return trial.seconds_for(self.prompt_tokens, self.workload.tokens)

    def run(self, job: Job, on_change: Callable[[], object] = lambda: None, save: bool = True) -> None:
        """Try each backend on its usual cores, then the best one and the CPU on others. Leaves the winner staged."""
        plans = [plan for backend in self._backends if (plan := self._admitted(backend, job))]
        on_change()
        if len(plans) > 1:
            self._measure([Trial(plan.backend, cores_used(plan)) for plan in plans], "Backends", job, on_change)
            finalists = {trial.backend for trial in self.trials if trial.record} & {Backend.CPU}
            finalists |= {best.backend} if (best := self.best) else set()
            plans = [plan for plan in plans if plan.backend in finalists]
        # The usual cores run again with the others, or they would be judged on a cooler device.
        self._measure([Trial(plan.backend, each) for plan in plans for each in _cores(plan)], "Cores", job, on_change)
        if best := self.best:
            if save:
                self.saved = self._setups.save_tuned(best.applied_to(self._setup), self._origin)
            stage(self.device, best.applied_to(self._setup), job)

    def _admitted(self, backend: Backend, job: Job) -> Plan | None:
        """Return a backend's plan if it passes the checks. Otherwise it becomes a rejected trial."""
        setup = Trial(backend, Cores()).applied_to(self._setup)
        with step(job, f"Checking {backend_text(backend)}") as part:
            plan = check(self.device, setup, part)
            errors = _errors(plan.findings)
            if not errors and backend is not Backend.CPU:
                # Wrong arithmetic can read like language.
                errors = _errors(known_answer_check(self.device, setup, part))
        if errors:
            self.trials.append(Trial(backend, Cores(), refusal=errors[0]))
        return None if errors else plan

    def _measure(self, trials: Sequence[Trial], title: str, job: Job, on_change: Callable[[], object]) -> None:
        """Run some trials by turns. They replace the earlier trials of their backends."""
        if not trials:
            return
        bench = Bench(self.device, [trial.applied_to(self._setup) for trial in trials], [self.workload], self._batch)
        earlier = {(trial.backend, trial.cores): trial for trial in self.trials}

        def show() -> None:
            started = [replace(t, measurement=m) for t, m in zip(trials, bench.measurements, strict=True) if m.record]
            self.trials = list((earlier | {(trial.backend, trial.cores): trial for trial in started}).values())
            on_change()

        with step(job, title) as part:
            bench.run(part, show)
        if error := next((each.error for each in bench.measurements if each.error), None):
            raise error


def core_choices(facts: Facts) -> list[Cores]:
    """List thread counts left to the scheduler, then threads pinned to the fastest cluster, the two fastest..."""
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


def _cores(plan: Plan) -> list[Cores]:
    """List a plan's usual cores, and the other choices that its runtime would really follow."""

    def followed(cores: Cores) -> bool:
        return cores_used(replace(plan, setup=Trial(plan.backend, cores).applied_to(plan.setup))) == cores

    return list(dict.fromkeys([cores_used(plan), *filter(followed, core_choices(plan.facts))]))


def _errors(findings: Sequence[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity is Severity.ERROR]
