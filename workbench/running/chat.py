"""A chat of many turns."""

from workbench.device.protocol import Device
from workbench.job import Job
from workbench.running.model import LoadedModel
from workbench.running.prompts import check_prompt
from workbench.runtimes.base import Sampling
from workbench.runtimes.events import Listener, Message, Outcome, ignore, split_thinking
from workbench.runtimes.registry import RUNTIMES
from workbench.setups.setup import Setup

ANSWER_TOKENS = 2048
"""The default limit of one answer. It leaves a reasoning model room to think."""


class Conversation:
    """The turns so far, and the model that answers the next. A crash or a pulled cable does not lose the turns.

    Ask one question at a time. Any thread may `close`.
    """

    def __init__(
        self, device: Device, setup: Setup, listener: Listener = ignore, system: str | None = None, force: bool = False
    ) -> None:
        self.model = LoadedModel(device, setup, listener, force)
        self.system = system
        """The system prompt, which is sent before the turns and is never forgotten."""
        self.messages: list[Message] = []
        given = {word.partition("=")[0] for word in setup.args}
        has_limit = setup.max_tokens or any(given.intersection(runtime.length_flags) for runtime in RUNTIMES)
        self._sampling = None if has_limit else Sampling(max_tokens=ANSWER_TOKENS)

    @property
    def loaded(self) -> bool:
        return self.model.loaded

    def load(self, job: Job) -> Outcome:
        """Stage the setup and load the model ahead of the first question."""
        return self.model.load(job)

    def ask(self, prompt: str, job: Job) -> Outcome:
        """Answer a question, forgetting the oldest turns if the context is full. Raises DeviceLost.

        Cancelling the job stops the answer and keeps what there is of it.
        """
        check_prompt(prompt)
        system = [Message("system", self.system)] if self.system else []
        remembered, question = self.messages, Message("user", prompt)
        outcome = self.model.generate([*system, *remembered, question], job, self._sampling)
        while outcome.too_long and remembered:
            remembered = remembered[2:]
            outcome = self.model.generate([*system, *remembered, question], job, self._sampling)
        if outcome.text and (outcome.ok or outcome.exit_code is None):
            # Models are trained on histories without their earlier thinking, which would also fill the context.
            answer = split_thinking(outcome.text).answer
            self.messages = [*remembered, question, Message("assistant", answer)]
        return outcome

    def reset(self) -> None:
        """Forget the turns, and keep the model loaded."""
        self.messages = []

    def close(self) -> None:
        """Unload the model, and keep the turns."""
        self.model.close()
