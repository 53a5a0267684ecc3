"""From a setup to something that can be launched: check it, stage it, and leave a run.sh."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from shlex import quote

from workbench.device.protocol import Device
from workbench.device.requests import Write
from workbench.device.strays import end_strays
from workbench.doctor.check import check
from workbench.findings import Finding, Severity
from workbench.inventory.survey import probe_facts
from workbench.job import Job, in_background
from workbench.planning.plan import Plan
from workbench.runtimes.base import Launcher, Sampling, ServerLauncher
from workbench.runtimes.events import Listener, Outcome, Planned, ignore
from workbench.runtimes.helptext import FlagProbe
from workbench.secrets import drop_arguments, drop_env
from workbench.setups.setup import Backend, Setup
from workbench.staging.transfer import NotStaged, Staged, apply, holding
from workbench.text import counted


@dataclass(frozen=True)
class StagedSetup:
    """A setup after the attempt to stage it, with the launcher that runs it."""

    plan: Plan
    staged: Staged | None
    """None if an error among the plan's findings, such as a full disk, prevented staging."""
    launcher: Launcher

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.plan.findings

    def outcome(self, device: Device) -> Outcome:
        """The outcome of a run that has not begun."""
        return Outcome(plan=self.plan, simulated=device.simulated, staged=self.staged, findings=self.findings)

    def with_sampling(self, sampling: Sampling | None) -> "StagedSetup":
        """The same staged files, with a launcher that applies one request's settings."""
        if not sampling:
            return self
        setup = self.plan.setup
        setup = replace(
            setup,
            max_tokens=sampling.max_tokens or setup.max_tokens,
            temperature=setup.temperature if sampling.temperature is None else sampling.temperature,
            top_p=setup.top_p if sampling.top_p is None else sampling.top_p,
        )
        return replace(self, launcher=type(self.launcher)(replace(self.plan, setup=setup), self.launcher.flag_probe))


def stage(device: Device, setup: Setup, job: Job, force: bool = False) -> StagedSetup:
    """Check a setup, send what the device lacks, and write its run.sh."""
    with in_use(device, setup, job, force, purpose=None) as ready:
        return ready


@contextmanager
def in_use(
    device: Device,
    setup: Setup,
    job: Job,
    force: bool = False,
    listener: Listener = ignore,
    purpose: str | None = "run",
) -> Iterator[StagedSetup]:
    """Stage a setup, and keep its files from being replaced or cleaned until the block or the connection ends.

    `purpose` is the command that uses it, which is named to whoever has to wait. With none, nothing is kept.
    """
    with plan_in_use(device, _informed_plan(device, setup, job), job, force, listener, purpose) as (plan, staged):
        assert plan.runtime
        launcher = plan.runtime.launcher(plan, FlagProbe(device, plan, job))
        scripts = [script] if staged and (script := run_script(plan, launcher)) else []
        written = in_background(lambda: device.ask(*scripts).check())
        yield StagedSetup(plan, staged, launcher)
        # A run does not use run.sh, so only plain staging fails for the lack of it.
        if (failure := written.exception()) and not purpose:
            raise failure


def _informed_plan(device: Device, setup: Setup, job: Job) -> Plan:
    """Plan the setup. If `auto` would pass over a GPU only because nothing is known of it, probe it and plan again."""
    plan = check(device, setup, job)
    facts = plan.facts
    unknown_gpu = facts.gpu.value and not (facts.opencl.value or facts.vulkan.value)
    if unknown_gpu and setup.backend is Backend.AUTO and plan.backend is Backend.CPU:
        facts = probe_facts(device, job).facts
        if facts.opencl.value or facts.vulkan.value:
            return check(device, setup, job)
    return plan


@contextmanager
def plan_in_use(
    device: Device, plan: Plan, job: Job, force: bool, listener: Listener, purpose: str | None
) -> Iterator[tuple[Plan, Staged | None]]:
    """Stage and hold a plan's files, and end any process that an earlier run left.

    `force` turns the plan's errors into warnings. If an error stops it, the plan that is yielded has that first.
    """
    if force:
        from workbench.running.failure import as_warning  # It loads the log readers, which `stage` can spare.

        plan = replace(plan, findings=tuple(map(as_warning, plan.findings)))
    listener(Planned(plan))
    strays_ended = in_background(lambda: end_strays(device))
    with ExitStack() as held:
        try:
            staged = held.enter_context(holding(device, plan, job, purpose)) if purpose else apply(device, plan, job)
        except NotStaged as refusal:
            others = (finding for finding in plan.findings if finding not in refusal.findings)
            plan, staged = replace(plan, findings=(*refusal.findings, *others)), None
        if staged and staged.set_aside:
            plan = replace(plan, findings=(*plan.findings, _set_aside(staged)))
        strays_ended.result()
        yield plan, staged


def _set_aside(staged: Staged) -> Finding:
    title = f"Staging moved aside {counted(len(staged.set_aside), 'file')} that Workbench did not make"
    evidence = tuple(f"now {path}" for path in staged.set_aside.values())
    return Finding("set-aside", Severity.NOTE, title, evidence, "To use a library of your own, give it with --libs.")


_TEMPLATE = """\
#!{shell}
# Written by Workbench, and replaced at each staging. {usage}
# If the kernel has to end a process for lack of memory, let it be this one.
echo 1000 2>/dev/null >/proc/$$/oom_score_adj
cd {folder} || exit
exec {command} "$@"
"""
_SERVER_PORT = 8080
_SERVING = "Usage: run.sh [RUNTIME_ARGS...], which starts the server."
_LEFT_OUT = "\n# Values that may be secrets are left out. Give them again, or save them in the setup."
_PROMPTING = """\
Usage: run.sh [PROMPT] [RUNTIME_ARGS...]
case $1 in
  -*) ;;
  *) prompt=${1:-What is the capital of France?}; [ $# -gt 0 ] && shift; set -- -p "$prompt" "$@" ;;
esac"""


def run_script(plan: Plan, launcher: Launcher) -> Write | None:
    """The request that writes run.sh, with which the staged folder runs without Workbench."""
    usage, command = _PROMPTING, launcher.one_shot(None)
    if not command:
        if not (isinstance(launcher, ServerLauncher) and launcher.can_serve()):
            return None
        usage, command = _SERVING, launcher.server(_SERVER_PORT)
    shell = "/bin/sh" if plan.facts.os.value == "linux" else "/system/bin/sh"
    kept = replace(command, argv=drop_arguments(command.argv), env=drop_env(command.env))
    if kept != command:
        usage += _LEFT_OUT
    text = _TEMPLATE.format(
        shell=shell, usage=usage, folder=quote(command.cwd or plan.folder), command=replace(kept, cwd=None)
    )
    return Write(f"{plan.folder}/run.sh", text.encode(errors="surrogateescape"), executable=True)
