"""Stage a setup, and generate one answer with it."""

from contextlib import closing
from dataclasses import replace

from workbench.device.protocol import Device
from workbench.diagnosis.garble import garbled
from workbench.findings import Finding, Severity, has_error
from workbench.job import Job
from workbench.running.one_shot import run_once
from workbench.running.prompts import check_prompt
from workbench.running.review import on_cpu
from workbench.running.stage import StagedSetup, in_use
from workbench.runtimes.events import Listener, Message, Outcome, ignore
from workbench.setups.setup import Backend, Setup

# This form works with a chat template and without one.
KNOWN_QUESTION = "Question: What is the capital of France?\nAnswer:"
_KNOWN_ANSWER = "Paris"
_KNOWN_ANSWER_TOKENS = 32


def generate(
    device: Device,
    setup: Setup,
    prompt: str,
    job: Job,
    listener: Listener = ignore,
    force: bool = False,
    raw: bool = False,
) -> Outcome:
    """Check and stage a setup, and answer one prompt with it. Unless `raw`, the model's chat template is applied.

    A failure is among the outcome's findings. Raises only BadInput, Cancelled and the device's own errors.
    """
    check_prompt(prompt)
    with in_use(device, setup, job, force, listener) as staged:
        return generate_staged(device, staged, prompt, job, listener, raw)


def generate_staged(
    device: Device, staged: StagedSetup, prompt: str, job: Job, listener: Listener = ignore, raw: bool = False
) -> Outcome:
    """Like `generate`, for a setup that is staged already."""
    if staged.staged is None:
        return staged.outcome(device)
    asked = prompt if raw else [Message("user", prompt)]
    if staged.launcher.one_shot(None):
        outcome = run_once(device, staged, asked, job, listener)
    else:
        from workbench.running.model import LoadedModel  # HTTP is slow to import.

        with closing(LoadedModel(device, staged, listener)) as model:
            outcome = model.generate(asked, job)
    job.check()
    return outcome


def known_answer_check(
    device: Device, setup: Setup, job: Job, listener: Listener = ignore, force: bool = False
) -> list[Finding]:
    """Ask what any model knows. If the answer is wrong, the CPU's says whether to blame the backend."""
    greedy = replace(setup, temperature=0, max_tokens=_KNOWN_ANSWER_TOKENS)
    tried = generate(device, greedy, KNOWN_QUESTION, job, listener, force)
    if not tried.ok or _knows(tried):
        return [finding for finding in tried.findings if has_error([finding]) or finding.cause == "cpu-fallback"]

    backend = tried.plan.backend
    evidence = [f"asked: {KNOWN_QUESTION!r}", f"{backend}: {tried.text!r}"]
    title, severity = "The model does not give a known answer", Severity.WARNING
    fix = "The CPU is no better, so suspect the model file, or a model that thinks at length before it answers."
    if backend is not Backend.CPU:
        reference = generate(device, replace(greedy, backend=Backend.CPU), KNOWN_QUESTION, job, listener, force)
        if not reference.ok:
            fix = f"It could not be compared with the CPU: {reference.findings[0].title}"
        else:
            evidence.append(f"cpu: {reference.text!r}")
        if reference.ok and _knows(reference):
            title, severity = f"The {backend} backend gets wrong what the CPU gets right", Severity.ERROR
            fix = "Its driver or kernels compute this model wrongly. Use another backend, driver or quantisation."
    remedy = on_cpu(replace(tried.plan, setup=setup)) if severity is Severity.ERROR else None
    return [Finding("garbled-output", severity, title, tuple(evidence), fix, remedy=remedy)]


def _knows(outcome: Outcome) -> bool:
    return _KNOWN_ANSWER in outcome.text and not garbled(outcome.text)
