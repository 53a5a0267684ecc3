"""Loads the staged libraries with no model, to tell broken libraries from a model that does not suit the chip."""

from contextlib import closing

from workbench.device.protocol import Device
from workbench.findings import Finding, Severity, has_error
from workbench.job import Job
from workbench.logs import capture
from workbench.running.failure import explain, in_logs
from workbench.running.stage import StagedSetup, in_use
from workbench.runtimes.base import ServerLauncher
from workbench.runtimes.events import Listener, RunLog, Started, ignore
from workbench.runtimes.server import Disconnected, Server, free_port
from workbench.setups.setup import Setup


def load_libraries(
    device: Device, setup: Setup, job: Job, listener: Listener = ignore, force: bool = False
) -> list[Finding]:
    """Stage a setup and load its libraries. Returns no findings if they load, and a note if it cannot tell.

    Recent llama.cpp opens the DSP only for a model, so there this proves the ARM side alone.
    """
    with in_use(device, setup, job, force, listener) as launch:
        return _load(device, launch, job, listener)


def _load(device: Device, launch: StagedSetup, job: Job, listener: Listener) -> list[Finding]:
    if launch.staged is None:
        return list(launch.findings)
    launcher, port = launch.launcher, free_port(device)
    if not isinstance(launcher, ServerLauncher) or not (command := launcher.library_test(port)):
        title = f"This {launch.plan.runtime} setup cannot load its libraries without a model"
        return [Finding("no-library-test", Severity.NOTE, title, fix="Run a prompt instead.")]

    job.report("Loading the libraries")
    mark = capture.mark(device)
    with closing(Server(device, command, port, RunLog(listener))) as server:
        listener(Started(str(command), server.process.pid))
        try:
            server.wait_until_ready(launcher.ready_path, job)
        except Disconnected:
            log, exit_code = server.log.lines(), server.process.exit_code
            if exit_code or has_error(in_logs(log)):
                return explain(device, launch.plan, log, mark, exit_code)
    return []
