"""Completing a setup on the command line: say what will be downloaded, ask once, and get it."""

import sys
from dataclasses import replace

import click

from workbench.choosing.offer import Offer, fetch, propose
from workbench.cli.output import progress
from workbench.device.protocol import Device
from workbench.errors import BadInput, Cancelled
from workbench.session import Session
from workbench.setups.setup import Setup
from workbench.text import sanitize


def complete(
    session: Session,
    devices: list[Device],
    setup: Setup,
    *,
    yes: bool,
    force: bool,
    update: bool,
    headers_only: bool = False,
) -> Setup:
    """Return the setup ready to stage on each device. What it lacks is chosen for the first."""
    with progress() as job:
        first = propose(devices[0], setup, job, headers_only)
        others = [propose(device, replace(setup, model=first.setup.model), job, headers_only) for device in devices[1:]]
    items = dict.fromkeys(item for each in (first, *others) for item in each.items)
    offer = replace(first, items=tuple(items), needs_consent=any(each.needs_consent for each in (first, *others)))
    if not (setup.runtime or setup.model or session.simulate) and (saved := list(session.setups.all())):
        click.secho(sanitize(f"No setup was named. To use a saved one, name it: {', '.join(saved)}"), err=True)
    if offer.downloads:
        _show(offer, devices[0].simulated)
    elif offer.setup != setup and not update:
        titles = {item.role: item.title for item in offer.items}
        model, runtime = titles.get("Model", offer.setup.model_name), titles.get("Runtime", offer.setup.runtime)
        click.secho(sanitize(f"Using {model}{f' with {runtime}' if runtime else ''}"), dim=True, err=True)
    if offer.needs_consent and not yes:
        _ask(offer)
    setup = offer.setup
    with progress() as job:
        for device in devices:
            setup = fetch(device, setup, session.sites, job, force=force, update=update)
    return setup


def _show(offer: Offer, simulated: bool) -> None:
    for item in offer.items:
        click.echo(f"{item.role:8} {click.style(sanitize(item.title), bold=True)}", err=True)
        click.echo(f"{'':8} {sanitize(item.terms)}", err=True)
        click.secho(f"{'':8} {sanitize(item.source)}", dim=True, err=True)
    if offer.note:
        click.secho(click.wrap_text(f"! {offer.note}", subsequent_indent="  "), fg="yellow", err=True)
    if simulated:
        click.secho("SIMULATED: small stand-ins come from a folder, and no network is used.", dim=True, err=True)


def _ask(offer: Offer) -> None:
    others = "For another model, see `workbench models`."
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        raise BadInput("Nothing was downloaded: there is no terminal to ask on", f"Add --yes to agree. {others}")
    click.secho(others, dim=True, err=True)
    try:
        agreed = click.confirm(f"{offer.request}?", default=True, err=True)
    except click.Abort:
        click.echo(err=True)
        agreed = False
    if not agreed:
        raise Cancelled
