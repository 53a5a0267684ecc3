"""A runtime's folder may hold several builds, as a checkout does. Their files must never be mixed."""

from collections import defaultdict
from dataclasses import replace

from workbench.artifacts.cache import Found
from workbench.artifacts.kinds import Elf, Role
from workbench.findings import Finding, Severity, faults, has_error
from workbench.planning.inputs import Layout, PlanInputs
from workbench.planning.library_index import closeness, folder_of
from workbench.planning.plan import Plan
from workbench.setups.setup import Backend

_MOST_TRIED = 8


def separate(inputs: PlanInputs, layout: Layout) -> dict[str, list[Found]]:
    """The files of each build for this device, by the folder of its programs, topmost first. Empty if all is one."""
    by_folder: dict[str, list[Found]] = defaultdict(list)
    for elf in sorted(inputs.elves, key=lambda elf: len(folder_of(elf))):
        if elf.role is Role.PROGRAM and inputs.target.takes(elf, "ARM"):
            by_folder[folder_of(elf)].append(elf)
    if len(by_folder) < 2:  # Each look for programs lists the folder again.
        return {}
    mains: dict[str, Elf] = {}
    names: list[str] = []
    for folder, programs in by_folder.items():
        for name, program in layout.find_programs(replace(inputs, package=programs)).items():
            if isinstance(program, Elf):
                mains.setdefault(folder, program)
                names.append(name)
    if len(names) == len(set(names)):
        return {}
    builds: dict[str, list[Found]] = {folder: [] for folder in list(mains)[:_MOST_TRIED]}
    for found in inputs.package:
        nearest = max(closeness(found, main) for main in mains.values())
        for folder, files in builds.items():
            if closeness(found, mains[folder]) == nearest:
                files.append(found)
    return builds


def best_of(plans: dict[str, Plan]) -> Plan:
    """One that will load, on the best backend, with the fewest faults. It says that there was a choice."""

    def rank(folder: str) -> tuple[bool, int, int]:
        plan = plans[folder]
        return has_error(plan.findings), list(Backend).index(plan.backend), len(faults(plan.findings))

    chosen = min(plans, key=rank)
    evidence = tuple(f"{'taken' if folder == chosen else 'not taken'}: {folder}" for folder in plans)
    title = "The runtime's folder holds more than one build, and the one that suits best was taken"
    note = Finding("several-builds", Severity.NOTE, title, evidence, "For another, give its own folder as the runtime.")
    return replace(plans[chosen], findings=(*plans[chosen].findings, note))
