"""A model that stays loaded, in its runtime's server. Chat and serve are built on it."""

import time
from dataclasses import replace

from workbench.device.protocol import Device
from workbench.errors import WorkbenchError
from workbench.findings import Finding, Severity
from workbench.job import Job
from workbench.logs import capture
from workbench.running.failure import explain
from workbench.running.review import reviewed
from workbench.running.stage import StagedSetup
from workbench.runtimes.events import Listener, Loaded, Outcome, Started
from workbench.runtimes.runlog import RunLog
from workbench.runtimes.server import Disconnected, Rejected, Server, TooLong, free_port


class ModelServer:
    """Starts the server. Whoever makes one closes it."""

    def __init__(self, device: Device, launch: StagedSetup, listener: Listener, prompt_bytes: int = 0) -> None:
        self._device, self._launcher, self._listener = device, launch.launcher, listener
        port = free_port(device)
        command = self._launcher.server(port, prompt_bytes)
        self._mark = capture.mark(device)
        self._started_at = time.monotonic()
        self.server = Server(device, command, port, RunLog(listener, self._launcher.shows_prompt))
        self.api = self._launcher.api(self.server)
        self.outcome = replace(launch.outcome(device), command=str(command))
        """What every answer of this server has in common."""

    def load(self, job: Job) -> Outcome:
        self._listener(Started(str(self.server.command), self.server.process.pid))
        job.report("Loading the model")
        try:
            self.server.wait_until_ready(self._launcher.ready_path, job)
            self.api.load(job)
        except (Disconnected, Rejected) as error:
            return self.failed(self.outcome, error)
        load_seconds = time.monotonic() - self._started_at
        lines = self.server.settled_log()
        placement, build = self._launcher.placement(lines), self._launcher.build(lines)
        self.outcome = replace(self.outcome, load_seconds=load_seconds, placement=placement, build=build)
        self._listener(Loaded(placement))
        return reviewed(self.outcome, lines)

    def failed(self, outcome: Outcome, error: WorkbenchError, hang: Finding | None = None) -> Outcome:
        """The outcome of a request that raised this. Raises DeviceLost if that was the reason."""
        if isinstance(error, TooLong):
            fix = "Shorten the prompt, or raise the setup's context (--context) where the model allows it."
            title = "The prompt does not fit the model's context"
            return replace(outcome, findings=(Finding("context-full", Severity.ERROR, title, (error.title,), fix),))
        died = isinstance(error, Disconnected) and self.server.died()
        exit_code = self.server.process.exit_code
        # PowerServe puts its exceptions in the reply, and not in the log.
        log = [*self.server.settled_log(), *([] if died else error.title.splitlines())]
        findings = explain(self._device, outcome.plan, log, self._mark, hang or exit_code)
        return replace(outcome, findings=tuple(findings), exit_code=exit_code)

    def close(self) -> None:
        self.server.close()
