"""Running any FastRPC program: stage it with its skels, have the DSP log, and diagnose how it ends."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from workbench.device import strays
from workbench.device.protocol import Command, Device
from workbench.device.requests import Kill, Write
from workbench.errors import Cancelled, DeviceLost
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
    """How a program's run ended. Without an exit code, an error among the findings kept it from starting."""

    findings: tuple[Finding, ...]
    exit_code: int | None = None
    command: str | None = None
    device_log: bytes = b""
    """What the device logged meanwhile, the DSP's lines included."""
    left_running: tuple[int, ...] = ()
    """The pids of the daemons that it started. Cleaning its folder ends them."""


def execute(
    device: Device,
    plan: Plan,
    job: Job,
    on_output: Callable[[str], object],
    listener: Listener = ignore,
    force: bool = False,
) -> Ending:
    """Stage and run the plan that `check_program` made. All its stdout and stderr go to `on_output`, in pieces."""
    with plan_in_use(device, plan, job, force, listener, "exec") as (plan, staged):
        return _run(device, plan, job, on_output, listener) if staged else Ending(plan.findings)


def _run(device: Device, plan: Plan, job: Job, on_output: Callable[[str], object], listener: Listener) -> Ending:
    def passed_on(pieces: Iterable[str]) -> Iterator[str]:
        for piece in pieces:
            on_output(piece)
            yield piece

    (program,) = plan.programs.values()
    device.ask(*(Write(path, farf.MASK) for path in farf.paths(plan.dsp_folder, [program])), job=job).check()
    owner = strays.daemon_owner(plan.folder)
    # On a terminal, what it printed last is not lost in a crash.
    command = Command((program, *mark_arguments(plan.setup.args)), plan.env, plan.folder, pty=True, owner=owner)
    log, mark = RunLog(ignore), capture.mark(device)
    job.report("")
    try:
        with device.start(replace(command, guard_memory=True)) as process, job.on_cancel(process.stop):
            listener(Started(str(command), process.pid))
            for line in Scanner(passed_on(stdout_text(process.output(), command.pty, log.add))).lines():
                log.add(line)
    except (Cancelled, KeyboardInterrupt):
        # A run that is interrupted leaves nothing behind, not even its daemons.
        with suppress(DeviceLost):
            device.ask(*map(Kill, strays.owned_by(device, owner)))
        raise

    lines, device_log = log.lines(), capture.since(device, mark)
    if process.exit_code:
        findings = explain(device, plan, lines, mark, process.exit_code)
    else:
        # Samples often exit with 0 whatever happened, so the logs are read, but cannot fail the run.
        findings = worst_first([*map(as_warning, in_logs(lines, device_log, plan)), *plan.findings])
    daemons = tuple(daemon.pid for daemon in strays.owned_by(device, owner))
    return Ending(tuple(findings), process.exit_code, str(command), device_log, daemons)
