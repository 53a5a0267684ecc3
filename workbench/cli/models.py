"""`workbench models`"""

import click

from workbench.choosing.models import Choice, default_choice, list_models
from workbench.cli.help import Command
from workbench.cli.options import chosen_devices, device_options, json_option
from workbench.cli.output import emit_json, progress
from workbench.errors import NoDevice
from workbench.inventory.facts import Facts
from workbench.inventory.survey import read_facts
from workbench.session import Session
from workbench.text import sanitize


@click.command(cls=Command)
@json_option
@device_options
def models(session: Session, as_json: bool) -> None:
    """List models that suit the device: those at hand first, then some to download. Uses no network."""
    try:
        device = chosen_devices(session)[0]
    except NoDevice:
        if session.serials:
            raise
        device = None
        click.secho("No device is attached, so it is not known what fits.", dim=True, err=True)
    with progress() as job:
        facts = read_facts(device, job).facts if device else Facts()
        choices = list_models(device, facts, job, session.simulate)
    default = default_choice(choices)
    if as_json:
        emit_json([_record(each, each is default) for each in choices])
        return
    for choice in choices:
        _show(choice, choice is default, min(32, max(len(each.title) for each in choices)))
    click.echo()
    for speed in [each.published_speed for each in choices if each.published_speed][:1]:
        click.secho(click.wrap_text(speed.caption, subsequent_indent="  "), dim=True)
    click.echo("→ is what `workbench chat` takes. For another, give its second line as --model.")


def _record(choice: Choice, is_default: bool) -> dict[str, object]:
    keys = ("model", "title", "bytes", "fits", "where", "licence", "note", "published_speed")
    return {key: getattr(choice, key) for key in keys} | {"default": is_default}


def _show(choice: Choice, is_default: bool, width: int) -> None:
    """Two lines for each model, so that the value to copy is never cut."""
    words = (
        click.style(sanitize(choice.title).ljust(width), bold=True),
        choice.size_text.rjust(8),
        click.style(choice.state, "red" if choice.fits is False else "green"),
        sanitize(choice.licence or ""),
        click.style(f"{choice.published_speed} *", "cyan") if choice.published_speed else "",
    )
    click.echo(f"{'→' if is_default else ' '} {'  '.join(filter(None, words))}")
    click.secho(f"  {sanitize(str(choice.model))}", dim=True)
