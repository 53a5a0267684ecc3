"""Run one setup several times, and say how fast it was and how steady."""

import statistics
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from workbench.bench import history
from workbench.bench.bandwidth import bytes_per_token
from workbench.bench.figures import Spread, spread
from workbench.device.protocol import Device
from workbench.findings import Finding, worst_first
from workbench.job import Job
from workbench.running.generate import generate_staged
from workbench.running.stage import stage
from workbench.runtimes.events import Outcome
from workbench.setups.setup import Setup

PROMPT = (
    "A small town on the coast has one lighthouse, one school and a fleet of twelve fishing boats. One winter, "
    "a storm cuts the only road, and the power fails for nine days. The keeper of the lighthouse, a teacher "
    "who has just arrived, and the oldest captain in the harbour must find a way to keep the lamp burning, "
    "bring the last boat home and feed four hundred people. Write a long, detailed story about those nine "
    "days, with one chapter for each day. Describe the weather, the people and what they say to each other."
)
_SLOWDOWN = 0.1
"""Less than this is within the usual noise of a phone."""


@dataclass(frozen=True)
class Workload:
    repeats: int = 5
    tokens: int = 128
    prompt: str = PROMPT
    warm_up: bool = True
    """A first run reads the model from flash and compiles kernels, so it is not counted."""


@dataclass(frozen=True)
class Measurement:
    repeats: tuple[Outcome, ...]
    """It ends at the first that failed. A simulated device's have no speeds."""

    @property
    def last(self) -> Outcome:
        return self.repeats[-1]

    @property
    def findings(self) -> list[Finding]:
        by_cause = {(f.cause, f.severity, f.title): f for each in self.repeats for f in each.findings}
        return worst_first(by_cause.values())

    @property
    def prefill(self) -> Spread | None:
        return spread(each.prefill_tps for each in self.repeats if self.last.ok)

    @property
    def decode(self) -> Spread | None:
        return spread(each.decode_tps for each in self.repeats if self.last.ok)

    @property
    def bandwidth(self) -> float | None:
        weights = bytes_per_token(self.last.plan)
        return weights * self.decode.median if weights and self.decode else None

    @property
    def slowdown(self) -> float | None:
        """The share of speed lost, if every run of the second half was clearly slower than all of the first."""
        speeds = [each.decode_tps for each in self.repeats if each.decode_tps]
        if len(speeds) < 4:
            return None
        early, late = speeds[: len(speeds) // 2], speeds[-(len(speeds) // 2) :]
        lost = 1 - statistics.median(late) / statistics.median(early)
        return lost if lost >= _SLOWDOWN and max(late) < min(early) else None


def measure(device: Device, setup: Setup, job: Job, workload: Workload, kind: str = "bench") -> Measurement:
    """Stages the setup, and adds the result to the history. Each run is a new process, so none has a cache."""
    seed = 1 if setup.seed is None else setup.seed
    launch = stage(device, replace(setup, max_tokens=workload.tokens, seed=seed), job)
    repeats: list[Outcome] = []
    for number in range(0 if workload.warm_up else 1, workload.repeats + 1):
        with step(job, f"Run {number} of {workload.repeats}" if number else "Warming up") as part:
            outcome = generate_staged(device, launch, workload.prompt, part)
        if outcome.simulated:
            outcome = replace(outcome, prefill_tps=None, decode_tps=None, first_token_seconds=None)
        if number or not outcome.ok:
            repeats.append(outcome)
        if not outcome.ok:
            break
    history.record(*repeats, kind=kind)
    return Measurement(tuple(repeats))


@contextmanager
def step(job: Job, name: str) -> Iterator[Job]:
    """A Job whose progress shows under a name of its own."""
    part = Job(lambda now: job.report(" · ".join(filter(None, (name, now.label))), now.done, now.total))
    job.report(name)
    with job.on_cancel(part.cancel):
        yield part
