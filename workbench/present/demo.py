"""A model on stage: it answers each prompt afresh, and picks itself up after a crash or a pulled cable."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import TypeAlias

from workbench.device.protocol import Device
from workbench.errors import DeviceLost, DeviceTimeout, WorkbenchError
from workbench.job import Job
from workbench.running.chat import Conversation
from workbench.runtimes.events import Event, Outcome
from workbench.setups.setup import Setup

PROMPTS = (
    "What is the capital of France?",
    "Explain in two sentences why the sky is blue.",
    "Write a short poem about a road trip.",
    "Give me three tips for a good night's sleep.",
)
"""For a setup that has none of its own."""

_ANSWER_TOKENS = 256
_RESTARTS = 2
_RETRY_SECONDS = 0.5


@dataclass(frozen=True)
class Began:
    """An answer starts, or starts again."""


@dataclass(frozen=True)
class Paused:
    line: str
    """Calm, and free of serial numbers, paths and log text."""


@dataclass(frozen=True)
class Answered:
    outcome: Outcome


Cue: TypeAlias = Event | Began | Paused | Answered

WAITING = Paused("Waiting for the device. This carries on by itself.")
RESTARTING = Paused("One moment: the model is starting again.")
UNABLE = Paused("The model cannot run like this on this device.")


class DemoSession:
    """Any thread may call it; calls take turns."""

    def __init__(self, device: Device, setup: Setup, listener: Callable[[Cue], None]) -> None:
        self.device, self.setup = device, setup
        self._listener = listener
        self._conversation = Conversation(
            device, replace(setup, max_tokens=setup.max_tokens or _ANSWER_TOKENS), listener
        )
        self._turn = threading.Lock()

    def warm(self, job: Job) -> Outcome:
        return self._persist(lambda: self._conversation.load(job), job)

    def answer(self, prompt: str, job: Job) -> Outcome:
        def attempt() -> Outcome:
            self._listener(Began())
            self._conversation.reset()
            return self._conversation.ask(prompt, job)

        outcome = self._persist(attempt, job)
        job.check()
        if outcome.ok:
            self._listener(Answered(outcome))
        return outcome

    def rest(self) -> None:
        """Unload the model."""
        self._conversation.close()

    def _persist(self, attempt: Callable[[], Outcome], job: Job) -> Outcome:
        restarts = 0
        with self._turn:
            while True:
                job.check()
                try:
                    outcome = attempt()
                except (DeviceLost, DeviceTimeout):
                    self._listener(WAITING)
                except WorkbenchError:
                    job.check()
                    self._listener(UNABLE)
                    raise
                else:
                    if outcome.ok:
                        return outcome
                    # What was never launched failed its checks, and would fail them again.
                    if outcome.command is None or restarts == _RESTARTS:
                        self._listener(UNABLE)
                        return outcome
                    restarts += 1
                    self._listener(RESTARTING)
                job.sleep(_RETRY_SECONDS)


def perform(performers: Sequence[DemoSession], prompt: str, job: Job) -> list[Outcome]:
    """Devices race at once. Backends of one device take turns, each with its memory and bandwidth to itself."""
    if len({demo.device.serial for demo in performers}) > 1:
        with ThreadPoolExecutor(len(performers)) as pool:
            return list(pool.map(lambda demo: demo.answer(prompt, job), performers))
    outcomes = []
    for demo in performers:
        for other in performers:
            if other is not demo:
                other.rest()
        outcomes.append(demo.answer(prompt, job))
    return outcomes
