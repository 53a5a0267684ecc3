"""Will each backend work on this device? A pure function of its facts."""

from dataclasses import dataclass
from enum import StrEnum

from workbench.inventory.facts import Facts

BACKENDS = {
    "cpu": "llama.cpp on the CPU",
    "opencl": "llama.cpp on OpenCL",
    "vulkan": "llama.cpp on Vulkan",
    "hexagon": "llama.cpp on Hexagon",
    "qnn": "QNN",
    "powerserve": "PowerServe",
}


class Status(StrEnum):
    WORKS = "should work"
    CAVEATS = "with caveats"
    UNKNOWN = "unknown"
    WILL_NOT = "will not work"

    @property
    def symbol(self) -> str:
        return "✓!?✗"[list(Status).index(self)]


@dataclass(frozen=True)
class KnownIssue:
    id: str
    summary: str
    advice: str
    source: str
    confidence: str


@dataclass(frozen=True)
class Verdict:
    status: Status
    reason: str
    advice: str = ""
    cause: str | None = None
    """The catalogue's id for why it will not work."""
    issues: tuple[KnownIssue, ...] = ()


def judge(facts: Facts) -> dict[str, Verdict]:
    """A verdict for each key of BACKENDS."""
    return {name: Verdict(Status.UNKNOWN, "Not judged") for name in BACKENDS}
