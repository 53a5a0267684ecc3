"""Running any FastRPC program: stage it with its skels, have the DSP log, and diagnose how it ends."""

from dataclasses import dataclass

from workbench.device.protocol import Command, Device
from workbench.device.requests import Write
from workbench.findings import Finding, worst_first
from workbench.job import Job
from workbench.logs import capture, farf
from workbench.planning.plan import Plan
from workbench.running.failure import as_warning, explain, in_logs
from workbench.running.stage import plan_in_use
from workbench.runtimes.events import Listener, RunLog, Started, ignore
from workbench.runtimes.scanner import Scanner, stdout_text
from workbench.secrets import mark_arguments


@dataclass(frozen=True)
class Ending:
    findings: tuple[Finding, ...]
    output: str = ""
    """stdout and stderr together. Of a very long one, the start and the end."""
    exit_code: int | None = None
    command: str | None = None


def execute(
    device: Device, plan: Plan, args: tuple[str, ...], job: Job, listener: Listener = ignore, force: bool = False
) -> Ending:
    """The plan is `prepare.check_program`'s. Each line of output is a LogLine."""
    with plan_in_use(device, plan, job, force, listener, "exec") as (plan, staged):
        return _run(device, plan, args, job, listener) if staged else Ending(plan.findings)


def _run(device: Device, plan: Plan, args: tuple[str, ...], job: Job, listener: Listener) -> Ending:
    (program,) = plan.programs.values()
    device.ask(*(Write(path, farf.MASK) for path in farf.paths(plan.dsp_folder, [program])), job=job).check()
    # On a terminal, what it printed last is not lost in a crash.
    command = Command((program, *mark_arguments(args)), plan.env, plan.folder, pty=True)
    log, mark = RunLog(listener), capture.mark(device)
    job.report("")
    with device.start(command) as process, job.on_cancel(process.stop):
        listener(Started(str(command), process.pid))
        for line in Scanner(stdout_text(process.output(), command.pty, log.add)).lines():
            log.add(line)

    lines = log.lines()
    if process.exit_code:
        findings = explain(device, plan, lines, mark, process.exit_code)
    else:
        # Samples often exit with 0 whatever happened, so the logs are read, but cannot fail the run.
        findings = worst_first([*map(as_warning, in_logs(lines, capture.since(device, mark))), *plan.findings])
    return Ending(tuple(findings), "".join(f"{line}\n" for line in lines), process.exit_code, str(command))
