"""Stage a setup, and generate one answer with it."""

import time
from contextlib import closing
from dataclasses import replace

from workbench.device.protocol import Command, Device
from workbench.diagnosis.garble import garbled
from workbench.findings import Finding, Severity, has_error
from workbench.job import Job
from workbench.logs import capture
from workbench.running.chat import Conversation
from workbench.running.failure import explain
from workbench.running.prompts import encoded, prompt_file
from workbench.running.recording import Recording
from workbench.running.review import on_cpu, reviewed
from workbench.running.stage import StagedSetup, stage
from workbench.running.watchdog import Watchdog
from workbench.runtimes.events import Event, Listener, Loaded, LogLine, Outcome, Started, ignore
from workbench.runtimes.runlog import RunLog
from workbench.runtimes.scanner import Scanner, stdout_text
from workbench.setups.setup import Backend, Setup

# This form works with a chat template and without one.
KNOWN_QUESTION = "Question: What is the capital of France?\nAnswer:"
_KNOWN_ANSWER = "Paris"
_KNOWN_ANSWER_TOKENS = 32


def generate(
    device: Device, setup: Setup, prompt: str, job: Job, listener: Listener = ignore, force: bool = False
) -> Outcome:
    """A failure is among the outcome's findings. Raises only BadInput, Cancelled and the device's own errors."""
    encoded(prompt)
    return generate_staged(device, stage(device, setup, job, force, listener), prompt, job, listener)


def generate_staged(device: Device, launch: StagedSetup, prompt: str, job: Job, listener: Listener = ignore) -> Outcome:
    if launch.staged is None:
        return launch.outcome(device)
    if launch.launcher.one_shot(None) is None:
        with closing(Conversation(device, launch, listener)) as conversation:
            outcome = conversation.ask(prompt, job)
        job.check()
        return outcome
    launch.launcher.check_prompt(prompt)
    with prompt_file(device, prompt, job) as file:
        command = launch.launcher.one_shot(file)
        assert command
        return _OneShot(device, launch, listener).run(replace(command, temporary=(file.path,)), prompt, job)


class _OneShot:
    def __init__(self, device: Device, launch: StagedSetup, listener: Listener) -> None:
        self._device, self._launch, self._launcher, self._listener = device, launch, launch.launcher, listener
        self._log = RunLog(self._hear, self._launcher.shows_prompt)
        self._recording = Recording(device, listener)
        self._started_at = 0.0
        self._load_seconds: float | None = None

    def run(self, command: Command, prompt: str, job: Job) -> Outcome:
        device, launcher, log, recording = self._device, self._launcher, self._log, self._recording
        job.report("Loading the model")
        mark, watchdog = capture.mark(device), Watchdog(len(prompt))
        self._started_at = time.monotonic()
        with device.start(command) as process, recording.sampling(process.pid), job.on_cancel(process.stop):
            self._listener(Started(str(command), process.pid))
            output = Scanner(stdout_text(process.output(), command.pty, log.add))
            with watchdog.guarding(process.stop):
                recording.take(watchdog.watched(launcher.answer(output, prompt, log.add)))

        lines = log.lines()
        recording.speeds = launcher.speeds(lines)
        outcome = replace(
            recording.added_to(self._launch.outcome(device)),
            command=str(command),
            exit_code=process.exit_code,
            load_seconds=self._load_seconds,
            placement=launcher.placement(lines),
        )
        if process.exit_code == 0 and (outcome.text or outcome.generated_tokens is not None):
            return reviewed(replace(outcome, build=launcher.build(lines)), lines)
        job.report("Finding the cause")
        findings = explain(device, outcome.plan, lines, mark, watchdog.hang or process.exit_code)
        return replace(outcome, findings=tuple(findings))

    def _hear(self, event: Event) -> None:
        self._listener(event)
        if self._load_seconds is None and isinstance(event, LogLine) and self._launcher.prompt_taken in event.text:
            self._load_seconds = time.monotonic() - self._started_at
            self._recording.prompt_taken()
            self._listener(Loaded(self._launcher.placement(self._log.lines())))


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
