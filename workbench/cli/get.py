"""`workbench get`"""

from pathlib import Path
from typing import Any

import click

from workbench.artifacts.source import HostFile, HostFolder
from workbench.choosing.offer import fetch_headers, finish_models, model_downloads, runtime_folders
from workbench.cli.help import Command
from workbench.cli.options import chosen_devices, json_option, partial_setup_options, ready_setup
from workbench.cli.output import emit_json, exit_for, progress, show_findings
from workbench.command_line import command_line
from workbench.doctor.check import check
from workbench.downloads.hub import saved_listing
from workbench.downloads.sites import Sites
from workbench.downloads.stored import bytes_in, list_stored, other_versions
from workbench.errors import NoDevice
from workbench.findings import Finding, Severity
from workbench.session import Session
from workbench.setups.location import HubModel, Release
from workbench.setups.setup import Setup
from workbench.text import sanitize, size


@click.command(cls=Command)
@click.option("--update", is_flag=True, help="Look for a newer release:latest, and newer files of a hub model.")
@click.option("--force", is_flag=True, help="Download even a model that cannot run on the device.")
@click.option("--all", "everywhere", is_flag=True, help="Get what each usable device needs.")
@json_option
@partial_setup_options
def get(session: Session, fields: dict[str, Any], update: bool, force: bool, everywhere: bool, as_json: bool) -> None:
    """Download a setup's runtime and model, and stage nothing. After that it needs no network.

    A model alone needs no device. With one attached, a model that could not run on it is refused first.
    """
    places = session.sites
    findings: list[Finding] = []
    paths: list[Path] = []
    setup = Setup(**fields)
    if _needs_no_device(session, setup):
        with progress() as job:
            fetch_headers(setup, places, job, update)
    else:
        setup = ready_setup(session, fields)
        with progress() as job:
            for device in chosen_devices(session):
                paths += runtime_folders(device, setup, job)
                if not force:
                    findings += [each for each in check(device, setup, job).findings if each.severity is Severity.ERROR]
    if not findings:
        with progress() as job:
            finish_models(setup, places, job)
        paths += [part.path for part in model_downloads(setup, places)]

    sizes = {path: bytes_in(path) for path in paths}
    if as_json:
        files = [
            {"path": file.path, "bytes": file.size}
            for path in sizes
            for file in (HostFolder(path).walk() if path.is_dir() else [HostFile(path)])
        ]
        emit_json({"runtime": setup.runtime, "model": setup.model, "files": files, "findings": findings})
    elif findings:
        show_findings(findings)
        click.secho("✗ Did not download the model. To get it anyway, add --force.", fg="red")
    else:
        for path, count in sizes.items():
            click.echo(f"{size(count):>9}  {sanitize(str(path))}")
        click.secho(f"✓ {sanitize(setup.label)} needs no network now", fg="green", bold=True)
    if update and not findings:
        _tell_of_other_versions(setup, paths, places)
    exit_for(findings)


def _tell_of_other_versions(setup: Setup, paths: list[Path], places: Sites) -> None:
    """An update deletes nothing, since a saved setup or another tool may use what it replaced."""
    kept = [each for each in list_stored(places) if each.kind == "runtime" and each.path not in paths]
    kept = kept if isinstance(setup.runtime, Release) else []
    if isinstance(setup.model, HubModel) and (listing := saved_listing(setup.model.repo, places)):
        kept += other_versions(listing, places)
    if kept:
        click.echo(f"Other versions are kept, and take {size(sum(each.bytes for each in kept))}. To delete:", err=True)
    for each in kept:
        click.echo(sanitize(f"  {command_line('workbench', 'downloads', '--remove', each.name)}"), err=True)


def _needs_no_device(session: Session, setup: Setup) -> bool:
    """Whether the setup can be downloaded with no device, on which only an archive and a default model depend."""
    if not setup.model or isinstance(setup.runtime, Release) or session.serials:
        return False
    try:
        return not any(each.ready for each in session.attached())
    except NoDevice:
        return True
