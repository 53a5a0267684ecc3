"""`workbench report`"""

from pathlib import Path

import click

from workbench.cli.help import Command
from workbench.cli.options import optional_setup_options
from workbench.cli.output import progress
from workbench.device.protocol import Device
from workbench.errors import NoDevice
from workbench.report.document import format_of, make_report
from workbench.session import Session
from workbench.setups.setup import Setup
from workbench.storage import refuse_to_replace, write_whole


@click.command(cls=Command)
@click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="A file ending in .html or .md.")
@click.option("--html", is_flag=True, help="Print HTML, not Markdown, when there is no -o.")
@click.option(
    "--log",
    "logs",
    multiple=True,
    metavar="FILE",
    type=click.Path(exists=True, dir_okay=False, allow_dash=True),
    help="Add the findings of a saved log. It then needs no device.",
)
@click.option("--private", is_flag=True, help="Keep serial numbers, home folders, prompts and possible secrets.")
@optional_setup_options
def report(
    session: Session, setup: Setup | None, output: Path | None, html: bool, logs: tuple[str, ...], private: bool
) -> None:
    """Write a report to share: the device, what will work on it, what is staged, findings and speeds.

    With a setup, it also has what `doctor` finds. Without -o, Markdown goes to stdout.
    """
    kind = format_of(output) if output else "html" if html else "md"
    if output:
        refuse_to_replace(output, logs)
    device = _device(session, optional=bool(logs) and not setup and not session.serials)
    with progress() as job:
        text = make_report(kind, device, job, setup=setup, logs=logs, private=private)
    if output:
        write_whole(output, text.encode())
        click.echo(f"Wrote {click.format_filename(output)}", err=True)
    else:
        click.echo(text, nl=False)


def _device(session: Session, optional: bool) -> Device | None:
    try:
        return session.device()
    except NoDevice:
        if optional:
            return None
        raise
