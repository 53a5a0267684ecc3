"""`workbench downloads`"""

import click

from workbench.cli.help import Command
from workbench.cli.options import device_options, json_option
from workbench.cli.output import emit_json
from workbench.downloads.stored import list_stored, remove
from workbench.session import Session
from workbench.text import counted, sanitize, size


@click.command(cls=Command)
@click.option("--remove", "names", multiple=True, metavar="NAME", help="Delete this one, named exactly as listed.")
@json_option
@device_options
def downloads(session: Session, names: tuple[str, ...], as_json: bool) -> None:
    """List the runtimes and models that were downloaded to this computer, or remove some.

    Models are in Hugging Face's cache, which other tools share. Copies on a device stay: see `workbench clean`.
    """
    places = session.sites
    stored = remove(names, places) if names else list_stored(places)
    if as_json:
        keys = ("name", "kind", "path", "bytes", "complete")
        emit_json([{key: getattr(each, key) for key in keys} for each in stored])
        return
    for each in stored:
        click.echo(f"{size(each.bytes):>9}  {sanitize(each.name)}{'' if each.complete else '  (incomplete)'}")
    total = f"{counted(len(stored), 'download')}, {size(sum(each.bytes for each in stored))}"
    if names:
        click.secho(f"✓ Removed {total}", fg="green", bold=True)
    elif stored:
        click.secho(f"{total}. To delete one: workbench downloads --remove NAME", dim=True)
    else:
        click.echo("Nothing has been downloaded. `workbench get` downloads a runtime and a model for your device.")
