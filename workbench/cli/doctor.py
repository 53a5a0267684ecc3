"""`workbench doctor`"""

import shlex
from collections.abc import Sequence
from typing import Any

import click

from workbench.cli.options import json_option, partial_setup_options, ready_setup
from workbench.cli.output import COLOURS, show_findings
from workbench.cli.several import all_option, on_chosen_devices
from workbench.device.protocol import Device
from workbench.doctor.check import audit, check
from workbench.errors import BadInput
from workbench.findings import Remedy, Severity, faults, has_error
from workbench.planning.plan import SIDE_NAMES, Dependency, Plan, outline
from workbench.secrets import hide_env
from workbench.session import Session
from workbench.text import counted, sanitize


@click.command()
@click.option("--on-device", "folder", metavar="DIR", help="Check a folder that was staged by hand, in place.")
@click.option("-v", "--verbose", is_flag=True, help="Show the system's libraries too, and the environment.")
@all_option
@json_option
@partial_setup_options
def doctor(
    session: Session, fields: dict[str, Any], folder: str | None, verbose: bool, everywhere: bool, as_json: bool
) -> None:
    """Will this setup load? Checks every library against the device, and reports all that would stop it.

    It changes nothing on the device, and runs none of your programs. With --on-device, give the variables
    that you launch with as --env, and your SDKs as --libs to be offered a corrected copy.
    """
    if folder and "runtime" in fields:
        raise BadInput("--on-device checks the runtime in that folder", "Leave out the setup or --runtime.")
    setup = None if folder else ready_setup(session, fields, headers_only=True)
    on_chosen_devices(
        session,
        everywhere,
        lambda device, job: check(device, setup, job) if setup else audit(device, str(folder), job, **fields),
        as_json=as_json,
        record=_record,
        show=lambda device, plan: _show(device, plan, verbose),
        failed=lambda plan: has_error(plan.findings),
    )


def _record(device: Device, plan: Plan) -> dict[str, object]:
    """What --json prints. These keys are public."""
    return {
        "serial": device.serial,
        "simulated": device.simulated,
        "findings": plan.findings,
        "runtime": plan.runtime_name,
        "backend": plan.backend,
        "why": plan.why,
        "folder": plan.folder,
        "env": plan.env,
        "tree": plan.tree,
    }


def _show(device: Device, plan: Plan, verbose: bool) -> None:
    facts = plan.facts
    chip = " · ".join(filter(None, (facts.soc.value or facts.model.value, facts.htp_arch.value))) or device.serial
    subject = plan.setup.label if plan.files else plan.folder
    label = " (SIMULATED)" if device.simulated else ""
    click.secho(sanitize(f"{subject} on {chip}{label}"), bold=True)
    if plan.runtime:
        click.echo(f"{plan.runtime_name} on {plan.backend.place}. {click.style(sanitize(plan.why), dim=True)}")
    click.echo()

    _show_tree(plan.tree, verbose)
    for name, value in hide_env(plan.env).items() if verbose or not plan.files else ():
        click.secho(f"env  {sanitize(name)}={sanitize(value)}", dim=True)
    click.echo()

    show_findings(plan.findings)
    for remedy in {f.remedy.label: f.remedy for f in plan.findings if f.remedy}.values():
        click.echo(f"→ {sanitize(remedy.label)}" + click.style(sanitize(_staging_command(remedy, plan)), dim=True))
    if not plan.files and any(not each.remedy for each in faults(plan.findings)) and plan.runtime:
        click.secho("A corrected copy may need more: give the SDKs as --libs, and the model as --model.", dim=True)
    _summarise([finding.severity for finding in plan.findings])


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


def _staging_command(remedy: Remedy, plan: Plan) -> str:
    """An audited folder has no setup that its user could change, so the corrected one is spelt out."""
    if plan.files:
        return ""
    setup = remedy.setup
    flags = [("runtime", str(setup.runtime or "")), ("model", str(setup.model or ""))]
    flags += [("libs", str(path)) for path in setup.libs]
    flags += [("env", f"{name}={value}") for name, value in hide_env(setup.env).items()]
    flags += [("htp-arch", setup.htp_arch or ""), ("backend", "" if setup.backend == "auto" else setup.backend)]
    words = [word for flag, value in flags if value for word in (f"--{flag}", value)]
    return f":\n  workbench stage {shlex.join(words)}"


def _summarise(severities: Sequence[Severity]) -> None:
    counts = ", ".join(counted(severities.count(each), each) for each in Severity if each in severities)
    if Severity.ERROR in severities:
        click.secho(f"✗ It will not load: {counts}", fg="red", bold=True)
    elif Severity.WARNING in severities:
        click.secho(f"! It may not work: {counts}", fg="yellow", bold=True)
    else:
        notes = f" ({counts})" if counts else ""
        click.secho(f"✓ Nothing was found that would stop it{notes}", fg="green", bold=True)
