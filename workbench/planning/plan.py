"""A plan: which file goes where on a device, the environment to launch in, and what is wrong."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from workbench.artifacts.kinds import Gguf, ModelFolder, Version
from workbench.artifacts.source import Source
from workbench.findings import Finding, Severity
from workbench.inventory.facts import Facts
from workbench.setups.location import OnDevice
from workbench.setups.setup import Backend, Setup

if TYPE_CHECKING:
    from workbench.runtimes.runtime import Runtime

Side = Literal["ARM", "DSP"]
"""Which loader opens a library. "ARM" stands for the CPU, whatever it is."""
SIDE_NAMES: dict[Side, str] = {"ARM": "CPU", "DSP": "DSP"}
"""What people are shown."""


@dataclass(frozen=True)
class DevicePath:
    """A file that is on the device already, and is linked to where it lies."""

    path: str


@dataclass(frozen=True)
class Placement:
    """One file of a plan: where it goes, and what it holds."""

    destination: str
    """Absolute, and inside the plan's folder."""
    content: Source | bytes | DevicePath
    executable: bool = False
    writable: bool = False
    """The program may write to it, so it is a file of its own, and not a link to one that setups share."""

    @property
    def size(self) -> int:
        """The bytes that it takes on the device. A link takes none."""
        if isinstance(self.content, DevicePath):
            return 0
        return len(self.content) if isinstance(self.content, bytes) else self.content.size

    @property
    def origin(self) -> str:
        """Where the file comes from, for people."""
        if isinstance(self.content, bytes):
            return "generated"
        if isinstance(self.content, DevicePath):
            return str(OnDevice(self.content.path))
        return str(self.content)


@dataclass(frozen=True)
class Dependency:
    """A program or library as its loader will resolve it, with what it needs in turn."""

    name: str
    side: Side
    path: str | None
    """The file that the loader opens on the device, or None if it finds none."""
    origin: str = ""
    """Where that file comes from."""
    detail: str = ""
    """A word or two: its version or arch, or what is wrong."""
    problem: Severity | None = None
    needs: tuple[Dependency, ...] = ()
    on_device: str | None = None
    """The origin's path, if the file is on the device already."""
    is_system: bool = False
    """It is one of the system's own libraries, which are trusted and not read."""

    def walk(self) -> Iterator[Dependency]:
        yield self
        for need in self.needs:
            yield from need.walk()


@dataclass(frozen=True, kw_only=True)
class Plan:
    """What staging and running one setup on one device would take, and all that is wrong with it."""

    setup: Setup
    facts: Facts
    runtime: Runtime | None = None
    """None for a program or a folder that belongs to no runtime that Workbench knows."""
    backend: Backend
    """The backend that was chosen, so never AUTO."""
    why: str = ""
    """A sentence on why this backend."""
    uses_qnn: bool = False
    """The NPU is reached through QNN."""
    qnn_sdk: Version | None = None
    """The release of the QNN libraries, where the runtime's command depends on it."""
    folder: str
    """The setup's own folder on the device. Programs start in it."""
    dsp_folder: str = ""
    """The first folder on the DSP's search path, and the place for a .farf file."""
    files: tuple[Placement, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    """Includes the setup's own variables."""
    programs: Mapping[str, str] = field(default_factory=dict)
    """The device path of each program, by its usual file name."""
    model: str = ""
    """On the device: a GGUF file (the first, if it is split), or a model folder."""
    draft_model: str | None = None
    draft_artifact: Gguf | None = None
    artifact: Gguf | ModelFolder | None = None
    """What the model is, if it could be read."""
    model_bytes: int = 0
    """The weights that this backend loads, over all of the model's files."""
    tree: tuple[Dependency, ...] = ()
    findings: tuple[Finding, ...] = ()
    """Worst first."""

    @property
    def runtime_name(self) -> str:
        """The runtime as `--json` and the history name it."""
        return self.runtime.name if self.runtime else "program"


def outline(tree: Sequence[Dependency], with_system: bool = False) -> list[tuple[str, Dependency]]:
    """Flatten a tree into rows, each with its guide lines. The system's many libraries are left out by default."""

    def shown(nodes: Sequence[Dependency]) -> list[Dependency]:
        return [node for node in nodes if with_system or not node.is_system]

    def rows(node: Dependency, branch: str, stem: str) -> Iterator[tuple[str, Dependency]]:
        yield branch, node
        needs = shown(node.needs)
        for need in needs:
            last = need is needs[-1]
            yield from rows(need, stem + ("└ " if last else "├ "), stem + ("  " if last else "│ "))

    return [row for root in shown(tree) for row in rows(root, "", "")]
