"""Before the room arrives: is the model warm, and is the device cool, charged and not short of memory?"""

from dataclasses import dataclass

from workbench.device.telemetry import Sample, sample
from workbench.job import Job
from workbench.present.answer import day_and_time
from workbench.present.demo import DemoSession, prompts_of
from workbench.runtimes.events import Outcome
from workbench.text import size

_WARM_CELSIUS = 60
_LOW_BATTERY_PERCENT = 30
_LOW_MEMORY = 500_000_000


@dataclass(frozen=True)
class Check:
    good: bool | None
    """None if the device would not say."""
    line: str


def get_ready(demo: DemoSession, job: Job) -> list[Check]:
    """Load the model and look at the device. A recording of other files than those that run now is dropped."""
    outcome = demo.warm(job)
    if not (outcome and demo.device):
        return [Check(False, "The device is not available, so answers will come from the recording."), _rehearsed(demo)]
    if demo.recording and demo.recording.is_outdated_by(outcome):
        demo.recording = None
    return [model_check(outcome), *device_checks(sample(demo.device)), _rehearsed(demo)]


def device_checks(now: Sample) -> list[Check]:
    """A device with no battery has no line for it."""
    return [check for check in (_heat(now), _battery(now), _memory(now)) if check]


def model_check(outcome: Outcome) -> Check:
    if not outcome.ok:
        return Check(False, "The model could not start. Press Escape to see why.")
    if outcome.fell_back:
        return Check(False, "The model is loaded, but not on the processor that was asked for.")
    if any(finding.cause == "cpu-fallback" for finding in outcome.findings):
        return Check(None, "The model is loaded, but its log does not show on which processor.")
    return Check(True, "The model is loaded and ready.")


def _rehearsed(demo: DemoSession) -> Check:
    if not (recording := demo.recording):
        return Check(False, "Not rehearsed, so there is no comparison and no recording. Press Ctrl+R.")
    if not all(recording.answer_to(prompt, recording.backend) for prompt in prompts_of(demo.setup)):
        return Check(False, "Some prompts are newer than the rehearsal. Press Ctrl+R to rehearse again.")
    return Check(True, f"Rehearsed and recorded on {day_and_time(recording.made_at)}.")


def _heat(now: Sample) -> Check:
    if now.throttled:
        return Check(False, "The device is slowing itself to stay cool. Let it rest.")
    if now.temperature is None:
        return Check(None, "The device does not give its temperature.")
    if now.temperature >= _WARM_CELSIUS:
        return Check(False, f"The chip is warm, at {now.temperature:.0f} °C. Let it rest.")
    return Check(True, f"The chip is cool, at {now.temperature:.0f} °C.")


def _battery(now: Sample) -> Check | None:
    if now.battery_percent is None:
        return None
    if now.battery_percent < _LOW_BATTERY_PERCENT:
        return Check(False, f"The battery is low, at {now.battery_percent}%. Charge it.")
    return Check(True, f"The battery is at {now.battery_percent}%.")


def _memory(now: Sample) -> Check:
    if now.memory_available is None:
        return Check(None, "The device does not give its free memory.")
    if now.memory_available < _LOW_MEMORY:
        return Check(False, f"Only {size(now.memory_available)} of memory is free. Close other apps.")
    return Check(True, f"{size(now.memory_available)} of memory is free.")
