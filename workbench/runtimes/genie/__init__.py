"""Genie, the QAIRT SDK's own runtime, which runs Qualcomm AI Hub's bundles on the NPU."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from workbench.inventory.verdicts import Verdict, qnn_verdict
from workbench.runtimes.runtime import Route, Runtime

if TYPE_CHECKING:
    from workbench.artifacts.kinds import Elf, ModelFolder
    from workbench.artifacts.source import Folder
    from workbench.findings import Finding
    from workbench.inventory.facts import Facts
    from workbench.planning.inputs import PlanInputs
    from workbench.planning.plan import Plan
    from workbench.runtimes.base import Launcher
    from workbench.runtimes.helptext import FlagProbe
    from workbench.setups.setup import Setup


class Genie(Runtime):
    name = "Genie"
    program_names = ("genie-t2t-run",)
    model_kinds = ("genie-bundle",)
    comes_with_sdk = True

    def read_model(self, folder: Folder) -> ModelFolder | None:
        from workbench.runtimes.genie.bundle import read_bundle

        return read_bundle(folder)

    def check_model(self, model: ModelFolder, facts: Facts, setup: Setup, qnn: Elf | None) -> list[Finding]:
        from workbench.runtimes.genie.bundle import read_bundle
        from workbench.runtimes.genie.layout import check_in_place

        bundle = read_bundle(model.folder, in_place=True)
        return check_in_place(bundle, facts, setup, qnn) if bundle else []

    def lay_out(self, inputs: PlanInputs) -> Plan:
        from workbench.runtimes.genie.layout import lay_out

        return lay_out(inputs)

    def audit(self, inputs: PlanInputs) -> Plan:
        from workbench.runtimes.genie.layout import audit

        return audit(inputs)

    def launcher(self, plan: Plan, flag_probe: FlagProbe) -> Launcher:
        from workbench.runtimes.genie.launcher import GenieLauncher

        return GenieLauncher(plan, flag_probe)

    def verdicts(self, facts: Facts) -> dict[str, Verdict]:
        """Give one verdict for both, since Genie is part of the QNN SDK and runs wherever that does."""
        return {"qnn": replace(qnn_verdict(facts), label="Genie and QNN")}

    def routes(self, facts: Facts) -> list[Route]:
        from workbench.runtimes.genie.getting import route

        return [route(facts)]


GENIE = Genie()
