"""`workbench connect`"""

import click

from workbench.cli.help import Command
from workbench.cli.options import device_options
from workbench.session import Session


@click.command(cls=Command)
@click.argument("address")
@click.option("--pair", "code", metavar="CODE", help="Pair first-time, with the code that the device shows.")
@click.option("--forget", is_flag=True, help="Stop listing the device. Nothing on it is changed.")
@device_options
def connect(session: Session, address: str, code: str | None, forget: bool) -> None:
    """Reach a device over the network, and list it from then on.

    \b
    ADDRESS is one of:
      HOST:PORT                  an Android device on Wi-Fi
      ssh://[USER@]HOST[:PORT]   a Linux board
      local                      this computer

    On Android, open Developer options, then Wireless debugging. Pair once, at the address beside the
    pairing code; then connect to the address on the main page.
    """
    if forget and code:
        raise click.UsageError("Choose one of --pair and --forget.")
    hub = session.hub_of(address)
    click.echo(hub.forget(address) if forget else hub.connect(address, code))
