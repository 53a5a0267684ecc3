"""A model in front of an audience. It answers each prompt afresh, and recovers from a crash or a pulled cable.

If it cannot recover, the rehearsal's recording of that answer is played in its place.
"""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import TypeAlias

from workbench.device.protocol import Device
from workbench.errors import DeviceTimeout, NoDevice, WorkbenchError
from workbench.job import Job
from workbench.present.answer import Answer, Flaw
from workbench.present.recording import DemoRecording
from workbench.running.model import LoadedModel
from workbench.runtimes.events import Event, Message, Outcome, Token
from workbench.setups.setup import Setup

PROMPTS = (
    "What is the capital of France?",
    "Explain in two sentences why the sky is blue.",
    "Write a short poem about a road trip.",
    "Give me three tips for a good night's sleep.",
)
"""For a setup that has none of its own."""

ANSWER_TOKENS = 1024
PATIENCE_SECONDS = 3.0
"""How long the audience waits for a lost device before the recording plays."""
_RESTARTS = 2
_RETRY_SECONDS = 0.5


@dataclass(frozen=True)
class Began:
    """An answer starts, or starts again."""

    recorded: Answer | None = None
    """Set if what follows is the recording of this answer."""


@dataclass(frozen=True)
class Paused:
    line: str
    """Calm, and free of serial numbers, paths and log text."""


DemoEvent: TypeAlias = Event | Began | Paused | Answer

WAITING = Paused("Waiting for the device. This carries on by itself.")
RESTARTING = Paused("One moment: the model is starting again.")
UNABLE = Paused("The model cannot run on this device just now.")
NOT_RECORDED = Paused("This question is not in the recording.")


def prompts_of(setup: Setup) -> tuple[str, ...]:
    """One for each of the number keys."""
    return (setup.prompts or PROMPTS)[:9]


class DemoSession:
    """One setup on one device. Any thread may call it, and calls take turns."""

    def __init__(self, setup: Setup, listener: Callable[[DemoEvent], None], device: Device | None = None) -> None:
        self.setup = setup
        self.recording: DemoRecording | None = None
        self.plays_recording = False
        """The presenter has chosen the recording, whatever the device does."""
        self._listener = listener
        self._model: LoadedModel | None = None
        self._turn = threading.Lock()
        self._lost_since: float | None = None
        if device:
            self.attach(device)

    @property
    def device(self) -> Device | None:
        return self._model.device if self._model else None

    def attach(self, device: Device) -> None:
        """Give it its device, which may not have been there at the start."""
        setup = replace(self.setup, max_tokens=self.setup.max_tokens or ANSWER_TOKENS)
        self._model = LoadedModel(device, setup, self._listener, purpose="present")

    def warm(self, job: Job) -> Outcome | None:
        """Load the model. None if the device is gone and there is a recording to go on with."""
        with self._turn:
            outcome = self._persist(lambda model: model.load(job), job, can_give_up=self.recording is not None)
        if outcome and not outcome.ok:
            self._listener(UNABLE)
        return outcome

    def answer(self, prompt: str, job: Job) -> Answer:
        """Answer live if that can be done, and otherwise from the recording."""
        recorded = self.recording.answer_to(prompt, self.setup.backend) if self.recording else None
        with self._turn:
            answer = None if self.plays_recording else self._live(prompt, job, can_give_up=recorded is not None)
            if answer is None and recorded:
                answer = self._play(recorded, job)
        self._listener(answer or (NOT_RECORDED if self.plays_recording else UNABLE))
        return answer or Answer(prompt=prompt, flaw=Flaw.FAILED)

    def unload(self) -> None:
        if self._model:
            self._model.close()

    def _live(self, prompt: str, job: Job, can_give_up: bool) -> Answer | None:
        answers = []

        def attempt(model: LoadedModel) -> Outcome:
            self._listener(Began())
            answer, outcome = timed_answer(model, prompt, job, self._listener)
            answers.append(answer)
            return outcome

        outcome = self._persist(attempt, job, can_give_up)
        if outcome and outcome.ok and outcome.text:
            return answers[-1]  # Even if it was stopped: the audience has seen it.
        job.check()
        return None

    def _play(self, answer: Answer, job: Job) -> Answer:
        """Each piece comes as long after the prompt as it did in the rehearsal."""
        self._listener(Began(answer))
        start = time.monotonic()
        for at, piece in answer.pieces:
            job.sleep(max(0, start + at - time.monotonic()))
            self._listener(Token(piece, at, answer.decode_tps))
        return answer

    def _persist(self, attempt: Callable[[LoadedModel], Outcome], job: Job, can_give_up: bool) -> Outcome | None:
        """Try until it works or is sure to fail. With `can_give_up`, a lost device is waited for only briefly."""
        restarts = 0
        while True:
            job.check()
            try:
                outcome = attempt(self._model) if self._model else None
            except (NoDevice, DeviceTimeout):
                outcome = None
            except WorkbenchError:
                job.check()
                if can_give_up:
                    return None
                self._listener(UNABLE)
                raise
            if outcome is None:
                self._lost_since = self._lost_since or time.monotonic()
                if can_give_up and (not self._model or time.monotonic() - self._lost_since >= PATIENCE_SECONDS):
                    return None
                self._listener(WAITING)
            else:
                self._lost_since = None
                # What was never launched failed its checks, and would fail them again.
                if outcome.ok or outcome.command is None or restarts == _RESTARTS:
                    return outcome
                restarts += 1
                self._listener(RESTARTING)
            job.sleep(_RETRY_SECONDS)


def timed_answer(
    model: LoadedModel, prompt: str, job: Job, on_token: Callable[[Token], None] = lambda _: None
) -> tuple[Answer, Outcome]:
    """Ask one question, with no earlier turns, and note when each piece of the answer arrives."""
    pieces = []

    def note(token: Token) -> None:
        pieces.append((token.at, token.text))
        on_token(token)

    outcome = model.generate([Message("user", prompt)], job, on_token=note)
    return Answer.of(prompt, pieces, outcome), outcome


def answer_together(demos: Sequence[DemoSession], prompt: str, job: Job) -> list[Answer]:
    """Devices race at once. Backends of one device take turns, each with its memory and bandwidth to itself."""
    if len({demo.device.serial for demo in demos if demo.device}) > 1:
        with ThreadPoolExecutor(len(demos)) as pool:
            return list(pool.map(lambda demo: demo.answer(prompt, job), demos))
    answers = []
    for demo in demos:
        for other in demos:
            if other is not demo:
                other.unload()
        answers.append(demo.answer(prompt, job))
    return answers
