"""What a runtime provides so that it can be run, chatted with and served."""

from __future__ import annotations

import math
import socket
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from workbench.device.protocol import Command
from workbench.job import Job
from workbench.planning.plan import Plan
from workbench.runtimes.events import Shares
from workbench.runtimes.helptext import FlagProbe
from workbench.runtimes.scanner import Scanner

if TYPE_CHECKING:
    from workbench.runtimes.server import Server

DEFAULT_MAX_TOKENS = 512


@dataclass(frozen=True)
class Message:
    role: str
    content: str


@dataclass(frozen=True)
class PromptFile:
    path: str
    size: int


@dataclass
class Speeds:
    """A runtime's own account of one generation."""

    prompt_tokens: int | None = None
    prefill_seconds: float | None = None
    generated_tokens: int | None = None
    prefill_tps: float | None = None
    decode_tps: float | None = None


def rate(printed: str | float | None, tokens: int) -> float | None:
    """A printed speed, unless it is nan, inf, or the figure that an empty phase gets."""
    try:
        value = float(printed or 0)
    except ValueError:
        return None
    return value if tokens > 0 and 0 < value < math.inf else None


class Api(Protocol):
    """A running server, in its runtime's own dialect."""

    def load(self, job: Job) -> None:
        """Return once the model is in memory. Raises Rejected or Disconnected, as the others do."""

    def chat(self, messages: Sequence[Message], speeds: Speeds, job: Job) -> Iterator[str]:
        """Yield the answer, and fill in `speeds`. Raises TooLong before any of it."""

    def attend(self, client: socket.socket) -> None:
        """Serve one connection of an OpenAI client, until it ends."""


class Launcher(Protocol):
    """Made for one staged plan."""

    ready_path: str
    """A route that answers 200 once the server takes requests."""
    prompt_taken: str
    """Part of the log line that comes when the model is loaded and starts on the prompt."""

    @property
    def shows_prompt(self) -> Callable[[str], bool]:
        """Such lines are kept out of the log, which is diagnosed and may be shared."""

    def __init__(self, plan: Plan, flag_probe: FlagProbe) -> None: ...

    @staticmethod
    def can_serve(plan: Plan) -> bool: ...

    def one_shot(self, prompt: PromptFile | None) -> Command | None:
        """Without a prompt file, `-p TEXT` can be appended. None if the server is to be used instead."""

    def check_prompt(self, prompt: str) -> None:
        """Raises BadInput if the one-shot command would not pass it to the model."""

    def answer(self, output: Scanner, prompt: str, log: Callable[[str], None]) -> Iterator[str]:
        """Yield the answer alone from the one-shot command's stdout, and read that to its end."""

    def server(self, port: int, prompt_bytes: int = 0) -> Command:
        """With room for a first prompt of that size, if it can be. Raises BadInput if it cannot be served."""

    def api(self, server: Server) -> Api: ...

    def library_test(self, port: int) -> Command | None:
        """Loads the libraries but no model. It passes by exiting with 0, or by answering on the port."""

    def speeds(self, log: Iterable[str]) -> Speeds: ...

    def placement(self, log: Iterable[str]) -> Shares | None:
        """Where a loaded model's weights are, if its log proves that."""

    def build(self, log: Iterable[str]) -> str | None: ...
