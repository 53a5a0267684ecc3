"""Will it last? Keep a model answering for some minutes, and follow its speed, heat, clocks and RAM."""

import math
import re
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace

import msgspec

from workbench.bench import history
from workbench.bench.energy import PowerMeter, Unmeasurable
from workbench.bench.measure import Batch, Measurement, for_measuring, step
from workbench.bench.records import Moment, Run
from workbench.bench.stats import median
from workbench.bench.workload import Workload, made_up_prompt
from workbench.device.protocol import Device
from workbench.device.telemetry import Sample, sample
from workbench.errors import BadInput
from workbench.job import Job
from workbench.running.model import LoadedModel
from workbench.runtimes.events import Event, Sampled
from workbench.setups.setup import Setup
from workbench.text import duration

LONGEST_MINUTES = 240
_MOST_MOMENTS = 240
_PEAK_ANSWERS = 3


class SustainedRun:
    """One setup that answers without a pause. What was measured stays here, however `run` ends."""

    def __init__(self, device: Device, setup: Setup, workload: Workload, minutes: float, batch: Batch) -> None:
        self.device = device
        self.measurement = Measurement(setup, workload)
        self.no_energy_because: str | None = None
        self._seconds, self._batch = minutes * 60, replace(batch, kind="sustained")
        self._moments: list[Moment] = []
        self._samples: list[Sample] = []
        self._start_temperature: float | None = None

    def run(self, job: Job, on_change: Callable[[], object] = lambda: None) -> None:
        """Answer until the time is up, and keep the timeline in the history, even if cancelled.

        The model stays loaded where the runtime has a server, since loading it again would let the chip cool.
        """
        measurement, meter = self.measurement, PowerMeter(self.device)
        setup = for_measuring(measurement.setup, measurement.workload)
        self._start_temperature = None if self.device.simulated else sample(self.device).temperature
        try:
            with closing(LoadedModel(self.device, setup, self._hear)) as model:
                if (loaded := model.load(job)).ok:
                    meter.measure_idle(job)
                    with meter.measuring():
                        self._keep_answering(model, job, on_change)
                else:
                    measurement.outcomes.append(loaded)
        finally:
            if measurement.outcomes:
                measurement.record = self._with_energy(self._record(), meter)
                history.keep(measurement.record)

    def _keep_answering(self, model: LoadedModel, job: Job, on_change: Callable[[], object]) -> None:
        measurement, workload = self.measurement, self.measurement.workload
        prompt = made_up_prompt(workload.prompt_tokens) if workload.prompt_tokens else workload.prompt
        started = time.monotonic()
        while not measurement.outcomes or (measurement.outcomes[-1].ok and time.monotonic() < started + self._seconds):
            self._samples.clear()
            with step(job, f"{duration(max(1, started + self._seconds - time.monotonic()))} left") as part:
                outcome = model.generate(prompt, part)
            measurement.outcomes.append(replace(outcome, text=""))
            if outcome.simulated:
                break
            if outcome.ok:
                self._moments.append(self._moment(time.monotonic() - started, outcome.decode_tps))
                # The record takes longer to make as the run goes on, and the chip would rest meanwhile.
                if len(self._moments) % (1 + len(self._moments) // 100) == 0:
                    measurement.record = self._record()
                    on_change()

    def _hear(self, event: Event) -> None:
        if isinstance(event, Sampled):
            self._samples.append(event.sample)

    def _moment(self, seconds: float, decode_tps: float | None) -> Moment:
        moments = [
            Moment(
                seconds=seconds,
                decode_tps=decode_tps,
                temperature=each.temperature,
                throttled=each.throttled,
                cpu_mhz=each.cpu_mhz,
                gpu_mhz=each.gpu_mhz,
                memory=each.rss,
                memory_available=each.memory_available,
            )
            for each in self._samples or [Sample()]
        ]
        return _merged(moments)

    def _record(self) -> Run:
        """A crash does not void the minutes before it, which are what the user came to see."""
        measurement = self.measurement
        outcomes = [each for each in measurement.outcomes if each.ok] or measurement.outcomes
        record = self._batch.record(outcomes, measurement.setup, self._start_temperature)
        peak, sustained = peak_and_sustained(self._moments)
        group = max(1, math.ceil(len(self._moments) / _MOST_MOMENTS))
        timeline = tuple(_merged(self._moments[at : at + group]) for at in range(0, len(self._moments), group))
        # A server has the repeated prompt in its cache, so the prefill's figures would mislead.
        unmeasured = dict.fromkeys(("prefill_tps", "first_token_seconds", "prompt_tokens", "decode_stdev", "bandwidth"))
        return msgspec.structs.replace(
            record, decode_tps=sustained, peak_decode_tps=peak, timeline=timeline, runs=(), **unmeasured
        )

    def _with_energy(self, record: Run, meter: PowerMeter) -> Run:
        tokens = sum(each.generated_tokens or 0 for each in self.measurement.outcomes if each.ok)
        try:
            if not (tokens and self._moments):
                raise Unmeasurable("no tokens were counted on a real device")
            joules = meter.added_watts() * self._moments[-1].seconds
        except Unmeasurable as obstacle:
            self.no_energy_because = str(obstacle)
            return record
        self.no_energy_because = None
        return msgspec.structs.replace(record, joules_per_token=round(joules / tokens, 6))


def read_minutes(text: str) -> float:
    if not (re.fullmatch(r"[0-9]*\.?[0-9]+", text.strip()) and 0 < float(text) <= LONGEST_MINUTES):
        raise BadInput(f"The minutes cannot be {text!r}", f"Give a number above 0, up to {LONGEST_MINUTES}.")
    return float(text)


def peak_and_sustained(moments: Sequence[Moment]) -> tuple[float | None, float | None]:
    """Return the best median speed of three answers in a row, and the median speed of the run's last third."""
    speeds = [moment.decode_tps for moment in moments]
    sustained = median(moment.decode_tps for moment in moments if moment.seconds > moments[-1].seconds * 2 / 3)
    windows = [median(speeds[at : at + _PEAK_ANSWERS]) for at in range(max(1, len(speeds) - _PEAK_ANSWERS + 1))]
    return max(filter(None, [*windows, sustained]), default=None), sustained


def _merged(moments: Sequence[Moment]) -> Moment:
    """Make one moment of several, with the median of each figure."""
    return Moment(
        seconds=round(moments[-1].seconds, 3),
        decode_tps=median(each.decode_tps for each in moments),
        temperature=median(each.temperature for each in moments),
        throttled=max((each.throttled for each in moments if each.throttled is not None), default=None),
        cpu_mhz=median(each.cpu_mhz for each in moments),
        gpu_mhz=median(each.gpu_mhz for each in moments),
        memory=median(each.memory for each in moments),
        memory_available=median(each.memory_available for each in moments),
    )
