"""Take a device's inventory."""

from dataclasses import dataclass

from workbench.inventory.facts import Facts
from workbench.inventory.verdicts import Verdict


@dataclass(frozen=True)
class Inventory:
    serial: str
    simulated: bool
    facts: Facts
    backends: dict[str, Verdict]
