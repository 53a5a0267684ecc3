"""`workbench clean`"""

from collections.abc import Sequence

import click

from workbench.cli.options import device_options, json_option
from workbench.cli.output import emit_json, progress
from workbench.device.requests import ROOT
from workbench.session import Session
from workbench.staging import space
from workbench.text import sanitize, size


@click.command()
@click.argument("setups", nargs=-1, metavar="[SETUP]...")
@click.option("--unused", is_flag=True, help="Remove unfinished transfers, and models that no setup uses.")
@click.option("--all", "everything", is_flag=True, help="Remove everything in Workbench's folder.")
@json_option
@device_options
def clean(session: Session, setups: tuple[str, ...], unused: bool, everything: bool, as_json: bool) -> None:
    """Show what Workbench keeps on the device. Nothing is removed unless you say what.

    A SETUP's folder goes with all that is in it, and with the models that no other setup uses.
    """
    device = session.device()
    with progress() as job:
        asked = setups or unused or everything
        removed = space.clean(device, job, setups, unused=unused, everything=everything) if asked else []
        left = space.usage(device, job)
    freed = sum(item.size for item in removed)
    if as_json:
        emit_json(
            {
                "serial": device.serial,
                "simulated": device.simulated,
                "items": left.items,
                "used_bytes": left.used_bytes,
                "free_bytes": left.free_bytes,
                "removed": removed,
                "freed_bytes": freed,
            }
        )
        return

    if removed:
        click.secho(f"✓ Freed {size(freed)}", fg="green", bold=True)
        _show(removed)
        click.echo()
    elif asked:
        click.echo("There was nothing to remove.\n")
    free = "" if left.free_bytes is None else f", and {size(left.free_bytes)} is free"
    name = f"{sanitize(device.serial)}{' (SIMULATED)' if device.simulated else ''}"
    click.secho(f"{name}: Workbench uses {size(left.used_bytes)}{free}", bold=True)
    _show(left.items)
    if left.items and not asked:
        click.echo(f"\nNothing was removed from {ROOT}. To free space:")
        if spare := sum(item.size for item in left.items if item.unused):
            click.echo(f"  workbench clean --unused   {size(spare)} that no setup uses")
        click.echo("  workbench clean SETUP      a setup, and the models that only it uses")
        click.echo("  workbench clean --all      everything")


def _show(items: Sequence[space.Item]) -> None:
    for item in items:
        line = f"  {size(item.size):>8}  {click.style(item.kind.ljust(6), dim=True)} {sanitize(item.name)}"
        if item.used_by:
            line += click.style(f"  used by {sanitize(', '.join(item.used_by))}", dim=True)
        elif item.unused:
            line += click.style("  unused", dim=True)
        click.echo(line)
