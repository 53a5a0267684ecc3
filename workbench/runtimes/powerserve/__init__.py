"""PowerServe, on the NPU through QNN or on the CPU."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from workbench.inventory.verdicts import Status, Verdict, check_qnn, with_issues
from workbench.runtimes.runtime import Route, Runtime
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
    model_kinds = ("powerserve-model", "powerserve-work-folder", "powerserve-converter-folder")
    length_flags = ("-n", "--n-predicts")
    build_cause = "powerserve-build-options"
    config_cause = "powerserve-config"
    build_may_cause = ("dsp-memory",)  # Its dummy buffer takes the DSP's memory before any model does.

    def read_model(self, folder: Folder) -> ModelFolder | None:
        from workbench.runtimes.powerserve.conversion import read_converter_folder
        from workbench.runtimes.powerserve.folders import identify_folder

        return identify_folder(folder) or read_converter_folder(folder)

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

    def verdicts(self, facts: Facts) -> dict[str, Verdict]:
        verdict = check_qnn(facts)
        if verdict.status is Status.WILL_NOT:
            verdict = replace(verdict, advice=f"{verdict.advice} A PowerServe built without QNN runs on the CPU.")
        elif verdict.status is Status.WORKS:
            verdict = Verdict(Status.WORKS, f"It needs a model that was converted for {facts.soc.value}")
        return {"powerserve": with_issues(verdict, "powerserve", self.name, facts)}

    def routes(self, facts: Facts) -> list[Route]:
        from workbench.runtimes.powerserve import build, conversion

        route = Route(
            runtime=self,
            backend=Backend.NPU,
            title="PowerServe on the NPU",
            cost="Hours: the QAIRT SDK, a build with the NDK, and a converted model. It is no longer maintained.",
            verdict=self.verdicts(facts)["powerserve"],
            uses_qnn=True,
            get_runtime=build.from_nothing(facts),
            get_model=conversion.from_nothing(facts),
        )
        return [route]


POWERSERVE = PowerServe()
