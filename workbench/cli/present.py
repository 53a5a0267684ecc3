"""`workbench present`, and opening the app."""

import sys
from pathlib import Path
from typing import Any

import click

from workbench.cli.help import Command
from workbench.cli.options import partial_setup_options, ready_setup
from workbench.errors import BadInput, NoDevice
from workbench.session import Session
from workbench.setups.setup import Setup


def open_app(session: Session, presenting: Setup | None = None) -> None:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise BadInput("The app needs a terminal", "For a script, see the commands in `workbench --help`.")
    session.sign_in()
    session.resolve_chips()
    # screens/ lies beside this package in the source tree, where mypy cannot follow.
    from workbench.screens.app import WorkbenchApp  # type: ignore[import-not-found]

    app = WorkbenchApp(session, presenting)
    app.run()
    raise click.exceptions.Exit(app.return_code or 0)


@click.command(cls=Command)
@click.option("--rehearse", is_flag=True, help="Run every prompt and comparison now, and keep a recording.")
@partial_setup_options
def present(session: Session, fields: dict[str, Any], rehearse: bool) -> None:
    """Open presenter mode: a large streaming answer and its measured speed, for a projector.

    --rehearse says whether the demo is ready, and exits with 1 if it is not. Compare then offers the backends
    that worked, and if the device fails on the day, the recording plays, labelled as one.
    """
    if rehearse:
        _rehearse(session, ready_setup(session, fields))
        return
    try:
        setup = ready_setup(session, fields)
    except NoDevice:
        if not (rehearsed := _rehearsed_setup(session, fields)):
            raise
        setup = rehearsed
    open_app(session, presenting=setup)


def _rehearsed_setup(session: Session, fields: dict[str, Any]) -> Setup | None:
    """Find the setup that was rehearsed, so that the demo can go on with no device to choose a model for."""
    from workbench.present import recording
    from workbench.setups.fields import read_fields

    if not fields.get("model") and (latest := recording.load(None, None, session.simulate)):
        fields = fields | read_fields({"model": latest.model}, Path.cwd())
    setup = Setup(**fields)
    return setup if recording.load(setup, None, session.simulate) else None


def _rehearse(session: Session, setup: Setup) -> None:
    from workbench.cli.output import label_if_simulated, progress, show_findings
    from workbench.present.rehearsal import rehearse
    from workbench.text import sanitize

    device = session.device()
    label_if_simulated(device.simulated)
    with progress() as job:
        rehearsal = rehearse(device, setup, job)
    for check in rehearsal.checks:
        mark, colour = {True: ("✓", "green"), False: ("!", "yellow"), None: ("?", None)}[check.good]
        click.echo(f"{click.style(mark, colour)} {sanitize(check.line)}")
    click.echo()
    show_findings(rehearsal.findings)
    click.secho(rehearsal.verdict, bold=True)
    if not rehearsal.recording:
        raise click.exceptions.Exit(1)
