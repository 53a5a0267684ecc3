"""`workbench bringup`"""

import textwrap
from dataclasses import replace
from typing import Any

import click

from workbench.bringup import actions
from workbench.bringup.checklist import assess, without_device
from workbench.bringup.partial import EMPTY, has_runtime
from workbench.bringup.steps import Checklist, State, Step
from workbench.cli.options import json_option, partial_setup_options
from workbench.cli.output import emit_json, out, progress, show_findings
from workbench.errors import NoDevice
from workbench.session import Session
from workbench.text import sanitize

_COLOURS = {
    State.DONE: "green",
    State.WARNING: "yellow",
    State.FAILED: "red",
    State.TO_DO: "blue",
    State.UNCHECKED: "blue",
}
_PRACTICE_BOARD = "simulated-sa8295"


@click.command()
@click.option("--fix", is_flag=True, help="Apply each fix on offer, stage, test, and save the setup that works.")
@click.option("--start-over", is_flag=True, help="Forget the setup of this device's last bring-up.")
@json_option
@partial_setup_options
def bringup(session: Session, fields: dict[str, Any], fix: bool, start_over: bool, as_json: bool) -> None:
    """The checklist from a cable to first tokens, and what to do next.

    Give as much of a setup as you have: it is added to this device's last bring-up. Nothing on the device
    changes unless you add --fix.
    """
    if session.simulate:
        session.prefer(_PRACTICE_BOARD)
    setup = replace(EMPTY, **fields)
    try:
        device = session.device()
    except NoDevice as problem:
        checklist, exit_code = without_device(problem, setup), problem.exit_code
    else:
        with progress() as job:
            if start_over:
                setup = setup if fields else actions.fresh_setup(device, session.setups.all())
                checklist = actions.change(device, setup, session.setups, job)
            elif fields:
                checklist = actions.change(device, actions.continued(device, fields), session.setups, job)
            else:
                checklist = assess(
                    device, actions.resumed_setup(device, session.setups.all()), session.setups.all(), job
                )

            def announce(label: str) -> None:
                job.report("")
                click.echo(f"→ {sanitize(label)}", err=True)

            if fix:
                checklist = actions.carry_out_all(device, checklist, session.setups, job, announce)
        failed = any(step.state is State.FAILED for step in checklist.steps)
        exit_code = int(failed or (fix and not checklist.steps[-1].state.passed))
    if as_json:
        emit_json(_record(checklist))
    else:
        _show(checklist)
    raise click.exceptions.Exit(exit_code)


def _record(checklist: Checklist) -> dict[str, object]:
    setup, current = checklist.setup, checklist.current
    runtime = setup.runtime if has_runtime(setup) else None
    return {
        "simulated": checklist.simulated,
        "setup": {"name": setup.name, "runtime": runtime, "model": setup.model or None, "libs": setup.libs},
        "current": current and current.key,
        "steps": [vars(step) | {"action": step.action and step.action.label} for step in checklist.steps],
        "findings": checklist.findings,
    }


def _show(checklist: Checklist) -> None:
    click.secho("Bring-up" + " (SIMULATED)" * checklist.simulated, bold=True)
    width = max(len(step.title) for step in checklist.steps)
    for number, step in enumerate(checklist.steps, 1):
        colour = _COLOURS.get(step.state)
        line = click.style(f"{number} {step.title:{width}}  {sanitize(step.summary)}", dim=not colour)
        click.echo(f"{click.style(step.state.symbol, colour, dim=not colour)} {line}")
    shown = checklist.current or checklist.steps[-1]
    click.secho(f"\nStep {checklist.steps.index(shown) + 1}: {shown.title}", bold=True)
    _explain(shown)


def _explain(step: Step) -> None:
    width = min(out().width, 100)
    for paragraph in (step.explanation, *step.details):
        for line in sanitize(paragraph).splitlines():
            click.echo(textwrap.fill(line, width, break_long_words=False, break_on_hyphens=False))
        click.echo()
    show_findings(step.findings)
    if step.command and not any(finding.command for finding in step.findings):
        click.echo(f"  {sanitize(step.command)}\n")
    if step.action and step.state not in (State.DONE, State.UNCHECKED):
        click.echo(f"→ With --fix: {sanitize(step.action.label)}")
    if step.pick:
        click.echo(f"→ {'Or give' if step.action else 'Give'} {step.pick.what} with --{step.pick.field}")
