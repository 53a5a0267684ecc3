"""A chat of many turns, with the model kept loaded."""

from contextlib import suppress
from dataclasses import replace

from workbench.device.protocol import Device
from workbench.errors import Cancelled, DeviceLost
from workbench.job import Job
from workbench.planning.plan import Plan
from workbench.running.model_server import ModelServer
from workbench.running.prompts import encoded
from workbench.running.recording import Recording
from workbench.running.review import reviewed
from workbench.running.stage import StagedSetup, stage
from workbench.running.watchdog import Watchdog
from workbench.runtimes.base import Message
from workbench.runtimes.events import Listener, Outcome, ignore
from workbench.runtimes.registry import RUNTIMES
from workbench.runtimes.server import Disconnected, Rejected, TooLong
from workbench.setups.setup import Setup


def can_chat(plan: Plan) -> bool:
    """Whether the runtime's folder has a server that can run this plan."""
    return RUNTIMES[plan.runtime].launcher.can_serve(plan)


class Conversation:
    """One call at a time, but any thread may `close`. A crash or a pulled cable loses the model, not the turns."""

    def __init__(self, device: Device, setup: Setup | StagedSetup, listener: Listener = ignore) -> None:
        self.messages: list[Message] = []
        self._device, self._setup, self._listener = device, setup, listener
        self._model_server: ModelServer | None = None

    @property
    def loaded(self) -> bool:
        with suppress(DeviceLost):
            return self._model_server is not None and not self._model_server.server.ended()
        return False

    def load(self, job: Job, prompt_bytes: int = 0) -> Outcome:
        """Stage and load, unless the model is loaded. The outcome has the placement, and no text."""
        if (model_server := self._model_server) and self.loaded:
            return reviewed(model_server.outcome, model_server.server.log.lines())
        self.close()
        launch = self._setup
        if isinstance(launch, Setup):
            launch = stage(self._device, launch, job, listener=self._listener)
        if launch.staged is None:
            return launch.outcome(self._device)
        self._model_server = model_server = ModelServer(self._device, launch, self._listener, prompt_bytes)
        try:
            return model_server.load(job)
        finally:
            if model_server.outcome.load_seconds is None:
                self.close()

    def ask(self, prompt: str, job: Job) -> Outcome:
        """Cancelling the job stops this answer and keeps what there is of it. Raises DeviceLost.

        When the context is full, the oldest turns are forgotten.
        """
        loading = self.load(job, len(encoded(prompt)))
        if not (model_server := self._model_server):
            return loading
        recording, stopped = Recording(self._device, self._listener), False
        question = Message("user", prompt)
        process = model_server.server.process
        watchdog = Watchdog(sum(len(message.content) for message in (*self.messages, question)))
        try:
            with recording.sampling(process.pid), watchdog.guarding(process.stop):
                self._answer(model_server, question, recording, watchdog, job)
        except Cancelled:
            stopped = True
        except (Disconnected, Rejected) as error:
            if self._model_server is not model_server:
                raise Cancelled from error
            return model_server.failed(recording.added_to(model_server.outcome), error, watchdog.hang)
        if recording.text:
            self.messages += [question, Message("assistant", recording.text)]
        outcome = replace(recording.added_to(model_server.outcome), stopped=stopped)
        return reviewed(outcome, model_server.server.log.lines())

    def reset(self) -> None:
        """Forget the turns, and stay loaded."""
        self.messages = []

    def close(self) -> None:
        model_server, self._model_server = self._model_server, None
        if model_server:
            model_server.close()

    def _answer(
        self, model_server: ModelServer, question: Message, recording: Recording, watchdog: Watchdog, job: Job
    ) -> None:
        job.report("Answering")
        remembered = self.messages
        while True:
            try:
                recording.prompt_taken()
                recording.take(watchdog.watched(model_server.api.chat([*remembered, question], recording.speeds, job)))
            except TooLong:
                if not remembered:
                    raise
                remembered = remembered[2:]
            else:
                self.messages = remembered
                return
