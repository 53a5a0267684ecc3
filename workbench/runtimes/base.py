"""What a runtime provides so that a staged setup can be run, chatted with and served."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, TypeAlias

import msgspec

from workbench.device.protocol import Command
from workbench.job import Job
from workbench.planning.plan import Plan
from workbench.runtimes.events import Message, Shares
from workbench.runtimes.helptext import FlagProbe
from workbench.runtimes.scanner import Scanner

if TYPE_CHECKING:
    from workbench.runtimes.chat_template import ChatTemplate
    from workbench.runtimes.server import Server

DEFAULT_MAX_TOKENS = 512

Prompt: TypeAlias = str | Sequence[Message]
"""Raw text for the model to continue, or a conversation for its chat template."""
_Penalty = Annotated[float, msgspec.Meta(ge=-2, le=2)]


class Sampling(msgspec.Struct, kw_only=True):
    """One request's settings, with OpenAI's names and ranges. None takes the setup's value."""

    max_tokens: Annotated[int, msgspec.Meta(ge=1)] | None = None
    temperature: Annotated[float, msgspec.Meta(ge=0, le=2)] | None = None
    top_p: Annotated[float, msgspec.Meta(ge=0, le=1)] | None = None
    presence_penalty: _Penalty | None = None
    frequency_penalty: _Penalty | None = None


@dataclass(frozen=True)
class PromptFile:
    """The file on the device that holds one run's prompt."""

    path: str
    size: int
    raw: bool = False
    """The text is complete, and the program must not put it into a chat template."""


@dataclass
class Speeds:
    """A runtime's own account of one generation. What it does not report is None."""

    prompt_tokens: int | None = None
    prefill_seconds: float | None = None
    generated_tokens: int | None = None
    prefill_tps: float | None = None
    decode_tps: float | None = None
    drafted_tokens: int | None = None
    cut_short: bool | None = None
    """The answer ended at a limit, and not because the model had finished."""


def rate(printed: str | float | None, tokens: int) -> float | None:
    """A printed speed as a number. None for nan, inf, and the figure that a phase with no tokens gets."""
    try:
        value = float(printed or 0)
    except ValueError:
        return None
    return value if tokens > 0 and 0 < value < math.inf else None


class Launcher(ABC):
    """Builds the commands that run one staged plan, and reads what they print.

    Only `one_shot` is required. With no more than that, chat and `serve` start the program once for each answer.
    """

    loaded_marker: str | None = None
    """Part of the log line that says that the model is loaded and has started on the prompt."""
    report_suffix: str | None = None
    """The program writes its figures to the prompt file's path plus this. `speeds` gets its text as a last line."""

    def __init__(self, plan: Plan, flag_probe: FlagProbe) -> None:
        self.plan = plan
        self.flag_probe = flag_probe

    @abstractmethod
    def one_shot(self, prompt: PromptFile | None) -> Command | None:
        """The command that loads the model, answers one prompt and exits. None if only the server can answer.

        With no prompt file it is for run.sh, which appends `-p TEXT`.
        """

    def run_files(self) -> Mapping[str, bytes]:
        """Other files that one run needs, by suffix. Each is written to the prompt file's path plus its suffix."""
        return {}

    def chat_template(self) -> ChatTemplate | None:
        """The model's chat template, if it has one."""
        return None

    def prompt_text(self, prompt: Prompt) -> tuple[str, bool]:
        """What the prompt file is to hold, and whether that is raw. Raises BadInput if the program cannot take it.

        A model with no template gets a single question as it is, and a longer conversation as ChatML.
        """
        from workbench.runtimes.chat_template import CHATML

        if isinstance(prompt, str):
            return prompt, True
        template = self.chat_template()
        if not template and len(prompt) == 1:
            return prompt[0].content, True
        return (template or CHATML).apply(prompt), True

    def answer(self, output: Scanner, prompt: str, log: Callable[[str], None]) -> Iterator[str]:
        """Read the one-shot command's stdout to its end. Yield the answer, and pass any log lines in it to `log`."""
        return output.until()

    def profiling(self) -> Launcher | None:
        """A launcher for the same files that logs what `workbench profile` reads. None if the runtime cannot."""
        return None

    def is_private(self, line: str) -> bool:
        """Whether a log line quotes the prompt or a key. Such lines are left out of the log, which may be shared."""
        return False

    def speeds(self, log: Iterable[str]) -> Speeds:
        """Read the token counts and speeds from a finished run's log."""
        return Speeds()

    def placement(self, log: Iterable[str]) -> Shares | None:
        """Read from the log which processors hold the weights. None if the log does not prove it."""
        return None

    def build(self, log: Iterable[str]) -> str | None:
        """Read the runtime's version from the log."""
        return None


class ServerLauncher(Launcher):
    """A launcher whose runtime also has an HTTP server, which keeps the model loaded between answers."""

    ready_path: str
    """A route that answers 200 once the server takes requests."""

    @abstractmethod
    def can_serve(self) -> bool:
        """Whether the staged files include a server that can run this plan."""

    def takes_key(self) -> bool:
        """Whether the server can read a key from a file, and refuse requests that lack it."""
        return False

    @abstractmethod
    def server(self, port: int, prompt_bytes: int = 0, key_file: str | None = None) -> Command:
        """The command that starts the server on the device's loopback. Raises BadInput if there can be none.

        Where the context's length is chosen at launch, it leaves room for a first prompt of `prompt_bytes`.
        """

    @abstractmethod
    def api(self, server: Server) -> Api:
        """The client for the server once it is running."""

    def library_test(self, port: int) -> Command | None:
        """A command that loads the libraries but no model. It passes by exiting with 0, or by answering on the port."""
        return None


class Api(ABC):
    """A client for a running server. Its methods raise Rejected or Disconnected."""

    speaks_openai = False
    """The server implements OpenAI's protocol well enough for `serve` to pass requests straight to it."""
    has_users_key = False
    """The setup gives the server a key of the user's own, so `serve` leaves it to each client to send that."""

    def load(self, job: Job) -> None:  # noqa: B027
        """Make the server load the model, if being ready does not mean that it has."""

    @abstractmethod
    def generate(self, prompt: Prompt, sampling: Sampling, speeds: Speeds, job: Job) -> Iterator[str]:
        """Yield the answer piece by piece, and fill in `speeds`. Raises TooLong before the first piece."""

    def speeds_in(self, reply_end: bytes) -> Speeds:
        """Read the speeds from the last bytes of a reply that `serve` passed on."""
        return Speeds()
