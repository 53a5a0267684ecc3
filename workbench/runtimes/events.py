"""What a run tells its listener as it goes, and the outcome that it ends in."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

from workbench.findings import Finding, faults, has_error

if TYPE_CHECKING:
    from workbench.device.telemetry import Sample
    from workbench.planning.plan import Plan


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
    sample: Sample


Event: TypeAlias = Planned | Started | Loaded | Token | LogLine | Sampled
Listener: TypeAlias = Callable[[Event], None]
"""May be called from any thread, and must not block."""


def ignore(event: Event) -> None:
    """The listener of a caller that only wants the outcome."""


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """One generation. What was not measured is None."""

    plan: Plan
    simulated: bool
    findings: tuple[Finding, ...] = ()
    text: str = ""
    """The answer alone."""
    prefill_tps: float | None = None
    decode_tps: float | None = None
    """Both speeds are the runtime's own figures."""
    prompt_tokens: int | None = None
    generated_tokens: int | None = None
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
    stopped: bool = False
    """The user ended a chat answer early."""

    @property
    def ok(self) -> bool:
        return not has_error(self.findings)

    @property
    def fell_back(self) -> bool:
        """A note of that cause says only that the placement is not proved."""
        return any(each.cause == "cpu-fallback" for each in faults(self.findings))
