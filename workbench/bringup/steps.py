"""The checklist and its steps, as the app and the command both show them."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

from workbench.findings import Finding
from workbench.runtimes.runtime import Route
from workbench.setups.setup import Setup

Field = Literal["libs", "runtime", "model"]


class State(StrEnum):
    DONE = "done"
    UNCHECKED = "unchecked"
    """Nothing was found wrong, but not all of it could be looked at."""
    WARNING = "warning"
    """It will probably fail, but holds nothing up."""
    FAILED = "failed"
    TO_DO = "to-do"
    WAITING = "waiting"
    NOT_NEEDED = "not-needed"

    @property
    def symbol(self) -> str:
        return "✓?!✗○·–"[list(State).index(self)]

    @property
    def passed(self) -> bool:
        return self in (State.DONE, State.UNCHECKED, State.WARNING, State.NOT_NEEDED)


@dataclass(frozen=True)
class Action:
    """What one key does for a step."""

    kind: Literal["change", "route", "download", "probe", "stage", "load", "generate"]
    label: str
    setup: Setup | None = None
    """For "change": the corrected setup."""


@dataclass(frozen=True)
class Pick:
    """A part of the setup that the user can point at."""

    field: Field
    what: str


@dataclass(frozen=True, kw_only=True)
class Step:
    key: str
    title: str
    state: State
    summary: str
    explanation: str
    details: tuple[str, ...] = ()
    """What was found, and what is particular to the chip."""
    findings: tuple[Finding, ...] = ()
    command: str | None = None
    action: Action | None = None
    pick: Pick | None = None


@dataclass(frozen=True)
class Checklist:
    setup: Setup
    """It may still lack its runtime or its model."""
    steps: tuple[Step, ...]
    """Always nine. Those that the route does not need are left out of `shown`."""
    simulated: bool = False
    routes: tuple[Route, ...] = ()
    """Best first. Empty until there is a device."""
    route: Route | None = None
    undecided: bool = False
    """The user has neither chosen a route nor given any file, so the best route is only assumed."""

    @property
    def shown(self) -> list[Step]:
        return [step for step in self.steps if step.state is not State.NOT_NEEDED or step.key == "chip"]

    def __getitem__(self, key: str) -> Step:
        return next(step for step in self.steps if step.key == key)

    @property
    def current(self) -> Step | None:
        """The step to resume at, or None at the end. Once it is staged, warnings no longer hold it up."""
        heeded = () if self["staged"].state.passed else (State.WARNING,)
        return next((step for step in self.steps if step.state in (State.FAILED, State.TO_DO, *heeded)), None)

    @property
    def findings(self) -> list[Finding]:
        return [finding for step in self.steps for finding in step.findings]
