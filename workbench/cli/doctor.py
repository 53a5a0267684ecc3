"""`workbench doctor`"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click

from workbench.cli.help import Command
from workbench.cli.options import json_option, partial_setup_options, ready_setup
from workbench.cli.output import COLOURS, emit_json, exit_for, progress, show_findings
from workbench.cli.several import all_option, on_chosen_devices
from workbench.command_line import command_line, device_flags
from workbench.device.protocol import Device
from workbench.doctor.check import audit, check, check_places
from workbench.doctor.deployment import places_to_check
from workbench.errors import BadInput
from workbench.findings import Finding, Remedy, faults, has_error, tally
from workbench.job import Job
from workbench.planning.plan import SIDE_NAMES, Dependency, Plan, outline
from workbench.secrets import hide_env
from workbench.session import Session
from workbench.setups.setup import Setup
from workbench.text import sanitize


@click.command(cls=Command)
@click.option("--on-device", "folder", metavar="DIR", help="Check a folder that was staged by hand, in place.")
@click.option("--soc", metavar="CHIP", help="Check against this chip, such as SM8750, with no device.")
@click.option("-v", "--verbose", is_flag=True, help="Show the system's libraries too, and the environment.")
@all_option
@json_option
@partial(partial_setup_options, or_path=True)
def doctor(
    session: Session,
    fields: dict[str, Any],
    folder: str | None,
    soc: str | None,
    verbose: bool,
    everywhere: bool,
    as_json: bool,
    path: Path | None = None,
) -> None:
    """Will this setup load? Checks every library against the device, and reports all that would stop it.

    PATH is a folder or an APK for any runtime, such as ExecuTorch or ONNX Runtime, and is checked as it is.

    It changes nothing on the device, and runs none of your programs. With --on-device, give the variables
    that you launch with as --env, and your SDKs as --libs to be offered a corrected copy.
    """
    if folder and (path or "runtime" in fields):
        raise BadInput("--on-device checks the runtime in that folder", "Leave out the setup or --runtime.")
    if soc and (folder or everywhere or _names_a_device()):
        raise BadInput("--soc is for checking with no device", "Leave out --soc, or else --on-device, --all and -s.")
    places = [] if folder else places_to_check(path, Setup(**fields))
    if soc:
        _for_chip(soc, places, Setup(**fields), verbose, as_json)
        return
    setup = Setup(**fields) if folder or places else ready_setup(session, fields, headers_only=True)

    def work(device: Device, job: Job) -> Plan:
        if folder:
            return audit(device, folder, job, **fields)
        return check_places(device, places, setup, job) if places else check(device, setup, job)

    on_chosen_devices(
        session,
        everywhere,
        work,
        as_json=as_json,
        record=_record,
        show=lambda device, plan: _show(device, plan, verbose),
        failed=lambda plan: has_error(plan.findings),
    )


def _names_a_device() -> bool:
    """Whether -s was typed. ANDROID_SERIAL does not count: it is often set for a whole shell."""
    context = click.get_current_context()
    return bool(context.params.get("serial") or context.find_root().params.get("serial"))


def _for_chip(soc: str, places: list[Path], setup: Setup, verbose: bool, as_json: bool) -> None:
    from workbench.doctor.chip_only import check_for_chip

    with progress() as job:
        plan = check_for_chip(soc, places, setup, job)
    if as_json:
        emit_json(_record(None, plan))
    else:
        _show(None, plan, verbose)
    exit_for(plan.findings)


def _record(device: Device | None, plan: Plan) -> dict[str, object]:
    """What --json prints. These keys are public."""
    return {
        "serial": device and device.serial,
        "simulated": bool(device and device.simulated),
        "findings": plan.findings,
        "runtime": plan.runtime_name,
        "backend": plan.backend,
        "why": plan.why,
        "folder": plan.folder,
        "env": plan.env,
        "tree": plan.tree,
    }


def _show(device: Device | None, plan: Plan, verbose: bool) -> None:
    facts = plan.facts
    chip = " · ".join(filter(None, (facts.soc.value or facts.model.value, facts.htp_arch.value)))
    subject = plan.setup.label if plan.files else plan.folder
    label = " (no device)" if not device else " (SIMULATED)" if device.simulated else ""
    click.secho(sanitize(f"{subject} on {chip or (device and device.serial)}{label}"), bold=True)
    if plan.runtime:
        click.echo(f"{plan.runtime_name} on {plan.backend.place}. {click.style(sanitize(plan.why), dim=True)}")
    elif plan.why:
        click.secho(plan.why, dim=True)
    click.echo()

    _show_tree(plan.tree, verbose)
    for name, value in hide_env(plan.env).items() if verbose or not plan.files else ():
        click.secho(f"env  {sanitize(name)}={sanitize(value)}", dim=True)
    click.echo()

    show_findings(plan.findings)
    for remedy in {f.remedy.label: f.remedy for f in plan.findings if f.remedy}.values():
        click.echo(
            f"→ {sanitize(remedy.label)}" + click.style(sanitize(_staging_command(device, remedy, plan)), dim=True)
        )
    if not plan.files and any(not each.remedy for each in faults(plan.findings)) and plan.runtime:
        click.secho("A corrected copy may need more: give the SDKs as --libs, and the model as --model.", dim=True)
    _summarise(plan.findings)


def _show_tree(tree: Sequence[Dependency], verbose: bool) -> None:
    rows = [(guide + sanitize(node.name), node) for guide, node in outline(tree, with_system=verbose)]
    name_width = max((len(name) for name, _ in rows), default=0)
    detail_width = max((len(node.detail) for _, node in rows), default=0)
    side = None
    for name, node in rows:
        mark, colour = (node.problem.symbol, COLOURS[node.problem]) if node.problem else ("✓", "green")
        heading = SIDE_NAMES[node.side] if node.side != side else ""
        line = f"{heading:4} {click.style(mark, colour)} {name:{name_width}}  "
        line += sanitize(node.detail).ljust(detail_width)
        is_vendors = node.on_device and not node.on_device.startswith("/data/")
        click.echo(
            f"{line}  {click.style(sanitize(node.origin), dim=True)}" if verbose or is_vendors else line.rstrip()
        )
        side = node.side


def _staging_command(device: Device | None, remedy: Remedy, plan: Plan) -> str:
    """Spell out the command that stages a remedy, for a folder that has no setup which its user could change."""
    if plan.files:
        return ""
    setup = remedy.setup
    flags = [("runtime", str(setup.runtime or "")), ("model", str(setup.model or ""))]
    flags += [("libs", str(path)) for path in setup.libs]
    flags += [("env", f"{name}={value}") for name, value in hide_env(setup.env).items()]
    flags += [("htp-arch", setup.htp_arch or ""), ("backend", "" if setup.backend == "auto" else setup.backend)]
    words = [word for flag, value in flags if value for word in (f"--{flag}", value)]
    where = f" {device_flags(device.serial, device.simulated)}" if device else ""
    return f":\n  {command_line('workbench', 'stage', *words)}{where}"


def _summarise(findings: Sequence[Finding]) -> None:
    counts = tally(findings)
    if has_error(findings):
        click.secho(f"✗ It will not load: {counts}", fg="red", bold=True)
    elif faults(findings):
        click.secho(f"! It may not work: {counts}", fg="yellow", bold=True)
    else:
        notes = f" ({counts})" if counts else ""
        click.secho(f"✓ Nothing was found that would stop it{notes}", fg="green", bold=True)
