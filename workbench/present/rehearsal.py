"""Runs every prompt of a demo on every backend beforehand, says whether the demo is ready, and keeps a recording."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from itertools import count
from posixpath import basename

import msgspec

from workbench.device.protocol import Device
from workbench.device.telemetry import sample
from workbench.doctor.check import check
from workbench.errors import BadInput
from workbench.findings import Finding, faults, has_error
from workbench.inventory.facts import Facts
from workbench.job import Job
from workbench.planning.plan import Plan
from workbench.present import recording
from workbench.present.answer import Answer, Flaw, conclusion, seconds, times
from workbench.present.demo import ANSWER_TOKENS, prompts_of, timed_answer
from workbench.present.readiness import Check, device_checks
from workbench.present.recording import BACKEND_NAMES, DemoRecording
from workbench.running.model import LoadedModel
from workbench.runtimes.events import Outcome, Token
from workbench.setups.setup import Setup
from workbench.text import counted

"""How its progress labels start. Others, from staging, may hold a path."""


@dataclass(frozen=True)
class Rehearsal:
    checks: list[Check]
    findings: list[Finding]
    """What stopped the setup itself."""
    recording: DemoRecording | None
    """None if the demo is not ready. An earlier recording is then left as it was."""

    @property
    def verdict(self) -> str:
        if not self.recording:
            return "The demo is not ready."
        advice = " See the warnings." if any(each.good is False for each in self.checks) else ""
        return f"The demo is ready, and recorded in case the device fails.{advice}"


def device_name(facts: Facts | None) -> str:
    """What the audience knows the chip as."""
    return (facts and (facts.marketing_name.value or facts.soc.value or facts.model.value)) or "This device"


def rehearse(device: Device, setup: Setup, job: Job) -> Rehearsal:
    """Raises only BadInput, Cancelled and the device's own errors."""
    condition = device_checks(sample(device))  # Before the work warms it.
    results = _ask_all(device, setup, job)
    last_answer, last = results[-1]
    checks = [_judge(number, *result) for number, result in enumerate(results, 1)]
    if not last_answer.is_fit_to_show or not last.staged:
        return Rehearsal([*checks, *condition], faults(last.findings), None)

    own = last.plan.backend
    answers = {own: [answer for answer, _ in results]}
    for backend, name in BACKEND_NAMES.items():
        other = replace(setup, backend=backend)
        if backend is own or last_answer.flaw or not _is_comparable(device, other, last.plan, job):
            continue
        theirs = [answer for answer, _ in _ask_all(device, other, job, name)]
        if flaw := next((answer.flaw for answer in theirs if answer.flaw), None):
            checks.append(Check(False, f"{name} {flaw}, so Compare will not offer it."))
        else:
            answers[backend] = theirs
            pair = max(zip(answers[own], theirs, strict=True), key=lambda both: min(len(each.text) for each in both))
            checks.append(Check(True, f"Compare with {name} works. {conclusion((BACKEND_NAMES[own], name), pair)}"))

    now = datetime.now().astimezone()
    made = DemoRecording(
        made_at=now,
        device_name=device_name(last.plan.facts),
        simulated=device.simulated,
        model=str(setup.model),
        backend=own,
        fingerprint=last.staged.fingerprint,
        answers={backend: [_to_keep(answer, now) for answer in each] for backend, each in answers.items()},
    )
    recording.save(made, setup, device.serial)
    return Rehearsal([*checks, *condition], [], made)


def _is_comparable(device: Device, other: Setup, own: Plan, job: Job) -> bool:
    """Whether the setup on another backend passes its checks, with the same model and nothing more to download."""
    try:
        plan = check(device, other, job)
    except BadInput:
        return False
    return not has_error(plan.findings) and basename(plan.model) == basename(own.model)


def _ask_all(device: Device, setup: Setup, job: Job, backend_name: str = "") -> list[tuple[Answer, Outcome]]:
    """Stops at the first answer that could not be shown."""
    results, prompts = [], prompts_of(setup)
    limited = replace(setup, max_tokens=setup.max_tokens or ANSWER_TOKENS)
    with closing(LoadedModel(device, limited, purpose="present")) as model:
        for number, prompt in enumerate(prompts, 1):
            label = f"Rehearsing prompt {number} of {len(prompts)}" + (f" on {backend_name}" if backend_name else "")
            results.append(timed_answer(model, prompt, job, partial(_report, job, label, count(1))))
            job.check()
            if not results[-1][0].is_fit_to_show:
                break
    return results


def _report(job: Job, label: str, tokens: Iterator[int], _: Token) -> None:
    job.report(f"{label}: {counted(next(tokens), 'token')}", for_audience=True)


def _judge(number: int, answer: Answer, outcome: Outcome) -> Check:
    start = f"Prompt {number}"
    if outcome.cut_short and (answer.is_fit_to_show or answer.flaw is Flaw.EMPTY):
        return Check(False, f"{start}: the answer was cut off. Ask for a short one, or raise max_tokens.")
    if answer.flaw:
        return Check(None if answer.is_fit_to_show else False, f"{start}: the model {answer.flaw}.")
    parts = [f"{start} is answered on the {answer.processor}" if answer.processor else f"{start} is answered"]
    if not answer.simulated:
        parts += [f"starting in {seconds(wait)} s"] if (wait := answer.first_token_seconds) else []
        parts += [f"at {times(ratio)} reading speed"] if (ratio := answer.times_reading_speed) else []
    return Check(True, ", ".join(parts) + ".")


def _to_keep(answer: Answer, now: datetime) -> Answer:
    """A simulated device has no speeds to store."""
    if answer.simulated:
        answer = msgspec.structs.replace(answer, decode_tps=None, first_token_seconds=None)
    return msgspec.structs.replace(answer, recorded_at=now)
