"""Measure one setup or several. Several run by turns, so that heat and other work weigh on all alike."""

import os
import posixpath
import re
import statistics
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace

import msgspec

from workbench.bench import history
from workbench.bench.combinations import check_count
from workbench.bench.records import Kind, Run, summarise
from workbench.bench.workload import Workload, made_up_prompt
from workbench.device.protocol import Device
from workbench.device.telemetry import sample
from workbench.errors import BadInput, Cancelled, NoDevice, WorkbenchError
from workbench.findings import Finding, worst_first
from workbench.job import Job, Progress
from workbench.planning.builder import setup_folder
from workbench.running.generate import generate_staged
from workbench.running.stage import StagedSetup, in_use
from workbench.runtimes.events import Outcome
from workbench.setups.setup import Setup
from workbench.staging.locks import FolderTaken
from workbench.staging.space import clean_setup
from workbench.text import duration

COOLING_SECONDS = 30.0
_WARMER_DEGREES = 5
_LET_GO_SECONDS = (0, 0.1, 0.5, 2)
"""A lock on the device outlasts its holder by a moment."""
_SLOWDOWN = 0.1
"""Less than this is within the usual noise of a phone."""


@dataclass(eq=False)
class Measurement:
    """The runs of one setup on one workload. A Bench fills it in."""

    setup: Setup
    workload: Workload
    outcomes: list[Outcome] = field(default_factory=list)
    """The runs that count. A failed one is the last."""
    record: Run | None = None
    """What those runs come to. It is None until there is one."""
    error: WorkbenchError | None = None
    """Why the setup could not be tried, as when its model does not exist."""

    @property
    def failure(self) -> str | None:
        """The headline of what stopped this measurement, if anything did."""
        if self.error:
            return self.error.title
        return next((each.findings[0].title for each in self.outcomes if not each.ok), None)

    @property
    def findings(self) -> list[Finding]:
        return _distinct(finding for each in self.outcomes for finding in each.findings)

    @property
    def slowdown(self) -> float | None:
        """The share of speed lost, if every run of the second half was clearly slower than all of the first."""
        speeds = [each.decode_tps for each in self.record.runs if each.decode_tps] if self.record else []
        if len(speeds) < 4:
            return None
        early, late = speeds[: len(speeds) // 2], speeds[-(len(speeds) // 2) :]
        lost = 1 - statistics.median(late) / statistics.median(early)
        return lost if lost >= _SLOWDOWN and max(late) < min(early) else None


@dataclass(frozen=True)
class Batch:
    """What the records of one command share."""

    kind: Kind = "bench"
    label: str | None = None
    cooling_seconds: float = COOLING_SECONDS
    """The longest wait before each run, when there are several setups."""
    id: str = field(default_factory=lambda: os.urandom(4).hex())

    def __post_init__(self) -> None:
        if self.label is not None and not (re.fullmatch(r"\S(.{0,62}\S)?", self.label) and self.label.isprintable()):
            raise BadInput(f"The label cannot be {self.label!r}", "It takes 1 to 64 characters on one line.")

    def record(self, outcomes: Sequence[Outcome], setup: Setup, start_temperature: float | None) -> Run:
        """Make the record of a setup's runs."""
        shared = {"label": self.label, "batch": self.id, "start_temperature": start_temperature}
        return msgspec.structs.replace(summarise(outcomes, self.kind), setup=setup.name, **shared)


class Bench:
    """Every setup on every workload, on one device. What was measured stays here, however `run` ends."""

    def __init__(self, device: Device, setups: Sequence[Setup], workloads: Sequence[Workload], batch: Batch) -> None:
        check_count(len(setups) * len(workloads))
        self.device, self.batch = device, batch
        self.measurements = [Measurement(setup, workload) for setup in setups for workload in workloads]
        self._spare_folders: set[str] = set()
        """The folders that were staged because one setup's combinations need different files."""
        self._ready: dict[Measurement, tuple[StagedSetup, str]] = {}
        self._prompts: dict[object, str] = {}
        self._start_temperature: float | None = None
        self._cool: float | None = None

    @property
    def records(self) -> list[Run]:
        """The records that have speeds."""
        return [each.record for each in self.measurements if each.record and each.record.decode_tps]

    @property
    def findings(self) -> list[Finding]:
        return _distinct(finding for each in self.measurements for finding in each.findings)

    def run(self, job: Job, on_change: Callable[[], object] = lambda: None) -> None:
        """Stage and hold every setup, measure them, and keep the results in the history, even if cancelled.

        Each run is a new process, so no prompt cache flatters the prefill.
        """
        self._start_temperature = self._cool = None if self.device.simulated else sample(self.device).temperature
        try:
            with ExitStack() as held:
                staged = {}
                # Every bench takes its folders in one order, so that no two can wait for each other.
                for measurement in sorted(self.measurements, key=self._folder_of):
                    with self._attempt(measurement, job, "Staging"):
                        staged[measurement] = self._hold(measurement, held, job)
                for number, measurement in enumerate(self.measurements, 1):
                    if measurement in staged:
                        with self._attempt(measurement, job, self._titled("Warming up", number)) as part:
                            self._prepare(measurement, staged[measurement], part)
                    on_change()
                self._take_turns(job, on_change)
        finally:
            history.keep(*self.records)
            with suppress(WorkbenchError):  # What a pulled cable leaves, the next sweep or `clean` takes.
                self._remove_spare_folders()

    def _folder_of(self, measurement: Measurement) -> str:
        return posixpath.basename(setup_folder(measurement.setup, self.device.root))

    def _hold(self, measurement: Measurement, held: ExitStack, job: Job) -> StagedSetup:
        """Stage a setup, and keep others from changing its files until the bench ends."""
        setup, number = for_measuring(measurement.setup, measurement.workload), 1
        while True:
            try:
                staged = held.enter_context(in_use(self.device, setup, job, purpose="bench"))
            except FolderTaken:
                # An earlier setup of this bench holds that folder, with other files.
                number += 1
                setup = replace(setup, name=f"{self._folder_of(measurement)[-54:]}.bench-{number}")
            else:
                if number > 1:
                    self._spare_folders.add(staged.plan.folder)
                return staged

    def _remove_spare_folders(self) -> None:
        """Clean the spare folders. Their models stay, so that the next sweep need not send them."""
        # Someone else's staging or sweep is not worth waiting for.
        job: Job = Job(lambda now: job.cancel() if now.waiting else None)
        for folder in self._spare_folders:
            for pause in _LET_GO_SECONDS:
                job.sleep(pause)
                if clean_setup(self.device, job, folder, (folder,)):
                    break

    def _prepare(self, measurement: Measurement, staged: StagedSetup, job: Job) -> None:
        """Run once without counting it, since a first run reads the model from flash and compiles kernels."""
        workload, length = measurement.workload, measurement.workload.prompt_tokens
        warmed = (staged.plan.folder, staged.plan.backend, workload)
        if not (prompt := self._prompts.get(warmed)) or not staged.staged:
            prompt = made_up_prompt(length) if length else workload.prompt
            outcome = generate_staged(self.device, staged, prompt, job)
            if not outcome.ok:
                self._add(measurement, outcome)
                return
            if length and outcome.prompt_tokens:
                # The chat template adds tokens, and only the runtime knows how many.
                prompt = made_up_prompt(2 * length - outcome.prompt_tokens)
            self._prompts[warmed] = prompt
        self._ready[measurement] = staged, prompt

    def _take_turns(self, job: Job, on_change: Callable[[], object]) -> None:
        order = list(self.measurements)
        turns: list[Measurement] = []
        for round_ in range(max(each.workload.repeats for each in order)):
            turns += [each for each in order if round_ < each.workload.repeats]
            # Going back and forth cancels a steady loss of speed, which one fixed order would charge to the last.
            order.reverse()
        started, done = time.monotonic(), 0
        while turns := [each for each in turns if not each.failure]:
            title = f"Run {done + 1} of {done + len(turns)}"
            if done:
                title += f" · {duration(max(1, (time.monotonic() - started) / done * len(turns)))} left"
            measurement = turns.pop(0)
            with self._attempt(measurement, job, title) as part:
                if len(self.measurements) > 1:
                    self._cool_down(part)
                self._add(measurement, generate_staged(self.device, *self._ready[measurement], part))
            done += 1
            on_change()

    def _add(self, measurement: Measurement, outcome: Outcome) -> None:
        measurement.outcomes.append(outcome)
        measurement.record = self.batch.record(measurement.outcomes, measurement.setup, self._start_temperature)

    def _cool_down(self, job: Job) -> None:
        """Wait until the device is about as cool as it was at the start."""
        give_up = time.monotonic() + self.batch.cooling_seconds
        while self._cool and (now := sample(self.device).temperature) and now > self._cool + _WARMER_DEGREES:
            if time.monotonic() >= give_up:
                # It gets no cooler than this, so later runs need not wait in vain.
                self._cool = now
                return
            job.report(f"Cooling from {now:.0f} °C to {self._cool + _WARMER_DEGREES:.0f} °C")
            job.sleep(1)

    @contextmanager
    def _attempt(self, measurement: Measurement, job: Job, title: str) -> Iterator[Job]:
        """Run a step of one measurement. Among several, its error is noted, and the others go on."""
        try:
            with step(job, title) as part:
                yield part
        except WorkbenchError as error:
            if isinstance(error, Cancelled | NoDevice) or len(self.measurements) == 1:
                raise
            measurement.error = error

    def _titled(self, title: str, number: int) -> str:
        return f"{title} {number} of {len(self.measurements)}" if len(self.measurements) > 1 else title


def _distinct(findings: Iterable[Finding]) -> list[Finding]:
    return worst_first({(each.cause, each.severity, each.title): each for each in findings}.values())


def for_measuring(setup: Setup, workload: Workload) -> Setup:
    """Give a setup the workload's length of answer, and a fixed seed so that each run writes the same one."""
    return replace(setup, max_tokens=workload.tokens, seed=1 if setup.seed is None else setup.seed)


@contextmanager
def step(job: Job, title: str) -> Iterator[Job]:
    """Make a Job whose progress shows under a title of its own."""

    def pass_on(now: Progress) -> None:
        if now.waiting:
            job.wait(now.label, 0)
        else:
            job.report(" · ".join(filter(None, (title, now.label))), now.done, now.total)

    part = Job(pass_on)
    job.report(title)
    with job.on_cancel(part.cancel):
        yield part
