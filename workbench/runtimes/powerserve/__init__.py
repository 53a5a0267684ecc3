"""PowerServe, on the NPU through QNN or on the CPU."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from workbench.inventory.verdicts import judge
from workbench.runtimes.runtime import Instructions, Route, Runtime
from workbench.setups.setup import Backend

if TYPE_CHECKING:
    from workbench.artifacts.kinds import Elf, ModelFolder
    from workbench.artifacts.source import Folder, Source
    from workbench.inventory.facts import Facts
    from workbench.planning.inputs import PlanInputs
    from workbench.planning.plan import Plan
    from workbench.runtimes.base import Launcher
    from workbench.runtimes.helptext import FlagProbe


class PowerServe(Runtime):
    name = "PowerServe"
    program_names = ("powerserve-run", "powerserve-server")
    model_kinds = ("powerserve-model", "powerserve-work-folder")

    def read_model(self, folder: Folder) -> ModelFolder | None:
        from workbench.runtimes.powerserve.folders import identify_folder

        return identify_folder(folder)

    def find_programs(self, inputs: PlanInputs) -> Mapping[str, Elf | Source]:
        from workbench.runtimes.powerserve.layout import find_programs

        return find_programs(inputs)

    def lay_out(self, inputs: PlanInputs) -> Plan:
        from workbench.runtimes.powerserve.layout import lay_out

        return lay_out(inputs)

    def audit(self, inputs: PlanInputs) -> Plan:
        from workbench.runtimes.powerserve.layout import audit

        return audit(inputs)

    def launcher(self, plan: Plan, flag_probe: FlagProbe) -> Launcher:
        from workbench.runtimes.powerserve.launcher import PowerServeLauncher

        return PowerServeLauncher(plan, flag_probe)

    def routes(self, facts: Facts) -> list[Route]:
        from workbench.runtimes.powerserve.build import cmake_line
        from workbench.runtimes.powerserve.model import converter_command

        convert = converter_command(None, facts)
        converting = "The command below converts one, in PowerServe's source folder."
        route = Route(
            runtime=self,
            backend=Backend.NPU,
            title="PowerServe on the NPU",
            cost="Hours: the QAIRT SDK, a build with the NDK, and a converted model. It is no longer maintained.",
            verdict=judge(facts)["powerserve"],
            uses_qnn=True,
            get_runtime=Instructions("The command below builds it, in its source folder.", (cmake_line(facts),)),
            get_model=Instructions(converting, (convert,)) if convert else None,
        )
        return [route]


POWERSERVE = PowerServe()
