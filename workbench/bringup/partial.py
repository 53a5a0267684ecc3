"""Planning a setup that may not have its runtime yet."""

from dataclasses import replace
from pathlib import Path

from workbench.bringup.steps import Field
from workbench.doctor.planner import Planner
from workbench.planning.builder import PlanBuilder
from workbench.planning.loadcheck.launch_spec import LaunchSpec
from workbench.planning.plan import Plan
from workbench.planning.qnn_set import BACKEND, SYSTEM, core_parts
from workbench.setups.setup import Backend, Setup

EMPTY = Setup()


def has_runtime(setup: Setup) -> bool:
    return setup.runtime is not None


def is_whole(setup: Setup) -> bool:
    return has_runtime(setup) and bool(setup.model)


def with_picked(setup: Setup, field: Field, path: Path) -> Setup:
    if field == "libs":
        return replace(setup, libs=tuple(dict.fromkeys((*setup.libs, path))))
    return replace(setup, runtime=path) if field == "runtime" else replace(setup, model=path)


class QnnPlanner(Planner):
    """Plans QNN's libraries alone, as any program that opens them would meet them."""

    def plan(self, setup: Setup) -> Plan:
        inputs = self.gather(setup, package=[])
        facts, draft = inputs.facts, PlanBuilder(inputs, inputs.target)
        for_npu = setup.backend in (Backend.AUTO, Backend.NPU) and facts.has_htp is not False
        backend = Backend.NPU if for_npu else Backend.CPU
        plan = Plan(setup=setup, facts=facts, backend=backend, uses_qnn=for_npu, folder=draft.folder)
        if not (for_npu and facts.htp_arch.value):
            return plan
        draft.add_qnn(core_parts(facts.htp_arch.value), "lib", "dsp")
        draft.add_arm_needs("lib")
        env = draft.environment(["lib"], "dsp")
        load_check = draft.check_loading(LaunchSpec(programs=(), cwd=draft.folder, env=env, opens=(BACKEND, SYSTEM)))
        return self.finish(replace(plan, tree=load_check.tree, findings=load_check.findings))
