"""The runtimes that Workbench knows. A new one is a package with a `Runtime`, and a line here."""

from __future__ import annotations

from typing import TYPE_CHECKING

from workbench.runtimes.genie import GENIE
from workbench.runtimes.llamacpp import LLAMA_CPP
from workbench.runtimes.powerserve import POWERSERVE
from workbench.runtimes.runtime import Runtime

if TYPE_CHECKING:
    from workbench.artifacts.kinds import ModelFolder
    from workbench.artifacts.source import Folder
    from workbench.downloads.releases import Publisher
    from workbench.inventory.facts import Facts
    from workbench.inventory.verdicts import Verdict
    from workbench.planning.inputs import PlanInputs

RUNTIMES: list[Runtime] = [LLAMA_CPP, GENIE, POWERSERVE]


def publisher() -> Publisher:
    """Where `release:` builds come from: the first runtime whose makers publish any."""
    return next(filter(None, (runtime.publisher() for runtime in RUNTIMES)))


def verdicts(facts: Facts) -> dict[str, Verdict]:
    """Whether each runtime's backends will work on a device, by their keys in `devices --json`."""
    return {key: verdict for runtime in RUNTIMES for key, verdict in runtime.verdicts(facts).items()}


def read_model(folder: Folder) -> ModelFolder | None:
    """Read a folder as a model of whichever runtime recognises it."""
    return next(filter(None, (runtime.read_model(folder) for runtime in RUNTIMES)), None)


def runtime_for(inputs: PlanInputs) -> Runtime | None:
    """The runtime whose programs the setup has. Of several, the one that takes its model."""
    kind = getattr(inputs.model, "kind", None)
    for runtime in sorted(RUNTIMES, key=lambda each: kind not in each.model_kinds):
        needs_no_folder = runtime.comes_with_sdk and kind in runtime.model_kinds and not inputs.setup.runtime
        if needs_no_folder or runtime.find_programs(inputs):
            return runtime
    return None
