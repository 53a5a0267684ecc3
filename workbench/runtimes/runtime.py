"""What Workbench needs to know about a runtime. Each runtime's package has one `Runtime` in its `__init__.py`.

Every command loads these objects, even `devices`, so each imports its heavier modules only when they are needed.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from workbench.artifacts.kinds import Elf, ModelFolder
    from workbench.artifacts.source import Folder, Source
    from workbench.downloads.releases import Publisher
    from workbench.findings import Finding
    from workbench.inventory.facts import Facts
    from workbench.inventory.verdicts import Verdict
    from workbench.planning.inputs import PlanInputs
    from workbench.planning.plan import Plan
    from workbench.runtimes.base import Launcher
    from workbench.runtimes.helptext import FlagProbe
    from workbench.setups.setup import Backend, Setup


@dataclass(frozen=True)
class Instructions:
    """How a newcomer gets one thing that a route needs."""

    text: str
    """Where it comes from, whether that needs an account, and what any placeholder in the commands stands for."""
    commands: tuple[str, ...] = ()
    """To run in this order, in one shell on this computer."""


@dataclass(frozen=True, kw_only=True)
class Route:
    """One way from a bare device to tokens, as bring-up offers it."""

    runtime: Runtime
    backend: Backend
    title: str
    cost: str
    """What it takes in downloads, accounts and time, in one sentence."""
    verdict: Verdict
    """Whether this device allows it."""
    uses_qnn: bool = False
    get_runtime: Instructions | None = None
    get_model: Instructions | None = None


class Runtime(ABC):
    """A program that runs models, such as llama.cpp. Only `lay_out` and `launcher` are required."""

    name: str
    """As users, `--json` and the history know it."""
    program_names: tuple[str, ...]
    """The usual file names of its programs, the main one first."""
    model_kinds: tuple[str, ...] = ()
    """The `kind` of each artifact that it takes as a model."""
    comes_with_sdk = False
    """Its programs are in the SDK, so a setup with one of its models needs no runtime folder."""
    pins_cores = False
    """It can keep its threads on chosen CPU cores."""
    core_flags: tuple[str, ...] = ()
    """Its own arguments that choose threads or cores, and so overrule the setup's."""
    length_flags: tuple[str, ...] = ()
    """Its own arguments that limit an answer's length, and so overrule a chat's limit."""
    placement_flags: tuple[str, ...] = ()
    """Its own arguments that keep layers on the CPU, which is then the user's choice and no fault."""
    build_cause: str | None = None
    """The cause id that its checks give to a build with the wrong options. Another build is tried as the remedy."""
    config_cause: str | None = None
    """The cause id that its checks give to settings that it cannot run. Simpler ones are tried as the remedy."""
    build_may_cause: tuple[str, ...] = ()
    """The causes in a failed run's log for which its build is a suspect too."""

    def read_model(self, folder: Folder) -> ModelFolder | None:
        """Read a folder as a model of this runtime. None if it is not one."""
        return None

    def check_model(self, model: ModelFolder, facts: Facts, setup: Setup, qnn: Elf | None) -> list[Finding]:
        """Find the faults of one of its model folders that is used as it lies, with this QNN backend."""
        return []

    def find_programs(self, inputs: PlanInputs) -> Mapping[str, Elf | Source]:
        """Its programs in the setup's runtime folder, by usual name. Empty if the folder is not this runtime's."""
        found = inputs.programs((elf.source.name, elf) for elf in inputs.elves)
        return {name: found[name] for name in self.program_names if name in found}

    @abstractmethod
    def lay_out(self, inputs: PlanInputs) -> Plan:
        """Choose the files to stage, place them in the setup's folder, and check that they would load."""

    def audit(self, inputs: PlanInputs) -> Plan | None:
        """Check a folder that was staged by hand, where it lies. None leaves that to the checks for any folder."""
        return None

    @abstractmethod
    def launcher(self, plan: Plan, flag_probe: FlagProbe) -> Launcher:
        """The launcher for a plan of this runtime, once it is staged."""

    def verdicts(self, facts: Facts) -> dict[str, Verdict]:
        """Whether each of its backends will work on a device, by the backend's key in `devices --json`."""
        return {}

    def routes(self, facts: Facts) -> list[Route]:
        """The ways to first tokens with this runtime, best first, including those that the device rules out."""
        return []

    def publisher(self) -> Publisher | None:
        """Where its makers publish ready builds, which `release:` then names."""
        return None

    def build_instructions(self, folder: Path, facts: Facts) -> str | None:
        """Say how to build it for a device, if the folder is a checkout of its source."""
        return None

    def __str__(self) -> str:
        return self.name
