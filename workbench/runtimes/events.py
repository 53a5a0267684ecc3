"""What a run tells its listener as it goes, the outcome that it ends in, and the parts of its reply."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

from workbench.findings import Finding, faults, has_error

if TYPE_CHECKING:
    from workbench.device.telemetry import Sample
    from workbench.planning.plan import Plan
    from workbench.staging.transfer import Staged

_KEPT_AT_EACH_END = 10_000
OPENING, CLOSING = "<think>", "</think>"


@dataclass(frozen=True)
class Message:
    """One turn of a conversation. The role is "system", "user" or "assistant"."""

    role: str
    content: str


@dataclass(frozen=True)
class Shares:
    """The share of a model's weights on each processor, from 0 to 1."""

    npu: float = 0.0
    gpu: float = 0.0
    cpu: float = 0.0

    @property
    def largest(self) -> str:
        """The name of the processor that has most."""
        return max(vars(self), key=vars(self).__getitem__)

    def __str__(self) -> str:
        return " · ".join(f"{name.upper()} {share:.0%}" for name, share in vars(self).items() if share)


@dataclass(frozen=True)
class Planned:
    """The setup was checked. Unless the plan's findings block it, staging follows."""

    plan: Plan


@dataclass(frozen=True)
class Started:
    """The runtime's program is running."""

    command: str
    """As it would be typed into the device's shell. It never holds the prompt."""
    pid: int


@dataclass(frozen=True)
class Loaded:
    """The model is in memory."""

    placement: Shares | None


@dataclass(frozen=True)
class Token:
    """The next piece of the answer, as the model wrote it. A piece may hold several tokens."""

    text: str
    at: float
    """Seconds since the loaded model was given the prompt."""
    decode_tps: float | None = None
    """The runtime's own figure so far, where it keeps one."""


@dataclass(frozen=True)
class LogLine:
    """One line of the runtime's own log, without its line end."""

    text: str


@dataclass(frozen=True)
class Sampled:
    """The device's memory and temperature were read."""

    sample: Sample


Event: TypeAlias = Planned | Started | Loaded | Token | LogLine | Sampled
Listener: TypeAlias = Callable[[Event], None]
"""Receives a run's events. It may be called from any thread, and must not block."""


def ignore(event: Event) -> None:
    """The listener of a caller that only wants the outcome."""


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """The result of one generation: its answer, figures and findings. What was not measured is None."""

    plan: Plan
    simulated: bool
    staged: Staged | None = None
    """The files that ran. None if an error prevented staging."""
    findings: tuple[Finding, ...] = ()
    text: str = ""
    """The answer alone."""
    prefill_tps: float | None = None
    decode_tps: float | None = None
    """Both speeds are the runtime's own figures."""
    prompt_tokens: int | None = None
    generated_tokens: int | None = None
    drafted_tokens: int | None = None
    """How many tokens a draft model proposed."""
    first_token_seconds: float | None = None
    """From giving the prompt to the loaded model until its first token reached the host."""
    load_seconds: float | None = None
    placement: Shares | None = None
    command: str | None = None
    """None if nothing was launched."""
    exit_code: int | None = None
    build: str | None = None
    """The runtime's own account of its version."""
    peak_memory: int | None = None
    """The largest resident size that was sampled, in bytes."""
    temperature: float | None = None
    """The highest that was sampled, in °C."""
    throttled: bool | None = None
    cut_short: bool | None = None
    """The answer ended at a limit, and not because the model had finished."""
    stopped: bool = False
    """The user ended a chat answer early."""

    @property
    def ok(self) -> bool:
        return not has_error(self.findings)

    @property
    def too_long(self) -> bool:
        """Whether it failed because the prompt does not fit the model's context."""
        return not self.text and any(each.cause == "context-full" for each in faults(self.findings))

    @property
    def fell_back(self) -> bool:
        """Whether the model ran on the CPU in place of the backend that was asked for."""
        return any(each.cause == "cpu-fallback" for each in faults(self.findings))


class RunLog:
    """Collects a runtime's log, and passes each line to the listener. Any thread may use it.

    Of a long log it keeps the start, which says how the model was loaded, and the end.
    """

    def __init__(self, listener: Listener, hidden: Callable[[str], bool] = lambda _: False) -> None:
        self.count = 0
        self._listener, self._hidden = listener, hidden
        self._first: list[str] = []
        self._last: deque[str] = deque(maxlen=_KEPT_AT_EACH_END)
        self._lock = threading.Lock()

    def add(self, line: str) -> None:
        if self._hidden(line):
            return
        with self._lock:
            (self._first if self.count < _KEPT_AT_EACH_END else self._last).append(line)
            self.count += 1
        self._listener(LogLine(line))

    def lines(self, since: int = 0) -> list[str]:
        """The lines that were added since `count` had that value."""
        with self._lock:
            kept = [*self._first, *self._last]
            return kept[max(0, len(kept) - (self.count - since)) :]


@dataclass(frozen=True)
class Reply:
    """A reply in its two parts. A reasoning model starts with <think>…</think>."""

    thinking: str
    answer: str


def split_thinking(text: str) -> Reply:
    """Split a reply, which may be unfinished. As the text grows, each part only grows, and never holds half a tag."""
    start = text.lstrip()
    if not start.startswith(OPENING):
        return Reply("", "" if OPENING.startswith(start) else start)
    thinking, closed, answer = start.removeprefix(OPENING).partition(CLOSING)
    if not closed:
        half_tag = max(length for length in range(len(CLOSING)) if thinking.endswith(CLOSING[:length]))
        thinking = thinking[: len(thinking) - half_tag]
    return Reply(thinking.strip(), answer.lstrip())
