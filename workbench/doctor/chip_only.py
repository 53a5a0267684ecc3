"""Plans for a chip that is known only by its name, with no device attached."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal, cast

from workbench.artifacts.scan import scan
from workbench.device.protocol import Device
from workbench.device.requests import Answers, Reason, Refused, Request
from workbench.doctor.deployment import check_deployment
from workbench.doctor.planner import Planner
from workbench.doctor.remedies import with_remedies
from workbench.errors import BadInput
from workbench.findings import Finding, Severity
from workbench.inventory.facts import Fact
from workbench.inventory.identity import Clues, identify
from workbench.inventory.socs import by_name, socs
from workbench.job import Job
from workbench.planning.plan import Plan
from workbench.setups.setup import Setup


class _NoDevice:
    """Refuses each request. The load check takes a folder that it cannot list to hold anything."""

    serial = ""
    root = "/data/local/tmp/workbench"

    def ask(self, *requests: Request[Any], **_: object) -> Answers:
        return Answers({request: Refused("There is no device", Reason.DENIED) for request in requests})


class ChipPlanner(Planner):
    """Takes its facts from the SoC table, and its system from the files in `places`: Android, unless they say Linux."""

    def __init__(self, name: str, places: Iterable[Path], job: Job) -> None:
        if not by_name(name.strip()):
            close = get_close_matches(name.upper(), [soc.name for soc in socs()], n=1)
            advice = f"Did you mean {close[0]}?" if close else "Give a part number, such as SM8750."
            raise BadInput(f"{name} is not in the SoC table", advice)
        systems = {elf.os for elf in scan(places, job) if elf.machine == "aarch64"}
        system: Literal["android", "linux"] = "linux" if "linux" in systems and "android" not in systems else "android"
        facts = identify(Clues(props={"ro.soc.model": name.strip().upper(), "ro.soc.manufacturer": "QTI"}))
        facts = replace(facts, os=Fact(system, "the files"), abi=Fact("arm64-v8a", "assumed"))
        super().__init__(cast(Device, _NoDevice()), facts, job)

    def finish(self, plan: Plan) -> Plan:
        """Fold the notes about each file that only a device could show into one."""
        unchecked = [finding for finding in plan.findings if finding.unchecked]
        if not unchecked:
            return super().finish(plan)
        note = Finding(
            unchecked[0].cause,
            Severity.NOTE,
            "With no device, its own libraries were not checked",
            tuple(finding.title for finding in unchecked),
            "Run this again with the device attached, and without --soc.",
            unchecked=True,
        )
        return super().finish(replace(plan, findings=(*(f for f in plan.findings if not f.unchecked), note)))


def check_for_chip(name: str, places: Sequence[Path], setup: Setup, job: Job) -> Plan:
    """Check a deployment's `places`, or with none the setup, against a chip of the SoC table."""
    if places:
        return check_deployment(ChipPlanner(name, places, job), places, setup, job)
    if not setup.model or not all(isinstance(place, Path) for place in (setup.model, setup.runtime or Path())):
        raise BadInput("--soc checks files that are on this computer", "Give a folder, or a setup with its model.")
    planner = ChipPlanner(name, [place for place in (setup.runtime, *setup.libs) if isinstance(place, Path)], job)
    return with_remedies(planner.plan(setup), planner)
