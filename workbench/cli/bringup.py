"""`workbench bringup`"""

import textwrap
from dataclasses import replace
from typing import Any

import click

from workbench.bringup import actions
from workbench.bringup.checklist import assess, without_device
from workbench.bringup.partial import EMPTY
from workbench.bringup.routes import describe, is_open, key_of, named
from workbench.bringup.steps import Checklist, State, Step
from workbench.cli.help import Command
from workbench.cli.options import json_option, partial_setup_options, ready_setup
from workbench.cli.output import emit_json, out, progress, show_findings
from workbench.device.protocol import Device
from workbench.errors import BadInput, NoDevice
from workbench.job import Job
from workbench.session import Session
from workbench.text import sanitize

_COLOURS = {
    State.DONE: "green",
    State.WARNING: "yellow",
    State.FAILED: "red",
    State.TO_DO: "blue",
    State.UNCHECKED: "blue",
}
_SIMULATED_BOARD = "simulated-sa8295"


@click.command(cls=Command)
@click.option("--route", metavar="NAME", help="The way to go, from the list: llama.cpp, genie, cpu, npu...")
@click.option("--fix", is_flag=True, help="Apply each fix on offer, stage, test, and save the setup that works.")
@click.option("--start-over", is_flag=True, help="Forget the setup of this device's last bring-up.")
@json_option
@partial_setup_options
def bringup(
    session: Session, fields: dict[str, Any], route: str | None, fix: bool, start_over: bool, as_json: bool
) -> None:
    """The routes from a cable to first tokens that this chip allows, and what to do next on yours.

    Give as much of a setup as you have: it is added to this device's last bring-up. Nothing on the device
    changes unless you add --fix.
    """
    if session.simulate:
        session.prefer(_SIMULATED_BOARD)
    setup = replace(EMPTY, **fields)
    try:
        device = session.device()
    except NoDevice as problem:
        checklist, exit_code = without_device(problem, setup), problem.exit_code
    else:
        with progress() as job:
            checklist = _resume(session, device, fields, route, start_over, job)
        if fix:
            checklist = _fix(session, device, checklist)
        failed = any(step.state is State.FAILED for step in checklist.steps)
        exit_code = int(failed or (fix and not checklist.steps[-1].state.passed))
    if as_json:
        emit_json(_record(checklist))
    else:
        _show(checklist)
    raise click.exceptions.Exit(exit_code)


def _resume(
    session: Session, device: Device, fields: dict[str, Any], route: str | None, start_over: bool, job: Job
) -> Checklist:
    """Add the flags to the device's last bring-up, and check it."""
    saved = session.setups
    if start_over:
        actions.start_over(device, saved, job, EMPTY if fields or route else None)
    if route:
        actions.choose_route(device, actions.resumed_setup(device, saved.all()), route, saved, job)
    if not fields:
        return assess(device, actions.resumed_setup(device, saved.all()), saved.all(), job)
    checklist = actions.change(device, actions.continued(device, fields), saved, job)
    if route and checklist.route and named(list(checklist.routes), route).runtime is not checklist.route.runtime:
        raise BadInput(
            f"These files are for {checklist.route.runtime}, not for the route {route}", "Leave out --route."
        )
    return checklist


def _fix(session: Session, device: Device, checklist: Checklist) -> Checklist:
    wants_download = any(step.action and step.action.kind == "download" for step in checklist.steps)
    setup = ready_setup(session, dict(vars(checklist.setup))) if wants_download else None
    with progress() as job:

        def announce(label: str) -> None:
            job.report("")
            click.echo(f"→ {sanitize(label)}", err=True)

        if setup:
            checklist = actions.change(device, setup, session.setups, job)
        return actions.carry_out_all(device, checklist, session.setups, job, announce)


def _record(checklist: Checklist) -> dict[str, object]:
    """What --json prints. These keys are public."""
    setup, current = checklist.setup, checklist.current
    runtime, model = (str(place) if place else None for place in (setup.runtime, setup.model))
    return {
        "simulated": checklist.simulated,
        "setup": {"name": setup.name, "runtime": runtime, "model": model, "libs": setup.libs},
        "route": checklist.route and key_of(checklist.route),
        "routes": [
            {
                "route": key_of(each),
                "title": each.title,
                "possible": is_open(each),
                "cost": each.cost,
                "reason": each.verdict.reason,
            }
            for each in checklist.routes
        ],
        "current": current and current.key,
        "steps": [
            {
                "key": step.key,
                "title": step.title,
                "state": step.state,
                "summary": step.summary,
                "explanation": step.explanation,
                "details": step.details,
                "findings": step.findings,
                "command": step.command,
                "action": step.action and step.action.label,
                "pick": step.pick,
            }
            for step in checklist.steps
        ],
        "findings": checklist.findings,
    }


def _show(checklist: Checklist) -> None:
    if checklist.undecided:
        _show_routes(checklist)
    route = f": {checklist.route.title}" if checklist.route else ""
    click.secho(f"Bring-up{route}{' (SIMULATED)' if checklist.simulated else ''}", bold=True)
    steps = checklist.shown
    width = max(len(step.title) for step in steps)
    for number, step in enumerate(steps, 1):
        colour = _COLOURS.get(step.state)
        line = click.style(f"{number} {step.title:{width}}  {sanitize(step.summary)}", dim=not colour)
        click.echo(f"{click.style(step.state.symbol, colour, dim=not colour)} {line}")
    taken = checklist.route and key_of(checklist.route)
    others = [key_of(each) for each in checklist.routes if is_open(each) and key_of(each) != taken]
    if others and checklist.current and not checklist.undecided:
        click.secho(f"Other routes, for --route: {', '.join(others)}", dim=True)
    shown = checklist.current or steps[-1]
    click.secho(f"\nStep {steps.index(shown) + 1}: {shown.title}", bold=True)
    _explain(shown)


def _show_routes(checklist: Checklist) -> None:
    click.secho("Routes on this device, best first. Choose one with --route NAME.", bold=True)
    for route in checklist.routes:
        name = f"  --route {key_of(route)}" if is_open(route) else ""
        mark = "○" if is_open(route) else "✗"
        click.echo(f"{mark} {click.style(route.title, bold=is_open(route))}{click.style(name, dim=True)}")
        click.echo(textwrap.indent(_wrapped(describe(route), 2), "  "))
    click.echo()


def _wrapped(text: str, margin: int = 0) -> str:
    width = min(out().width, 100) - margin
    lines = sanitize(text).splitlines()
    return "\n".join(textwrap.fill(line, width, break_long_words=False, break_on_hyphens=False) for line in lines)


def _explain(step: Step) -> None:
    for paragraph in (step.explanation, *step.details):
        click.echo(f"{_wrapped(paragraph)}\n")
    show_findings(step.findings)
    if step.command and not any(finding.command for finding in step.findings):
        click.echo(textwrap.indent(sanitize(step.command), "  ") + "\n")
    if step.action and step.state not in (State.DONE, State.UNCHECKED):
        click.echo(f"→ With --fix: {sanitize(step.action.label)}")
    if step.pick:
        click.echo(f"→ {'Or give' if step.action else 'Give'} {step.pick.what} with --{step.pick.field}")
