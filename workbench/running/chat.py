"""A chat of many turns, with the model kept loaded."""

from contextlib import suppress
from dataclasses import replace

from workbench.device.protocol import Device
from workbench.errors import Cancelled, DeviceLost
from workbench.job import Job
from workbench.planning.plan import Plan
from workbench.running.model_server import Resident
from workbench.running.prompts import encoded
from workbench.running.recording import Recording
from workbench.running.review import reviewed
from workbench.running.stage import Launch, stage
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

    def __init__(self, device: Device, setup: Setup | Launch, listener: Listener = ignore) -> None:
        self.messages: list[Message] = []
        self._device, self._setup, self._listener = device, setup, listener
        self._resident: Resident | None = None

    @property
    def loaded(self) -> bool:
        with suppress(DeviceLost):
            return self._resident is not None and not self._resident.server.ended()
        return False

    def load(self, job: Job, prompt_bytes: int = 0) -> Outcome:
        """Stage and load, unless the model is loaded. The outcome has the placement, and no text."""
        if (resident := self._resident) and self.loaded:
            return reviewed(resident.outcome, resident.server.log.lines())
        self.close()
        launch = self._setup
        if isinstance(launch, Setup):
            launch = stage(self._device, launch, job, listener=self._listener)
        if launch.staged is None:
            return launch.outcome(self._device)
        self._resident = resident = Resident(self._device, launch, self._listener, prompt_bytes)
        try:
            return resident.load(job)
        finally:
            if resident.outcome.load_seconds is None:
                self.close()

    def ask(self, prompt: str, job: Job) -> Outcome:
        """Cancelling the job stops this answer and keeps what there is of it. Raises DeviceLost.

        When the context is full, the oldest turns are forgotten.
        """
        loading = self.load(job, len(encoded(prompt)))
        if not (resident := self._resident):
            return loading
        recording, stopped = Recording(self._device, self._listener), False
        question = Message("user", prompt)
        process = resident.server.process
        watchdog = Watchdog(sum(len(message.content) for message in (*self.messages, question)))
        try:
            with recording.sampling(process.pid), watchdog.guarding(process.stop):
                self._answer(resident, question, recording, watchdog, job)
        except Cancelled:
            stopped = True
        except (Disconnected, Rejected) as error:
            if self._resident is not resident:
                raise Cancelled from error
            return resident.failed(recording.added_to(resident.outcome), error, watchdog.hang)
        if recording.text:
            self.messages += [question, Message("assistant", recording.text)]
        outcome = replace(recording.added_to(resident.outcome), stopped=stopped)
        return reviewed(outcome, resident.server.log.lines())

    def reset(self) -> None:
        """Forget the turns, and stay loaded."""
        self.messages = []

    def close(self) -> None:
        resident, self._resident = self._resident, None
        if resident:
            resident.close()

    def _answer(
        self, resident: Resident, question: Message, recording: Recording, watchdog: Watchdog, job: Job
    ) -> None:
        job.report("Answering")
        remembered = self.messages
        while True:
            try:
                recording.prompt_taken()
                recording.take(watchdog.watched(resident.api.chat([*remembered, question], recording.speeds, job)))
            except TooLong:
                if not remembered:
                    raise
                remembered = remembered[2:]
            else:
                self.messages = remembered
                return
