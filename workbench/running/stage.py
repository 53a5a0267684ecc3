"""From a setup to something that can be launched: check it, stage it, and leave a run.sh."""

from dataclasses import dataclass, replace
from shlex import quote

from workbench.device.protocol import Device
from workbench.device.requests import Write
from workbench.device.strays import end_strays
from workbench.doctor.check import check
from workbench.findings import Finding
from workbench.inventory.survey import probe_facts
from workbench.job import Job
from workbench.planning.plan import Plan
from workbench.runtimes.base import Launcher
from workbench.runtimes.events import Listener, Outcome, Planned, ignore
from workbench.runtimes.helptext import FlagProbe
from workbench.runtimes.registry import RUNTIMES
from workbench.setups.setup import Backend, Setup
from workbench.staging.transfer import NotStaged, Staged, apply


@dataclass(frozen=True)
class StagedSetup:
    plan: Plan
    staged: Staged | None
    """None if the plan's findings, which then include a full disk, stood in the way."""
    launcher: Launcher

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.plan.findings

    def outcome(self, device: Device) -> Outcome:
        """Of a run that has not begun."""
        return Outcome(plan=self.plan, simulated=device.simulated, findings=self.findings)


def stage(device: Device, setup: Setup, job: Job, force: bool = False, listener: Listener = ignore) -> StagedSetup:
    plan, staged = send(device, _informed_plan(device, setup, job), job, force, listener)
    launcher = RUNTIMES[plan.runtime].launcher(plan, FlagProbe(device, plan, job))
    if staged and (script := run_script(plan, launcher)):
        device.ask(script, job=job).check()
    return StagedSetup(plan, staged, launcher)


def _informed_plan(device: Device, setup: Setup, job: Job) -> Plan:
    """Before `auto` passes over a GPU that nothing is known of, ask its drivers. A check alone only reads."""
    plan = check(device, setup, job)
    facts = plan.facts
    unknown_gpu = facts.gpu.value and not (facts.opencl.value or facts.vulkan.value)
    if unknown_gpu and setup.backend is Backend.AUTO and plan.backend is Backend.CPU:
        facts = probe_facts(device, job).facts
        if facts.opencl.value or facts.vulkan.value:
            return check(device, setup, job)
    return plan


def send(device: Device, plan: Plan, job: Job, force: bool, listener: Listener) -> tuple[Plan, Staged | None]:
    """Apply a plan, and clear the way for running it. Errors that are forced through become warnings."""
    if force:
        from workbench.running.failure import as_warning  # It loads the log readers, which `stage` can spare.

        plan = replace(plan, findings=tuple(map(as_warning, plan.findings)))
    listener(Planned(plan))
    try:
        staged = apply(device, plan, job)
    except NotStaged as refusal:
        others = (finding for finding in plan.findings if finding not in refusal.findings)
        return replace(plan, findings=(*refusal.findings, *others)), None
    end_strays(device)
    return plan, staged


_TEMPLATE = """\
#!{shell}
# Written by Workbench, and replaced at each staging. {usage}
# If memory runs out, the model should die before the system's services do.
echo 1000 2>/dev/null >/proc/$$/oom_score_adj
cd {folder} || exit
exec {command} "$@"
"""
_SERVER_PORT = 8080
_SERVING = "Usage: run.sh [RUNTIME_ARGS...], which starts the server."
_PROMPTING = """\
Usage: run.sh [PROMPT] [RUNTIME_ARGS...]
case $1 in
  -*) ;;
  *) prompt=${1:-What is the capital of France?}; [ $# -gt 0 ] && shift; set -- -p "$prompt" "$@" ;;
esac"""


def run_script(plan: Plan, launcher: Launcher) -> Write | None:
    usage, command = _PROMPTING, launcher.one_shot(None)
    if not command:
        if not launcher.can_serve(plan):
            return None
        usage, command = _SERVING, launcher.server(_SERVER_PORT)
    shell = "/bin/sh" if plan.facts.os.value == "linux" else "/system/bin/sh"
    text = _TEMPLATE.format(shell=shell, usage=usage, folder=quote(plan.folder), command=replace(command, cwd=None))
    return Write(f"{plan.folder}/run.sh", text.encode(errors="surrogateescape"), executable=True)
