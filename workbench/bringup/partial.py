"""Planning a setup that may not have its runtime yet."""

from dataclasses import replace
from pathlib import Path

from workbench.bringup.steps import Field
from workbench.doctor.planner import Planner
from workbench.planning.builder import PlanBuilder
from workbench.planning.loadcheck.loaders import LaunchSpec
from workbench.planning.plan import Plan
from workbench.planning.qnn_set import BACKEND, SYSTEM, core_parts
from workbench.setups.setup import Backend, Setup

EMPTY = Setup()


def with_picked(setup: Setup, field: Field, path: Path) -> Setup:
    if field == "libs":
        return replace(setup, libs=tuple(dict.fromkeys((*setup.libs, path))))
    return replace(setup, runtime=path) if field == "runtime" else replace(setup, model=path)


class QnnPlanner(Planner):
    """Plans QNN's libraries alone, as any program that opens them would meet them."""

    def plan(self, setup: Setup) -> Plan:
        inputs = self.gather(replace(setup, runtime=None, model=None, draft_model=None), package=[])
        facts, builder = inputs.facts, PlanBuilder(inputs, inputs.target)
        plan = Plan(setup=setup, facts=facts, backend=Backend.NPU, uses_qnn=True, folder=builder.folder)
        if not facts.htp_arch.value:
            return plan
        builder.add_qnn(core_parts(facts.htp_arch.value), "lib", "dsp")
        builder.add_arm_needs("lib")
        env = builder.environment(["lib"], "dsp")
        loading = builder.check_loading(LaunchSpec(programs=(), cwd=builder.folder, env=env, opens=(BACKEND, SYSTEM)))
        return self.finish(replace(plan, tree=loading.tree, findings=loading.findings))
