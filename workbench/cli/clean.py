"""`workbench clean`"""

import sys
from collections.abc import Sequence
from contextlib import suppress

import click

from workbench.cli.help import Command
from workbench.cli.options import device_options, json_option
from workbench.cli.output import emit_json, progress
from workbench.device.protocol import Device
from workbench.errors import BadInput
from workbench.planning.builder import setup_folder
from workbench.session import Session
from workbench.staging import space
from workbench.text import counted, sanitize, size

_MOST_LISTED = 20


@click.command(cls=Command)
@click.argument("setups", nargs=-1, metavar="[SETUP]...")
@click.option("--unused", is_flag=True, help="Remove unfinished transfers, and models that no setup uses.")
@click.option("--all", "everything", is_flag=True, help="Remove all that Workbench put on the device.")
@click.option("--results", is_flag=True, help="Also remove the files that you or your programs put there.")
@json_option
@device_options
def clean(
    session: Session, setups: tuple[str, ...], unused: bool, everything: bool, results: bool, as_json: bool
) -> None:
    """Show what Workbench keeps on the device. Nothing is removed unless you say what.

    A SETUP goes with the models that no other setup uses. Files that Workbench did not make, such as a program's
    results, are listed and stay, unless you agree on a terminal or give --results. A setup in use is waited for.
    """
    if results and not (setups or everything):
        raise BadInput("--results needs a setup, or --all", "For example: workbench clean SETUP --results")
    device, cleaned = session.device(), None
    if setups or unused or everything:
        with progress() as job:
            folders = space.find_setups(device, job, setups, _saved_folders(session, device)) if setups else ()
            selection = space.Selection(folders, unused, everything)
            theirs = space.results(device, job, selection)
            if theirs and not (results or as_json) and sys.stdin.isatty() and sys.stderr.isatty():
                click.echo(f"Workbench did not make {counted(len(theirs), 'file')} in {device.root}:", err=True)
                _show_files(theirs, device.root, err=True)
                results = click.confirm("Remove too?", default=False, err=True)
            cleaned = space.clean(device, job, selection, {file.path for file in theirs if results})
    left = space.usage(device)
    if as_json:
        done = cleaned or space.Cleaned()
        emit_json(
            {
                "serial": device.serial,
                "simulated": device.simulated,
                "items": left.items,
                "used_bytes": left.used_bytes,
                "free_bytes": left.free_bytes,
                "removed": done.removed,
                "freed_bytes": done.freed_bytes,
                "kept": done.kept,
            }
        )
        return

    if cleaned:
        _show_cleaned(cleaned, device.root)
    free = "" if left.free_bytes is None else f", and {size(left.free_bytes)} is free"
    name = f"{sanitize(device.serial)}{' (SIMULATED)' if device.simulated else ''}"
    click.secho(f"{name}: Workbench uses {size(left.used_bytes)}{free}", bold=True)
    _show_items(left.items)
    if left.items and not cleaned:
        click.echo(f"\nNothing was removed from {device.root}. To free space, add to this command:")
        if spare := sum(item.size for item in left.items if item.unused):
            click.echo(f"  --unused   {size(spare)} that no setup uses")
        click.echo("  SETUP      a setup, and the models that only it uses")
        click.echo("  --all      all that Workbench put there")


def _saved_folders(session: Session, device: Device) -> dict[str, str]:
    # A broken workbench.toml is no reason not to clean.
    with suppress(BadInput):
        return {name: setup_folder(setup, device.root) for name, setup in session.setups.all().items()}
    return {}


def _show_cleaned(cleaned: space.Cleaned, root: str) -> None:
    if cleaned.removed:
        click.secho(f"✓ Freed {size(cleaned.freed_bytes)}", fg="green", bold=True)
        _show_items(cleaned.removed)
    elif not cleaned.kept:
        click.echo("There was nothing to remove.")
    if cleaned.kept:
        click.secho(f"! Kept {counted(len(cleaned.kept), 'file')} in {root}", fg="yellow", bold=True)
        _show_files(cleaned.kept, root)
        if not all(file.used_by for file in cleaned.kept):
            click.echo("  To remove files that Workbench did not make, add --results.")
    click.echo()


def _show_files(files: Sequence[space.KeptFile], root: str, err: bool = False) -> None:
    for file in sorted(files, key=lambda file: -file.size)[:_MOST_LISTED]:
        line = f"  {size(file.size):>8}  {sanitize(file.path.removeprefix(f'{root}/'))}"
        click.echo(line + _used_by(file.used_by), err=err)
    if len(files) > _MOST_LISTED:
        click.secho(f"  and {len(files) - _MOST_LISTED:,} smaller ones; --json lists all", dim=True, err=err)


def _show_items(items: Sequence[space.Item]) -> None:
    for item in items:
        line = f"  {size(item.size):>8}  {click.style(item.kind.ljust(6), dim=True)} {sanitize(item.name)}"
        click.echo(line + (click.style("  unused", dim=True) if item.unused else _used_by(item.used_by)))


def _used_by(setups: Sequence[str]) -> str:
    return click.style(f"  used by {sanitize(', '.join(setups))}", dim=True) if setups else ""
