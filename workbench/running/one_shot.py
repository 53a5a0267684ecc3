"""One run of a runtime's program: it loads the model, answers one prompt and exits."""

import posixpath
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace

from workbench.device import strays
from workbench.device.protocol import Command, Device
from workbench.device.requests import Find, Read, Remove
from workbench.errors import Cancelled, WorkbenchError
from workbench.findings import Finding, Severity, worst_first
from workbench.job import Job, in_background
from workbench.logs import capture
from workbench.running.failure import explain
from workbench.running.recording import Recording
from workbench.running.review import reviewed
from workbench.running.stage import StagedSetup
from workbench.runtimes.base import DEFAULT_MAX_TOKENS, Prompt, PromptFile
from workbench.runtimes.events import Event, Listener, Loaded, LogLine, Outcome, RunLog, Started
from workbench.runtimes.scanner import Scanner, stdout_text


def run_once(device: Device, staged: StagedSetup, prompt: Prompt, job: Job, listener: Listener) -> Outcome:
    """Answer a prompt with the launcher's one-shot command. Cancelling the job gives an outcome that is `stopped`.

    The prompt reaches the program as a file, so no shell sees it, it can be long, and no command shows it.
    """
    launcher = staged.launcher
    text, raw = launcher.prompt_text(prompt)
    data = text.encode(errors="replace")
    files = {"": data, **launcher.run_files()}
    mark = in_background(lambda: capture.mark(device))
    with private_files(device, files, job, temporary=not launcher.report_suffix) as path:
        command = launcher.one_shot(PromptFile(path, len(data), raw))
        assert command
        report = path + launcher.report_suffix if launcher.report_suffix else None
        command = replace(command, temporary=tuple(path + suffix for suffix in files))
        return _Run(device, staged, text, listener).outcome(command, report, mark.result(), job)


@contextmanager
def private_files(device: Device, files: Mapping[str, bytes], job: Job, temporary: bool = False) -> Iterator[str]:
    """Write files that only the shell's user can read, and remove them after the block.

    Yields a path, and each file is at that path plus its key. The path names its owner, so that files which a
    pulled cable left behind can be told from those in use, and removed too. `temporary` says that a command
    in the block removes the files as it ends, which spares a round trip.
    """
    owner, folder = strays.claim(), f"{device.root}/prompts"
    swept, gone = in_background(lambda: _remove_abandoned(device, folder)), False
    try:
        for suffix, data in files.items():
            device.send(f"{folder}/{owner}{suffix}", [data], private=True, job=job)
        yield f"{folder}/{owner}"
        gone = temporary
    finally:
        strays.release(owner)
        swept.result()
        if not gone:
            _remove_abandoned(device, folder)


def _remove_abandoned(device: Device, folder: str) -> None:
    with suppress(WorkbenchError):
        listing = Find(folder)
        paths = [entry.path for entry in device.ask(listing, deadline=5).get(listing) or []]
        if left := tuple(path for path in paths if strays.is_abandoned(posixpath.basename(path).split(".")[0])):
            device.ask(Remove(left), deadline=5)


class _Run:
    def __init__(self, device: Device, staged: StagedSetup, prompt: str, listener: Listener) -> None:
        self._device, self._staged, self._prompt, self._listener = device, staged, prompt, listener
        self._launcher = staged.launcher
        self._log = RunLog(self._on_log_line, self._launcher.is_private)
        self._recording = Recording(device, listener, len(prompt))
        self._started_at = 0.0
        self._load_seconds: float | None = None

    def outcome(self, command: Command, report: str | None, mark: capture.Mark, job: Job) -> Outcome:
        """Start the command, stream its answer, and then read its figures or find why it failed."""
        device, launcher, recording = self._device, self._launcher, self._recording
        job.report("Loading the model")
        self._started_at = time.monotonic()
        with (
            suppress(Cancelled),
            device.start(replace(command, guard_memory=True)) as process,
            recording.watching(process),
            job.on_cancel(process.stop),
        ):
            self._listener(Started(str(command), process.pid))
            output = Scanner(stdout_text(process.output(), command.pty, self._log.add))
            recording.take(launcher.answer(output, self._prompt, self._log.add))

        log = self._log.lines()
        recording.speeds = speeds = launcher.speeds([*log, *self._read_report(report)])
        if speeds.cut_short is None and speeds.generated_tokens is not None:
            speeds.cut_short = speeds.generated_tokens >= (launcher.plan.setup.max_tokens or DEFAULT_MAX_TOKENS)
        outcome = replace(
            recording.added_to(self._staged.outcome(device)),
            command=str(command),
            load_seconds=self._load_seconds,
            placement=launcher.placement(log),
        )
        if job.cancelled:
            return replace(outcome, stopped=True)
        outcome = replace(outcome, exit_code=process.exit_code)
        if process.exit_code == 0 and (outcome.text or outcome.generated_tokens is not None):
            return reviewed(replace(outcome, build=launcher.build(log)), log)
        job.report("Finding the cause")
        findings = explain(device, outcome.plan, log, mark, recording.hang or process.exit_code)
        if outcome.text and any(finding.cause == "context-full" for finding in findings):
            return _ended_by_full_context(reviewed(replace(outcome, build=launcher.build(log)), log))
        return replace(outcome, findings=tuple(findings))

    def _read_report(self, path: str | None) -> list[str]:
        contents = self._device.ask(Read(path)).get(Read(path)) if path else None
        return [contents.decode(errors="replace")] if contents else []

    def _on_log_line(self, event: Event) -> None:
        self._listener(event)
        marker = self._launcher.loaded_marker
        if self._load_seconds is None and marker and isinstance(event, LogLine) and marker in event.text:
            self._load_seconds = time.monotonic() - self._started_at
            self._recording.prompt_taken()
            self._listener(Loaded(self._launcher.placement(self._log.lines())))


def _ended_by_full_context(outcome: Outcome) -> Outcome:
    """Keep an answer that filled the context, with a warning. Some runtimes fail then, although the text is sound."""
    fix = "Ask for a shorter answer (-n), or use a longer context."
    warning = Finding("context-full", Severity.WARNING, "The answer ends where the context was full", (), fix)
    return replace(outcome, cut_short=True, findings=tuple(worst_first([warning, *outcome.findings])))
