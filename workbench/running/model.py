"""A model that answers one request after another. Chat, presenter mode and `serve` are built on it."""

import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace

from workbench.device.protocol import Device
from workbench.errors import Cancelled, DeviceLost, WorkbenchError
from workbench.findings import Finding, Severity
from workbench.job import Job
from workbench.logs import capture
from workbench.running.failure import explain
from workbench.running.one_shot import private_files, run_once
from workbench.running.recording import Recording
from workbench.running.review import reviewed
from workbench.running.stage import StagedSetup, in_use
from workbench.runtimes.base import Prompt, Sampling, ServerLauncher
from workbench.runtimes.events import Event, Listener, Loaded, Outcome, RunLog, Started, Token, ignore
from workbench.runtimes.server import Disconnected, Rejected, Server, TooLong, free_port
from workbench.setups.setup import Setup

IDLE_SECONDS = 600.0
"""How long a server that has no key may listen without a request."""
_POLL_SECONDS = 0.05


class LoadedModel:
    """Keeps a setup's model in its runtime's server, or where there is none, runs the program once for each answer.

    Any thread may call any method. After a crash, a pulled cable or `close`, the next request loads it again.
    """

    def __init__(
        self,
        device: Device,
        setup: Setup | StagedSetup,
        listener: Listener = ignore,
        force: bool = False,
        purpose: str = "chat",
    ) -> None:
        self.device = device
        self.server: ModelServer | None = None
        self._setup, self._listener, self._force = setup, listener, force
        self._staged: StagedSetup | None = None
        self._purpose, self._in_use = purpose, ExitStack()
        self._loading, self._answering = threading.Lock(), threading.Lock()

    @property
    def loaded(self) -> bool:
        """Whether a server holds the model in the device's memory now."""
        with suppress(DeviceLost):
            return (server := self.server) is not None and not server.http.ended()
        return False

    def load(self, job: Job, prompt_bytes: int = 0) -> Outcome:
        """Stage the setup and start its server, unless that is done. The outcome has the placement, and no text."""
        with _holding(self._loading, job):
            if (server := self.server) and self.loaded:
                return server.outcome
            if self._staged and not server:
                return self._staged.outcome(self.device)
            self.close()
            staged = self._setup
            if isinstance(staged, Setup):
                using = in_use(self.device, staged, job, self._force, self._listener, self._purpose)
                staged = self._in_use.enter_context(using)
            if staged.staged is None:
                return staged.outcome(self.device)
            launcher = staged.launcher
            if not isinstance(launcher, ServerLauncher) or (not launcher.can_serve() and launcher.one_shot(None)):
                self._staged = staged
                return staged.outcome(self.device)
            try:
                self.server = server = ModelServer(self.device, staged, launcher, self._listener, prompt_bytes, job)
                outcome = server.load(job)
            except BaseException:
                self.close()
                raise
            if server.outcome.load_seconds is None:
                self.close()
            else:
                self._close_when_idle(server)
            return outcome

    def generate(
        self,
        prompt: Prompt,
        job: Job,
        sampling: Sampling | None = None,
        on_token: Callable[[Token], None] | None = None,
    ) -> Outcome:
        """Answer one prompt. Cancelling the job stops the answer, and the outcome keeps what there is of it.

        The answer's pieces go to `on_token` if it is given, and otherwise to the listener. Raises DeviceLost.
        """

        def listener(event: Event) -> None:
            if on_token and isinstance(event, Token):
                on_token(event)
            else:
                self._listener(event)

        text = prompt if isinstance(prompt, str) else "".join(message.content for message in prompt)
        with _holding(self._answering, job):
            loading = self.load(job, len(text.encode(errors="replace")))
            if staged := self._staged:
                try:
                    return run_once(self.device, staged.with_sampling(sampling), prompt, job, listener)
                except DeviceLost:
                    self.close()  # The hold on its files went with the connection.
                    raise
            if not (server := self.server):
                return loading
            outcome = server.generate(prompt, sampling or Sampling(), Recording(self.device, listener, len(text)), job)
            self._close_when_idle(server)
            return outcome

    def crash(self) -> Outcome | None:
        """Why the server ended, if it has ended by itself. Raises DeviceLost if the cable was pulled."""
        server = self.server
        if not server or not server.http.ended() or server.closed:
            return None
        return server.failed(server.outcome, Disconnected())

    def close(self) -> None:
        """Take the model out of the device's memory, and let others replace its files."""
        server, self.server, self._staged = self.server, None, None
        with self._in_use:
            if server:
                server.close()

    def _close_when_idle(self, server: "ModelServer") -> None:
        """A server with no key is open to the device's other apps, so it does not wait long for a next request."""

        def close() -> None:
            if self._answering.acquire(blocking=False):
                if self.server is server and server.idle_timer is timer:
                    self.close()
                self._answering.release()

        if not server.http.key:
            server.idle_timer = timer = threading.Timer(IDLE_SECONDS, close)
            timer.daemon = True
            timer.start()


class ModelServer:
    """A runtime's server for one staged setup, from its start to its end. Whoever makes one closes it."""

    def __init__(
        self,
        device: Device,
        staged: StagedSetup,
        launcher: ServerLauncher,
        listener: Listener,
        prompt_bytes: int,
        job: Job,
    ) -> None:
        self.closed = False
        self.idle_timer: threading.Timer | None = None
        self._device, self._launcher, self._listener = device, launcher, listener
        port = free_port(device)
        key = secrets.token_hex(24) if launcher.takes_key() else None
        with ExitStack() as key_file:
            path = key_file.enter_context(private_files(device, {"": key.encode()}, job)) if key else None
            command = replace(launcher.server(port, prompt_bytes, path), temporary=(path,) if path else ())
            self._mark = capture.mark(device)
            self._started_at = time.monotonic()
            self.http = Server(device, command, port, RunLog(listener, launcher.is_private), key)
            self._key_file = key_file.pop_all()
        self.api = launcher.api(self.http)
        plan = staged.plan if key else replace(staged.plan, findings=(*staged.findings, _open_to_other_apps()))
        self.outcome = replace(staged.outcome(device), plan=plan, findings=plan.findings, command=str(command))
        """What every answer of this server has in common."""

    def load(self, job: Job) -> Outcome:
        """Wait until the model is in memory, or the server has failed."""
        try:
            with self._key_file:
                self._listener(Started(str(self.http.command), self.http.process.pid))
                job.report("Loading the model")
                self.http.wait_until_ready(self._launcher.ready_path, job)
            self.api.load(job)
        except (Disconnected, Rejected) as error:
            return self.failed(self.outcome, error)
        load_seconds = time.monotonic() - self._started_at
        lines = self.http.settled_log()
        placement, build = self._launcher.placement(lines), self._launcher.build(lines)
        self._listener(Loaded(placement))
        loaded = replace(self.outcome, load_seconds=load_seconds, placement=placement, build=build)
        self.outcome = reviewed(loaded, lines)
        return self.outcome

    def generate(self, prompt: Prompt, sampling: Sampling, recording: Recording, job: Job) -> Outcome:
        stopped = False
        try:
            with recording.watching(self.http.process):
                job.report("Answering")
                recording.prompt_taken()
                recording.take(self.api.generate(prompt, sampling, recording.speeds, job))
        except Cancelled:
            stopped = True
        except (Disconnected, Rejected) as error:
            return self.failed(recording.added_to(self.outcome), error, recording.hang)
        return reviewed(replace(recording.added_to(self.outcome), stopped=stopped), self.http.log.lines())

    def failed(self, outcome: Outcome, error: WorkbenchError, hang: Finding | None = None) -> Outcome:
        """Add to an outcome why its request raised `error`. Raises DeviceLost or Cancelled if that was the reason."""
        if self.closed:
            raise Cancelled from error
        if isinstance(error, TooLong):
            fix = "Shorten the prompt, or raise the setup's context (--context) where the model allows it."
            title = "The prompt does not fit the model's context"
            return replace(outcome, findings=(Finding("context-full", Severity.ERROR, title, (error.title,), fix),))
        died = isinstance(error, Disconnected) and self.http.died()
        exit_code = self.http.process.exit_code
        # A server that is still running may have put its reason in the reply, and not in the log.
        log = [*self.http.settled_log(), *([] if died else error.title.splitlines())]
        findings = explain(self._device, outcome.plan, log, self._mark, hang or exit_code)
        return replace(outcome, findings=tuple(findings), exit_code=exit_code)

    def close(self) -> None:
        self.closed = True
        if self.idle_timer:
            self.idle_timer.cancel()
        self.http.close()


def _open_to_other_apps() -> Finding:
    return Finding(
        "server-open",
        Severity.NOTE,
        "This runtime's server takes no key, so other apps on the device can use it while the model is loaded",
        fix=f"Workbench stops it after {IDLE_SECONDS / 60:.0f} idle minutes, and loads it again at the next request.",
    )


@contextmanager
def _holding(lock: threading.Lock, job: Job) -> Iterator[None]:
    """Take a lock, in a wait that cancelling the job ends."""
    while not lock.acquire(timeout=_POLL_SECONDS):
        job.check()
    try:
        yield
    finally:
        lock.release()
