"""`workbench present`, and opening the app."""

import sys

import click

from workbench.cli.options import setup_options
from workbench.errors import BadInput
from workbench.session import Session
from workbench.setups.setup import Setup


def open_app(session: Session, presenting: Setup | None = None) -> None:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise BadInput("The app needs a terminal", "For a script, see the commands in `workbench --help`.")
    # screens/ lies beside this package in the source tree, where mypy cannot follow.
    from workbench.screens.app import WorkbenchApp  # type: ignore[import-not-found]

    app = WorkbenchApp(session, presenting)
    app.run()
    raise click.exceptions.Exit(app.return_code or 0)


@click.command()
@setup_options
def present(session: Session, setup: Setup) -> None:
    """Open presenter mode: a large streaming answer and its measured speed, for a projector."""
    open_app(session, presenting=setup)
