"""What a runtime is given to make a plan from."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from workbench.artifacts.cache import Found
from workbench.artifacts.kinds import Artifact, Elf
from workbench.artifacts.source import Folder, Source
from workbench.findings import Finding, Severity
from workbench.inventory.facts import Facts
from workbench.inventory.verdicts import Status, Verdict
from workbench.planning.library_index import LibraryIndex
from workbench.planning.loadcheck.device_view import DeviceView
from workbench.planning.loadcheck.target import Target
from workbench.setups.location import ModelLocation
from workbench.setups.setup import Setup


@dataclass(frozen=True)
class Absent:
    """A model that could not be opened."""

    why: str
    fix: str


@dataclass(frozen=True, kw_only=True)
class PlanInputs:
    """All that a plan is made from. Making one changes none of it."""

    setup: Setup
    facts: Facts
    root: str
    """The device's work folder."""
    folder: Folder
    """The runtime's folder, on the host or on the device."""
    package: Sequence[Found]
    """The programs and libraries in that folder."""
    model: Artifact | Absent | None
    draft_model: Artifact | Absent | None = None
    library_index: LibraryIndex
    view: DeviceView
    open_model: Callable[[ModelLocation], Artifact | Absent]
    """Opens a model that the setup does not name, such as one in a launch script."""
    by_hand: bool = False
    """The folder is on the device, and is to be checked as it lies."""

    @property
    def target(self) -> Target:
        return Target.of(self.facts)

    @property
    def elves(self) -> list[Elf]:
        return [found for found in self.package if isinstance(found, Elf)]

    @cached_property
    def nearby_files(self) -> list[Source]:
        """The files of any kind in the runtime's folder and one level below it."""
        return list(self.folder.files(depth=2).values())

    def programs(self, named: Iterable[tuple[str, Elf]]) -> dict[str, Elf]:
        """Choose one program of each name. Of several builds, this device's comes first, then the topmost."""

        def rank(entry: tuple[str, Elf]) -> tuple[bool, int]:
            _, elf = entry
            return not self.target.takes(elf, "ARM"), len(elf.source.path)

        chosen: dict[str, Elf] = {}
        for name, elf in sorted(named, key=rank):
            chosen.setdefault(name, elf)
        return chosen

    def unknown_arch(self, way_out: str | None = None) -> list[Finding]:
        """Report that the NPU's arch is unknown, if it is. Without a `way_out` to take instead, that is an error."""
        if self.facts.has_htp is not None:
            return []
        way_out = "the DSP's side was not checked" if self.by_hand and not way_out else way_out
        return [
            Finding(
                "skel-not-found",
                Severity.NOTE if way_out else Severity.ERROR,
                f"The NPU's arch is unknown, so {way_out or 'no skel can be chosen'}",
                (self.facts.htp_arch.source,),
                "Run `workbench devices`, which asks the DSP itself. Or set the setup's htp arch (--htp-arch v73).",
            )
        ]


def obstacle(verdict: Verdict, cause: str = "soc-unsupported") -> list[Finding]:
    """Return an error if a verdict rules its backend out. `cause` is used where the verdict names none."""
    if verdict.status is not Status.WILL_NOT:
        return []
    sources = tuple(issue.source for issue in verdict.issues)
    return [Finding(verdict.cause or cause, Severity.ERROR, verdict.reason, sources, verdict.advice)]
