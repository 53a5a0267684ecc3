"""llama.cpp on the CPU, OpenCL, Vulkan and Hexagon, and its QNN fork."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from workbench.runtimes.llamacpp.verdicts import judge
from workbench.runtimes.runtime import Instructions, Route, Runtime
from workbench.setups.setup import Backend

if TYPE_CHECKING:
    from workbench.artifacts.kinds import Elf
    from workbench.artifacts.source import Source
    from workbench.downloads.releases import Publisher
    from workbench.inventory.facts import Facts
    from workbench.inventory.verdicts import Verdict
    from workbench.planning.inputs import PlanInputs
    from workbench.planning.plan import Plan
    from workbench.runtimes.base import Launcher
    from workbench.runtimes.helptext import FlagProbe


class LlamaCpp(Runtime):
    name = "llama.cpp"
    program_names = ("llama-completion", "llama-cli", "llama", "llama-server", "llama-bench")
    model_kinds = ("gguf",)
    pins_cores = True
    core_flags = ("-t", "--threads", "-C", "--cpu-mask", "-Cr", "--cpu-range")
    length_flags = ("-n", "--n-predict", "--predict")
    placement_flags = (
        *("-ngl", "--gpu-layers", "--n-gpu-layers", "-ot", "--override-tensor"),
        *("-cmoe", "--cpu-moe", "-ncmoe", "--n-cpu-moe"),
    )

    def find_programs(self, inputs: PlanInputs) -> Mapping[str, Elf | Source]:
        from workbench.runtimes.llamacpp.layout import find_programs

        return find_programs(inputs)

    def lay_out(self, inputs: PlanInputs) -> Plan:
        from workbench.runtimes.llamacpp.layout import lay_out

        return lay_out(inputs)

    def audit(self, inputs: PlanInputs) -> Plan:
        from workbench.runtimes.llamacpp.layout import audit

        return audit(inputs)

    def launcher(self, plan: Plan, flag_probe: FlagProbe) -> Launcher:
        from workbench.runtimes.llamacpp.launcher import LlamaLauncher

        return LlamaLauncher(plan, flag_probe)

    def publisher(self) -> Publisher:
        from workbench.runtimes.llamacpp.releases import PUBLISHER

        return PUBLISHER

    def build_instructions(self, folder: Path, facts: Facts) -> str | None:
        from workbench.runtimes.llamacpp.releases import build_instructions

        return build_instructions(folder, facts)

    def verdicts(self, facts: Facts) -> dict[str, Verdict]:
        return judge(facts)

    def routes(self, facts: Facts) -> list[Route]:
        verdicts = judge(facts)
        npu, cpu = [
            Route(
                runtime=self,
                backend=backend,
                title=f"llama.cpp on the {backend.upper()}",
                cost="Minutes: a ready build and a GGUF model, which Workbench downloads. No account, no compiler.",
                verdict=verdicts[key],
                get_runtime=Instructions("llama.cpp publishes ready builds, with no account: --runtime release:latest"),
                get_model=Instructions("Any GGUF file. This lists some that suit the device:", ("workbench models",)),
            )
            for backend, key in ((Backend.NPU, "hexagon"), (Backend.CPU, "cpu"))
        ]
        if facts.htp_arch.value not in ("v68", "v69"):
            return [npu, cpu]
        cost = "Hours: ready builds have dropped this NPU, so you build an older llama.cpp with the Hexagon SDK."
        how = "Check out a llama.cpp tag from b7137 to b9783, and build it as its docs/backend folder describes."
        return [cpu, replace(npu, cost=cost, get_runtime=Instructions(how))]


LLAMA_CPP = LlamaCpp()
