"""`workbench stage`"""

from dataclasses import dataclass

import click

from workbench.cli.help import Command
from workbench.cli.options import json_option, setup_options
from workbench.cli.output import show_findings
from workbench.cli.several import all_option, on_chosen_devices
from workbench.device.protocol import Device
from workbench.doctor.check import check
from workbench.findings import has_error
from workbench.job import Job
from workbench.planning.plan import Placement, Plan
from workbench.running import stage as running
from workbench.secrets import hide_env
from workbench.session import Session
from workbench.setups.setup import Setup
from workbench.staging.host_files import source_path
from workbench.staging.transfer import Pending, Staged, pending
from workbench.text import counted, sanitize, size

_MOST_LISTED = 12


@dataclass(frozen=True)
class _Result:
    device: Device
    plan: Plan
    staged: Staged | None = None
    waiting: Pending | None = None
    """For a dry run."""

    def state(self, file: Placement) -> str:
        if self.waiting:
            return "pending" if file.destination in self.waiting.files else "unchanged"
        if self.staged is None:
            return "blocked"
        if file.destination in self.staged.sent:
            return "sent"
        return "reused" if file.destination in self.staged.reused else "unchanged"


@click.command(cls=Command)
@click.option("--dry-run", is_flag=True, help="Show what would be sent, and change nothing.")
@click.option("--force", is_flag=True, help="Stage even if the check finds an error.")
@all_option
@json_option
@setup_options
def stage(session: Session, setup: Setup, dry_run: bool, force: bool, everywhere: bool, as_json: bool) -> None:
    """Check a setup, then send what the device lacks. An interrupted transfer resumes.

    With --all, or -s more than once, the devices are staged in parallel and the JSON is a list.
    """

    def stage_on(device: Device, job: Job) -> _Result:
        if dry_run:
            plan = check(device, setup, job)
            return _Result(device, plan, waiting=pending(device, plan))
        ready = running.stage(device, setup, job, force)
        return _Result(device, ready.plan, ready.staged)

    on_chosen_devices(
        session,
        everywhere,
        stage_on,
        as_json=as_json,
        record=lambda _, result: _record(result),
        show=lambda _, result: _show(result),
        failed=lambda result: has_error(result.plan.findings),
    )


def _record(result: _Result) -> dict[str, object]:
    plan, changes = result.plan, result.staged or Staged()
    record: dict[str, object] = {
        "serial": result.device.serial,
        "simulated": result.device.simulated,
        "findings": plan.findings,
        "folder": plan.folder,
        "backend": plan.backend,
        "files": [
            {"source": source_path(file), "destination": file.destination, "state": result.state(file)}
            for file in plan.files
        ],
        "env": plan.env,
        "sent_bytes": changes.sent_bytes,
        "removed": changes.removed,
        "set_aside": changes.set_aside,
        "fingerprint": result.staged and result.staged.fingerprint,
    }
    if result.waiting:
        record |= {"pending_bytes": result.waiting.send_bytes, "stale": result.waiting.stale}
    return record


def _show(result: _Result) -> None:
    plan, staged, waiting = result.plan, result.staged, result.waiting
    show_findings(plan.findings)
    label = sanitize(plan.setup.label) + (" (SIMULATED)" if result.device.simulated else "")
    if waiting:
        rows = [(result.state(file), file.destination, source_path(file)) for file in plan.files]
        _list(plan, [*rows, *(("stale", path, "") for path in waiting.stale)])
        for name, value in hide_env(plan.env).items():
            click.echo(f"  {click.style('env      ', dim=True)} {sanitize(name)}={sanitize(value)}")
        work = f"{len(waiting.files)} of {counted(len(plan.files), 'file')} to stage"
        least = f", at least {size(waiting.send_bytes)} to send" if waiting.send_bytes else ""
        click.secho(f"\nDry run of {label}: {work}{least}", bold=True)
        click.echo(f"  into {sanitize(plan.folder)}")
    elif staged:
        changed = [("sent", path, "") for path in staged.sent] + [("reused", path, "") for path in staged.reused]
        _list(plan, changed[:_MOST_LISTED])
        if len(changed) > _MOST_LISTED:
            click.secho(f"  and {len(changed) - _MOST_LISTED} more", dim=True)
        _list(plan, [("removed", path, "") for path in staged.removed])
        work = f"sent {size(staged.sent_bytes)}" if staged.sent else "nothing needed sending"
        click.secho(f"✓ Staged {label}: {counted(len(plan.files), 'file')}, {work}", fg="green", bold=True)
        click.echo(f"  in {sanitize(plan.folder)}")
    else:
        full = any(finding.cause == "disk-full" for finding in plan.findings)
        click.secho(f"✗ Did not stage {label}.{'' if full else ' To stage it anyway, add --force.'}", fg="red")


def _list(plan: Plan, rows: list[tuple[str, str, str]]) -> None:
    for state, path, origin in rows:
        name = sanitize(path.removeprefix(f"{plan.folder}/"))
        source = click.style(f"  ← {sanitize(origin)}", dim=True) if origin else ""
        click.echo(f"  {click.style(state.ljust(9), dim=True)} {name}{source}")
